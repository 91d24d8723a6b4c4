"""Where a plot draws: on the caller's axes, on a new figure that pyplot shows, or on one that a job saves."""

import gc
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from fateflow.core.palette import CATEGORICAL
from fateflow.pl.colours import FAINT, INK, VERMILION
from fateflow.pl.fonts import NO_FONT, supply_letters

DOTS_PER_INCH = 170
PNG_COMPRESSION, JPEG_QUALITY = 1, 92
STAMPS = {
    "no_evidence": "No evidence of direction in the counts: time may run either way",
    "conflict": "Conflicting evidence of direction: read the verdict first",
}
STAMP_LETTERS_PER_INCH = 11
STAMP_STYLE: dict[str, Any] = {
    "color": "white",
    "fontweight": "bold",
    "fontsize": 9,
    "bbox": {"boxstyle": "round,pad=0.3", "facecolor": VERMILION, "edgecolor": "none"},
    "gid": "stamp",
}
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Users' labels stay text. A log axis therefore needs a plain tick formatter.
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Unset, every drawing measures the ticks to place the title.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.prop_cycle": cycler(color=CATEGORICAL),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "pdf.fonttype": 42,  # Text that an illustrator can edit.
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), FAINT),
}

_TO_SAVE: ContextVar[list[tuple[Figure, str | None]] | None] = ContextVar("to_save", default=None)


@contextmanager
def new_figure(size: tuple[float, float], verdict: str | None = None) -> Iterator[Figure]:
    """A figure of `size` inches for a plot of several panels, to draw on within the block.

    Give the fit's `verdict` if the figure shows a direction. Unless it is `supported`, the figure then says so itself,
    since figures travel without their report.
    """
    stamp, to_save = STAMPS.get(verdict or ""), _TO_SAVE.get()
    size = size[0], size[1] + 0.4 * bool(stamp)
    if to_save is None:
        from matplotlib import pyplot  # A job needs no screen, and so no backend.

        # Before the style: leaving it would undo what Jupyter's backend sets at the first figure.
        figure = pyplot.figure(figsize=size, layout="constrained")
    else:
        to_save.append((figure := Figure(figsize=size, dpi=DOTS_PER_INCH, layout="constrained"), stamp))
    with matplotlib.rc_context(STYLE):
        yield figure
        if stamp:
            figure.suptitle(textwrap.fill(stamp, int(STAMP_LETTERS_PER_INCH * size[0])), **STAMP_STYLE)
        if to_save is None:
            _supply_letters(figure)


@contextmanager
def one_panel(ax: Axes | None, size: tuple[float, float], verdict: str | None = None, **subplot: Any) -> Iterator[Axes]:
    """The caller's `ax`, or else the axes of a `new_figure`. `subplot` is for those, such as `projection="3d"`."""
    if ax is None:
        with new_figure(size, verdict) as figure:
            yield figure.add_subplot(**subplot)
        return
    with matplotlib.rc_context(STYLE):
        yield ax
        if stamp := STAMPS.get(verdict or ""):
            lines = textwrap.fill(stamp, max(int(STAMP_LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi), 12))
            ax.annotate(lines, (0.5, 0.98), xycoords="axes fraction", ha="center", va="top", zorder=9, **STAMP_STYLE)
        _supply_letters(ax)


class FigureFolder:
    """Saves a job's figures: `with figures.saving("time"): pl.time(adata)` writes `time.png` and `time.pdf`."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self._folder, self._warn, self._warned = folder, warn, False

    @contextmanager
    def saving(self, name: str, *, vector: bool = True) -> Iterator[None]:
        """The block makes one figure, or none if it has nothing to show.

        Without `vector`, it is drawn once, and the PDF holds that picture.
        """
        gc.collect(1)  # The last figure holds its pixels in cycles, which a job seldom looks for.
        made: list[tuple[Figure, str | None]] = []
        token = _TO_SAVE.set(made)
        try:
            with matplotlib.rc_context(STYLE), warnings.catch_warnings():
                # Missing letters get one warning of ours, and a label too long for the layout is still drawn.
                warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
                yield
                for figure, stamp in made:
                    self._save(figure, stamp, name, vector)
        finally:
            _TO_SAVE.reset(token)

    def _save(self, figure: Figure, stamp: str | None, name: str, vector: bool) -> None:
        lettering = supply_letters(figure)
        if lettering.unwritable and not self._warned:
            self._warn(NO_FONT.format(lettering.unwritable))
            self._warned = True
        if lettering.borrowed:  # Such fonts are often not TrueType, which is all that type 42 can hold.
            matplotlib.rcParams["pdf.fonttype"] = 3
        canvas = FigureCanvasAgg(figure)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # Or each save would draw everything twice.
        png, pdf = (self._folder / f"{name}.{kind}" for kind in ("png", "pdf"))
        canvas.draw()
        picture, notes = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"), PngInfo()
        if stamp:
            notes.add_text("Warning", stamp)
        picture.save(png, dpi=(DOTS_PER_INCH, DOTS_PER_INCH), pnginfo=notes, compress_level=PNG_COMPRESSION)
        if vector:
            figure.savefig(pdf, dpi=DOTS_PER_INCH, metadata={"CreationDate": None, "Subject": stamp})
        else:
            about = {"subject": stamp, "creationDate": None, "modDate": None}
            picture.save(pdf, resolution=DOTS_PER_INCH, quality=JPEG_QUALITY, subsampling=0, **about)


def _supply_letters(drawn: Figure | Axes) -> None:
    if label := supply_letters(drawn).unwritable:
        warnings.warn(NO_FONT.format(label), stacklevel=2)


def shortened(label: object, letters: int = 28) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= letters else text[: letters - 1] + "…"
