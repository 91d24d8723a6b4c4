"""Plots that draw all their panels, or the one that is asked for."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.pl.canvas import new_figure, one_panel, shortened


def side_by_side(
    draw: Callable[[Axes, str], None],
    names: Sequence[str],
    wanted: str | None,
    ax: Axes | None,
    size: tuple[float, float],
    verdict: str | None = None,
    **subplot: Any,
) -> Axes | Figure:
    """A figure of `size` with a panel for each name. One panel, if it is `wanted` or the caller gives its `ax`."""
    if wanted is None and ax is None:
        with new_figure(size, verdict) as figure:
            for number, name in enumerate(names, start=1):
                draw(figure.add_subplot(1, len(names), number, **subplot), name)
        return figure
    name = chosen(wanted, names)
    with one_panel(ax, (size[0] / len(names) + 0.6, size[1]), verdict, **subplot) as axes:
        draw(axes, name)
    return axes


def name_rows(axes: Axes, genes: Sequence[str], size: float) -> None:
    """Of a heatmap, as plain text: ticks take several times as long to make and to measure."""
    style: dict[str, Any] = {"ha": "right", "va": "center", "size": size, "style": "italic"}
    for row, gene in enumerate(genes):
        axes.text(-0.02, row, shortened(gene, 14), transform=axes.get_yaxis_transform(), **style)
    axes.set_yticks([])


def chosen(wanted: str | None, names: Sequence[str]) -> str:
    """The first, if none is `wanted`."""
    if wanted is not None and str(wanted) not in names:
        raise InputError(f"There is no panel for '{wanted}'. Choose from {listing(names)}.")
    return names[0] if wanted is None else str(wanted)
