"""Time against real age, and conditions side by side."""

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fateflow.core.fit_view import FitView
from fateflow.core.palette import category_colours
from fateflow.pl.canvas import new_figure, shortened
from fateflow.pl.colours import BLUE
from fateflow.pl.fit_panels import TIME_LABEL, WIDE, panel_rows, panels

MARKERS = "osD^vPX"
MOST_LINEAGES = 9


def age(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw time against real age, with a dot for each Leiden cluster of each lineage, after `ff.tl.age`.

    Examples
    --------
    >>> adata.obs["day"] = adata.obs["time"].round()
    >>> ff.tl.age(adata, age_key="day")
    >>> figure = ff.pl.age(adata)
    """
    view = FitView(adata, key)
    clusters, correlations = view.table("age_clusters", "age"), view.table("age", "age")
    rows = correlations.dropna().nlargest(MOST_LINEAGES, "clusters")
    columns = min(len(rows), 3)
    with new_figure((max(3 * columns, 4), 2.6 * panel_rows(len(rows), columns)), view.verdict) as figure:
        for axes, row in zip(panels(figure, len(rows), columns), rows.itertuples(), strict=True):
            own = clusters[clusters["lineage"] == row.lineage]
            axes.scatter(own["age"], own["time"], s=15 + 120 * own["cells"] / own["cells"].max(), color=BLUE, alpha=0.7)
            title = f"{shortened(row.lineage, 22)}: r = {row.pearson_r:.2f}"
            axes.set(title=title, xlabel=f"Mean {shortened(view.analyses['age_key'])}", ylabel=TIME_LABEL)
    return figure


def conditions(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw each sample as a dot, and each condition's mean with its 95% interval, after `ff.tl.conditions`.

    Examples
    --------
    >>> adata.obs["condition"] = [("KO", "WT")[cell % 2] for cell in range(adata.n_obs)]
    >>> ff.tl.modules(adata)
    >>> ff.tl.conditions(adata)
    >>> figure = ff.pl.conditions(adata)
    """
    view = FitView(adata, key)
    tables = [view.table(name, "conditions") for name in ("condition_samples", "condition_means")]
    names = list(dict.fromkeys([view.table("conditions", "conditions")["control"].iloc[0], *tables[1]["condition"]]))
    styles: dict[str, dict] = {
        name: {"color": colour, "marker": MARKERS[index % len(MARKERS)]}
        for index, (name, colour) in enumerate(zip(names, category_colours(len(names)), strict=True))
    }
    rows = tables[1].groupby("measure")["of"].nunique().max()
    with new_figure((WIDE, min(1.2 + 0.16 * rows * (1 + len(names)), 24)), view.verdict) as figure:
        time, activation = figure.subplots(1, 2)
        _samples_and_means(time, tables, "time", styles)
        _samples_and_means(activation, tables, "activation", styles)
        time.set(title="Mean time on each lineage", xlabel=TIME_LABEL)
        activation.set(title="Mean activation of each module", xlabel="Normalised activation")
        keys = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(keys, list(map(shortened, names)), loc="outside lower center", ncols=4)
    return figure


def _samples_and_means(axes: Axes, tables: list[pd.DataFrame], measure: str, styles: dict[str, dict]) -> None:
    samples, means = (table[table["measure"] == measure] for table in tables)
    row_of = {name: row for row, name in enumerate(means["of"].unique())}
    for index, (condition, style) in enumerate(styles.items()):
        shift = (index + 1) / (len(styles) + 1) - 0.5
        own, mean = samples[samples["condition"] == condition], means[means["condition"] == condition]
        axes.hlines(mean["of"].map(row_of) + shift, mean["low"], mean["high"], color=style["color"], alpha=0.4, lw=4)
        axes.plot(mean["mean"], mean["of"].map(row_of) + shift, "|", color=style["color"], ms=11, mew=2)
        axes.plot(own["mean"], own["of"].map(row_of) + shift, linestyle="", ms=4, **style)
    axes.set_yticks(range(len(row_of)), list(map(shortened, row_of)))
    axes.set_ylim(max(len(row_of), 1) - 0.5, -0.5)
