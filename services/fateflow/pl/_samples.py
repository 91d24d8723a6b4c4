"""Time against real age, and conditions side by side."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fateflow.downstream.plots.scene import TIME_LABEL, WIDE, Scene, panel_rows, panels
from fateflow.modules.conditions import Comparison
from fateflow.pl.canvas import shortened
from fateflow.pl.colours import BLUE, category_colours

MARKERS = "osD^vPX"
MOST_LINEAGES = 9


def age(scene: Scene, clusters: pd.DataFrame, correlations: pd.DataFrame, key: str) -> None:
    rows = correlations.dropna().nlargest(MOST_LINEAGES, "clusters")
    columns = min(len(rows), 3)
    with scene.figure("age", max(3 * columns, 4), 2.6 * panel_rows(len(rows), columns)) as figure:
        for axes, row in zip(panels(figure, len(rows), columns), rows.itertuples(), strict=True):
            own = clusters[clusters["lineage"] == row.lineage]
            axes.scatter(own["age"], own["time"], s=15 + 120 * own["cells"] / own["cells"].max(), color=BLUE, alpha=0.7)
            title = f"{shortened(row.lineage, 22)}: r = {row.pearson_r:.2f}"
            axes.set(title=title, xlabel=f"Mean {shortened(key)}", ylabel=TIME_LABEL)


def conditions(scene: Scene, comparison: Comparison, names: list[str]) -> None:
    styles: dict[str, dict] = {
        name: {"color": colour, "marker": MARKERS[index % len(MARKERS)]}
        for index, (name, colour) in enumerate(zip(names, category_colours(len(names)), strict=True))
    }
    rows = comparison.means.groupby("measure")["of"].nunique().max()
    with scene.figure("conditions", WIDE, min(1.2 + 0.16 * rows * (1 + len(names)), 24)) as figure:
        time, activation = figure.subplots(1, 2)
        _samples_and_means(time, comparison, "time", styles)
        _samples_and_means(activation, comparison, "activation", styles)
        time.set(title="Mean time on each lineage", xlabel=TIME_LABEL)
        activation.set(title="Mean activation of each module", xlabel="Normalised activation")
        keys = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(keys, list(map(shortened, names)), loc="outside lower center", ncols=4)


def _samples_and_means(axes: Axes, comparison: Comparison, measure: str, styles: dict[str, dict]) -> None:
    samples, means = (table[table["measure"] == measure] for table in (comparison.samples, comparison.means))
    row_of = {name: row for row, name in enumerate(means["of"].unique())}
    for index, (condition, style) in enumerate(styles.items()):
        shift = (index + 1) / (len(styles) + 1) - 0.5
        own, mean = samples[samples["condition"] == condition], means[means["condition"] == condition]
        axes.hlines(mean["of"].map(row_of) + shift, mean["low"], mean["high"], color=style["color"], alpha=0.4, lw=4)
        axes.plot(mean["mean"], mean["of"].map(row_of) + shift, "|", color=style["color"], ms=11, mew=2)
        axes.plot(own["mean"], own["of"].map(row_of) + shift, linestyle="", ms=4, **style)
    axes.set_yticks(range(len(row_of)), list(map(shortened, row_of)))
    axes.set_ylim(max(len(row_of), 1) - 0.5, -0.5)
