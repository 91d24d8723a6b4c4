"""`ff.tl.spatial` and its plots."""

import inspect
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure

import fateflow as ff
from benchmarks.spatial import read_slide
from fateflow.core.progress import Quiet
from fateflow.core.refit import replace_fit
from fateflow.errors import InputError
from fateflow.settings.spatial import SpatialSettings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def fitted(planted):
    stored = vars(planted) | {"cluster_shares": planted.cluster_shares.to_numpy(), "clusters": ["a"]}
    return anndata.AnnData(uns={"velocity_signatures": stored})


@pytest.fixture(scope="module")
def slides(experiment, planted):
    """The simulated slide with 20 spots off the tissue, and another tissue."""
    slide = read_slide(experiment / "slide")
    obs = pd.DataFrame({"in_tissue": (np.arange(len(slide.barcodes)) >= 20).astype(int)}, slide.barcodes)
    image = {"images": {"lowres": slide.image.pixels}, "scalefactors": {"tissue_lowres_scalef": slide.image.scale}}
    own = anndata.AnnData(slide.counts, obs, slide.genes.set_index("gene_symbol"), {"spatial": {"lib": image}})
    own.obsm["spatial"] = slide.points
    other = anndata.AnnData(np.random.default_rng(0).permutation(own.X.toarray()[::3], axis=1), var=own.var)
    other.obsm["spatial"] = slide.points[::3]
    return {"own": own, "other": other}


@pytest.fixture(scope="module")
def mapped(slides, fitted, tmp_path_factory):
    """After a round through files, which the command can read too."""
    folder, threads, generator = tmp_path_factory.mktemp("notebook"), torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    try:
        found = ff.tl.spatial(slides, fitted, map_steps=200, copy=True)
        state = torch.get_num_threads(), sys.float_info.min / 2 > 0, torch.equal(generator, torch.get_rng_state())
    finally:
        torch.set_num_threads(threads)
    for name, slide in found.items():
        slide.write_h5ad(folder / f"{name}.h5ad")
    return {name: anndata.read_h5ad(folder / f"{name}.h5ad") for name in found}, folder, state


def test_the_callers_slides_threads_denormals_generator_and_transforms_stay(mapped, slides):
    assert mapped[2] == (3, True, True)
    assert torch.distributions.biject_to(torch.distributions.constraints.positive)(torch.zeros(())) == 1
    assert [list(slide.obsm) for slide in slides.values()] == [["spatial"]] * 2


def test_a_slide_that_is_its_own_fit_loses_its_map_with_that_fit(slides, fitted, mapped):
    own, other = slides["other"].copy(), mapped[0]["other"].copy()
    own.uns |= fitted.uns
    ff.tl.spatial(own, own, map_steps=200, threads=1)
    for slide in (own, other):
        replace_fit(slide, "velocity", pd.DataFrame(), pd.DataFrame(), {}, Quiet())
    assert ["abundance" in {*slide.obsm, *slide.uns} for slide in (own, other)] == [False, True]


def test_the_numbers_are_those_of_the_command(mapped, fateflow, experiment):
    found, folder, _ = mapped
    files = [folder / f"{name}.h5ad" for name in found]
    fateflow("spatial", experiment / "fit", *files, "--out", folder / "out", "--map-steps", 200, "--threads", 1)
    spots = anndata.read_h5ad(folder / "out/spatial.h5ad")
    for name, slide in found.items():
        own, inside = (spots.obs["slide"] == name).to_numpy(), slice(20 * (name == "own"), None)
        for key in ("abundance", "abundance_q05", "abundance_sd"):
            np.testing.assert_allclose(slide.obsm[key][inside], spots.obsm[key][own], rtol=1e-4)
        np.testing.assert_allclose(slide.obs["abundance_time"][inside], spots.obs["time"][own], rtol=1e-4)
        assert slide.uns["abundance"]["slides"]["explained"].item() == pytest.approx(spots.uns["explained"][name])
    assert found["own"].obs["abundance_module_0"][:20].isna().all()
    with pytest.raises(InputError, match="slides 'own', 'other'"):
        ff.pl.spatial_abundance(spots)


@pytest.mark.parametrize("name", ["abundance", "times", "training"])
def test_a_plot_gives_its_figure_or_draws_on_the_callers_axes(mapped, name):
    plot, ax = getattr(ff.pl, f"spatial_{name}"), pyplot.figure().add_subplot()
    assert isinstance(plot(mapped[0]["own"]), Figure)
    assert plot(mapped[0]["other"], ax=ax) is ax
    assert ax.has_data()
    assert any("Do not trust" in text.get_text() for text in ax.texts) == (name != "training")
    pyplot.close("all")


def test_a_map_shows_each_spots_own_value(mapped):
    slide = mapped[0]["own"][::-2]
    dots = ff.pl.spatial_abundance(slide, module=3).collections[0]
    inside = slide[slide.obs["in_tissue"] == 1]
    np.testing.assert_array_equal(dots.get_offsets(), inside.obsm["spatial"])
    np.testing.assert_array_equal(dots.get_array(), inside.obs["abundance_module_3"])
    pyplot.close("all")


def test_a_refusal_names_keywords(slides, fitted):
    with pytest.raises(InputError, match="`exclude_genes`: neither"):
        ff.tl.spatial(slides["own"], fitted, exclude_genes="Nosuch")
    with pytest.raises(InputError, match=r"Run ff\.tl\.velocity"):
        ff.tl.spatial(slides["own"], slides["own"])


def test_every_setting_but_the_names_is_a_keyword_with_its_default():
    keywords, fields = inspect.signature(ff.tl.spatial).parameters, SpatialSettings.model_fields
    names = fields.keys() - {"name"}
    assert {name: keywords[name].default for name in names} == {name: fields[name].default for name in names}
