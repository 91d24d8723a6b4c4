"""New samples beside their reference."""

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fateflow.core.fit_view import FitView
from fateflow.core.palette import category_colours
from fateflow.pl.canvas import new_figure, shortened
from fateflow.pl.colours import BACKDROP
from fateflow.pl.fit_panels import TIME_LABEL, WIDE

MOST_SAMPLES = 8
ABSENT = {"missing": "missing", "not_reached": "not reached"}


def projection(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw each new sample's times and fates over the reference's, after `ff.tl.project`.

    It shows the eight largest samples, without their novel cells.

    Examples
    --------
    >>> new = ff.tl.project(adata[adata.obs["true_time"] < 12], adata, copy=True)
    >>> figure = ff.pl.projection(new)
    """
    view = FitView(adata, key)
    found = view.result("uns", "projection", "project")
    samples = found["samples"].reset_index(drop=True).nlargest(MOST_SAMPLES, "cells").sort_index()
    with new_figure((WIDE, 3.4), view.verdict) as figure:
        times, fates = figure.subplots(1, 2)
        times.stairs(found["reference_time_shares"], found["time_edges"], fill=True, color=BACKDROP, label="Reference")
        height = 0.8 / len(samples)
        for place, (row, colour) in enumerate(zip(samples.itertuples(), category_colours(len(samples)), strict=True)):
            label = f"{'New cells' if row.sample == 'all' else shortened(row.sample)} ({row.novel_share:.0%} novel)"
            times.stairs(found["time_shares"][row.Index], found["time_edges"], color=colour, lw=1.6, label=label)
            own = found["fates"][found["fates"]["sample"] == row.sample]
            rows = np.arange(len(own))
            bars = fates.barh(rows + (place + 0.5) * height - 0.4, own["share"], 0.6 * height, color=colour, zorder=2)
            fates.bar_label(bars, [ABSENT.get(status, "") for status in own["status"]], padding=3, color=colour)
        fates.barh(rows, own["reference_share"], 0.85, color=BACKDROP)
        fates.set_yticks(rows, list(map(shortened, own["fate"])))
        fates.invert_yaxis()
        times.set(title="Time", xlabel=TIME_LABEL, ylabel="Share of the cells")
        fates.set(title="Fates", xlabel="Share of the cells in the later half of the branch")
        times.yaxis.set_major_formatter(PercentFormatter(1))
        fates.xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(*times.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
