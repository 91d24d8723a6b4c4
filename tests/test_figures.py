import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from PIL import Image
from scipy.spatial.distance import pdist

from fateflow.core.palette import CATEGORICAL
from fateflow.pl._modules import STATE_COLOURS
from fateflow.pl.canvas import STAMPS, FigureFolder, new_figure, one_panel
from fateflow.pl.colours import VERMILION
from fateflow.pl.maps import CellMap

# On linear RGB: Machado et al. 2009, IEEE Transactions on Visualization and Computer Graphics 15:1291.
VISIONS = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ_OVER_WHITE = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])
CLEARLY_DIFFERENT = 10  # In CIELAB, where about 2 is just noticeable.


def least_difference(colours, vision):
    seen = (np.array([to_rgb(colour) for colour in colours]) ** 2.2 @ np.transpose(VISIONS[vision])).clip(0, 1)
    x, y, z = np.cbrt(seen @ TO_XYZ_OVER_WHITE.T).T
    return pdist(np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])).min()


@pytest.mark.parametrize("vision", VISIONS)
@pytest.mark.parametrize("colours", [CATEGORICAL[:8], STATE_COLOURS])
def test_the_colour_blind_can_tell_the_colours_apart(colours, vision):
    assert least_difference(colours, vision) > CLEARLY_DIFFERENT


def test_that_check_rejects_matplotlibs_own_colours():
    assert least_difference([f"C{index}" for index in range(8)], "protanopia") < CLEARLY_DIFFERENT


@pytest.mark.parametrize(("verdict", "stamped"), [("no_evidence", True), ("conflict", True), ("supported", False)])
def test_the_stamp_is_drawn_whole_on_the_figure_itself(tmp_path, verdict, stamped):
    with FigureFolder(tmp_path, pytest.fail).saving("small"), new_figure((3, 2), verdict) as figure:
        figure.add_subplot().set_title(r"$\nosuch$")
    pixels = np.asarray(Image.open(tmp_path / "small.png").convert("RGB"))
    in_stamp = (pixels == np.rint(255 * np.array(to_rgb(VERMILION)))).all(2)
    assert (in_stamp.mean() > 0.03) == stamped
    assert not in_stamp[:, [0, -1]].any()
    assert (b"evidence of direction" in (tmp_path / "small.pdf").read_bytes()) == stamped


def test_a_plot_goes_to_pyplot_or_to_the_callers_axes_and_a_saved_one_to_neither(tmp_path):
    pyplot.close("all")
    _, given = pyplot.subplots()
    before = dict(matplotlib.rcParams)
    with one_panel(given, (3, 2), "conflict") as axes:
        assert axes is given
    assert given.texts[0].get_text().split() == STAMPS["conflict"].split()
    with FigureFolder(tmp_path, pytest.fail).saving("saved"), one_panel(None, (3, 2)):
        pass
    assert len(pyplot.get_fignums()) == 1
    with one_panel(None, (3, 2)) as axes:
        axes.set_yticks([0], [r"$\nosuch$"])
    assert pyplot.gcf() is axes.figure
    axes.figure.canvas.draw()
    assert dict(matplotlib.rcParams) == before
    pyplot.close("all")


def test_letters_that_the_usual_font_lacks_come_from_another():
    """Of the fonts that come with matplotlib, only STIX has this kana."""
    with warnings.catch_warnings(action="error"):
        with one_panel(None, (3, 2)) as axes:
            axes.set_title("\N{HIRAGANA LETTER NO}")
            axes.set_yticks([0], ["\N{HIRAGANA LETTER NO}"])
        axes.figure.canvas.draw()
    pyplot.close(axes.figure)


def test_letters_that_no_font_has_get_one_warning(tmp_path):
    heard, label = [], "\N{TANGUT COMPONENT-001}\N{KHITAN SMALL SCRIPT CHARACTER-18B00}"
    figures = FigureFolder(tmp_path, heard.append)
    for name in "ab":
        with figures.saving(name), one_panel(None, (3, 2)) as axes:
            axes.set_title(label)
    assert len(heard) == 1
    assert label in heard[0]


def test_names_of_clusters_in_one_place_do_not_cover_each_other():
    points = np.random.default_rng(0).normal(size=(900, 2))
    with one_panel(None, (4, 3)) as axes:
        CellMap(points).labels(axes, pd.Categorical(["Beta", "Delta", "Epsilon"] * 300))
    axes.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in axes.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]
    pyplot.close(axes.figure)
