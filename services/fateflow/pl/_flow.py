"""Arrows, time, transitions and fates."""

import numpy as np
import pandas as pd

from fateflow.downstream.plots.scene import MOST_PANELS, TIME_LABEL, WIDE, Scene, panel_rows, panels
from fateflow.flow.fates import Fates
from fateflow.pl.canvas import shortened
from fateflow.pl.colours import BLUE, FAINT, FROM_ZERO, INK, ORANGE, VERMILION, category_colours

MOST_ARROWS = 700


def streamlines(scene: Scene, arrows: np.ndarray) -> None:
    with scene.figure("streamlines", 6.5, 5) as figure:
        axes = figure.add_subplot()
        scene.map.labels(axes, scene.clusters, alpha=0.55)
        scene.streams(axes, arrows, density=1.9)


def arrows(scene: Scene, arrows: np.ndarray) -> None:
    cells = scene.map.shown[:MOST_ARROWS]
    typical = max(float(np.quantile(np.linalg.norm(arrows, axis=1), 0.9)), 1e-9)
    scale = typical / (0.035 * np.ptp(scene.map.points, axis=0).mean())
    with scene.figure("arrows", 6.5, 5) as figure:
        axes = figure.add_subplot()
        scene.map.labels(axes, scene.clusters, alpha=0.45)
        style: dict = {
            "angles": "xy",
            "scale_units": "xy",
            "scale": scale,
            "width": 0.002,
            "headwidth": 5,
            "color": INK,
        }
        axes.quiver(*scene.map.points[cells].T, *arrows[cells].T, **style)


def time(scene: Scene, spread: np.ndarray, variation: np.ndarray) -> None:
    with scene.figure("time", WIDE, 2.7) as figure:
        mean, sd, cv = figure.subplots(1, 3)
        scene.map.values(mean, scene.time, TIME_LABEL)
        scene.map.values(sd, spread, "Its posterior sd", FROM_ZERO, vmin=0, vmax=np.quantile(spread, 0.99))
        scene.map.values(cv, variation, "Its CV: sd / time", FROM_ZERO, vmin=0, vmax=1)


def transition_times(scene: Scene, table: pd.DataFrame, times: np.ndarray) -> None:
    table = table.sort_values("known", ascending=False, kind="stable").head(MOST_PANELS)
    with scene.figure("transition_times", WIDE, 1.65 * panel_rows(len(table), 3) + 0.3) as figure:
        for axes, row in zip(panels(figure, len(table), min(len(table), 3)), table.to_dict("records"), strict=True):
            pooled = {row[end]: times[:, scene.clusters == row[end]].ravel() for end in ("from", "to")}
            first, last = np.quantile(np.concatenate(list(pooled.values())), [0.001, 0.999])
            edges = np.linspace(first, last + 1e-3, 50)
            shapes = [
                axes.stairs(np.histogram(values, edges)[0] / len(values), edges, fill=True, color=colour, alpha=0.65)
                for values, colour in zip(pooled.values(), (BLUE, ORANGE), strict=True)
            ]
            axes.margins(y=0.6)
            axes.legend(shapes, [shortened(name) for name in pooled], loc="upper right", handlelength=1)
            axes.set(title=f"Confidence {row['confidence']:.2f}", yticks=[])
            axes.spines["left"].set_visible(False)
        figure.supxlabel(TIME_LABEL, fontsize=9)


def cbdir(scene: Scene, table: pd.DataFrame) -> None:
    names = [f"{shortened(a, 20)} → {shortened(b, 20)}" for a, b in zip(table["from"], table["to"], strict=True)]
    with scene.figure("cbdir", 6, min(0.8 + 0.28 * len(table), 20)) as figure:
        axes = figure.add_subplot()
        bars = axes.barh(
            range(len(table)), table["cbdir"].fillna(0), color=np.where(table["cbdir"] < 0, VERMILION, BLUE)
        )
        axes.bar_label(bars, ["no boundary" if np.isnan(s) else f"{s:.2f}" for s in table["cbdir"]], padding=3)
        axes.axvline(0, color=FAINT, linewidth=0.8)
        axes.set_yticks(range(len(table)), names)
        axes.set(xlim=(-1.2, 1.2), xlabel=f"CBDir, with {table['neighbours'].iloc[0]} neighbours")
        axes.invert_yaxis()


def fates(scene: Scene, fates: Fates) -> None:
    names = fates.terminal.categories[: MOST_PANELS - 1] if len(fates.terminal.categories) > 1 else []
    count = 1 + len(names)
    columns = 2 if count == 4 else min(count, 3)
    with scene.figure("fates", max(3 * columns, 4), 2.6 * panel_rows(count, columns)) as figure:
        first, *others = panels(figure, count, columns)
        ends = fates.terminal.set_categories(scene.clusters.categories)  # In their clusters' colours.
        scene.map.labels(first, ends, "Terminal states")
        cells = scene.map.shown[ends.codes[scene.map.shown] >= 0]
        colours = np.array(category_colours(len(ends.categories)))[ends.codes[cells]]
        first.scatter(
            scene.map.points[cells, 0], scene.map.points[cells, 1], s=14, c=colours, linewidths=0, rasterized=True
        )
        for axes, name, chance in zip(others, names, fates.probabilities.T, strict=False):
            scene.map.values(axes, chance, f"Chance to end as {shortened(name, 18)}", FROM_ZERO, vmin=0, vmax=1)
