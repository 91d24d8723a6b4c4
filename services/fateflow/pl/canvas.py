"""Drawing a figure in the common style, and saving it as PNG and PDF."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from fateflow.pl.colours import CATEGORICAL, FAINT, INK, VERMILION

DOTS_PER_INCH = 170
STAMPS = {
    "no_evidence": "No evidence of direction in the counts: time may run either way",
    "conflict": "Conflicting evidence of direction: read the verdict first",
}
STAMP_LETTERS_PER_INCH = 11
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Users' labels stay text. A log axis therefore needs a plain tick formatter.
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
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


@contextmanager
def saved_figure(folder: Path, name: str, size: tuple[float, float], verdict: str | None = None) -> Iterator[Figure]:
    """Yield a figure of `size` inches, then write `name.png` and `name.pdf`.

    Give the fit's `verdict` if the figure shows a direction. Unless it is `supported`, the figure then says so itself,
    since figures travel without their report.
    """
    stamp = STAMPS.get(verdict or "")
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")  # Unusual or long labels.
        figure = Figure(figsize=(size[0], size[1] + 0.4 * bool(stamp)), layout="constrained")
        yield figure
        if stamp:
            box = {"boxstyle": "round,pad=0.3", "facecolor": VERMILION, "edgecolor": "none"}
            lines = textwrap.fill(stamp, int(STAMP_LETTERS_PER_INCH * size[0]))
            figure.suptitle(lines, color="white", fontweight="bold", fontsize=9, bbox=box)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # Or each save would draw everything twice.
        figure.savefig(folder / f"{name}.png", dpi=DOTS_PER_INCH, metadata={"Warning": stamp} if stamp else {})
        figure.savefig(folder / f"{name}.pdf", dpi=DOTS_PER_INCH, metadata={"CreationDate": None, "Subject": stamp})


def shortened(label: object, letters: int = 28) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= letters else text[: letters - 1] + "…"
