"""The figures of `tl.uncertainty`. Each shows the control for expression level beside the raw result, if it has one."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from fateflow.core.messages import listing
from fateflow.core.palette import cluster_colours
from fateflow.errors import InputError
from fateflow.landscape.stored import Landscape, landscape_of
from fateflow.pl.canvas import new_figure, one_panel, shortened
from fateflow.pl.colours import BACKDROP, BLUE, FAINT, FROM_ZERO, INK, ORANGE, SEQUENTIAL, VERMILION
from fateflow.pl.maps import CellMap
from fateflow.pl.panels import chosen, name_rows, side_by_side

TITLES = {"raw": "Uncertainty", "controlled": "Controlled for expression level", "empirical": "Without the model"}
UNITS = {"raw": "NLL (bits)", "controlled": "Residual NLL (bits)", "empirical": "Empirical NLL (bits)"}
COLUMNS = {"raw": "nll_bits", "controlled": "controlled_bits"}
MOST_PANELS = 8
MOST_LABELS = 40
MOST_NETWORKS = 3
MOST_HEATMAPS, GENES_IN_HEATMAP = 4, 25
FIRM_SUPPORT = 0.8
LETTERS_ON_SURFACE = 3  # Longer names would cover each other, and get a number and a key.
HALO = [withStroke(linewidth=2.5, foreground="white")]


def uncertainty_landscape(
    adata: AnnData,
    *,
    panel: Literal["raw", "controlled"] | None = None,
    key: str = "uncertainty",
    ax: Axes | None = None,
) -> Axes | Figure:
    """The surface of uncertainty over the cells, with the tree of clusters on it.

    Parameters
    ----------
    adata
        After :func:`~fateflow.tl.uncertainty`. Reads `obsm[key]` and `uns[key]`.
    panel
        The one surface to draw. Unset: both, or on `ax` the raw one.
    key
        The `key_added` of the analysis.
    ax
        Axes made with `projection="3d"`.

    Returns
    -------
    The Axes of one panel, or the Figure of both.

    Examples
    --------
    >>> ff.tl.uncertainty(adata, data_type="droplet", top_genes=20)
    >>> ff.pl.uncertainty_landscape(adata, panel="raw").get_zlabel()
    'NLL (bits)'
    """
    found = landscape_of(adata, key)
    if ax is not None and ax.name != "3d":
        raise InputError("A landscape needs `ax` in three dimensions: figure.add_subplot(projection='3d').")
    marks = names = [cluster["name"] for cluster in found.summary["clusters"][:MOST_LABELS]]
    if panel is None and ax is None and max(map(len, names)) > LETTERS_ON_SURFACE:
        marks = [str(number) for number in range(1, len(names) + 1)]

    def draw(axes: Axes, measure: str) -> None:
        _draw_surface(axes, found, measure, marks)
        if marks is not names:
            entries = [f"{mark}: {shortened(name, 18)}" for mark, name in zip(marks, names, strict=True)]
            lines = ("     ".join(entries[at : at + 8]) for at in range(0, len(entries), 8))
            axes.figure.supxlabel("\n".join(lines), fontsize=8)

    return side_by_side(draw, list(COLUMNS), panel, ax, (10, 4.8), projection="3d")


def uncertainty_tree(
    adata: AnnData,
    *,
    panel: Literal["clusters", "raw", "controlled"] | None = None,
    key: str = "uncertainty",
    ax: Axes | None = None,
) -> Axes | Figure:
    """The cells on the landscape's floor: their clusters and edges, and their uncertainty.

    Parameters
    ----------
    adata
        After :func:`~fateflow.tl.uncertainty`. Reads `obsm[key]` and `uns[key]`.
    panel
        The one map to draw. Unset: all three, or on `ax` the clusters.
    key
        The `key_added` of the analysis.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of all.

    Examples
    --------
    >>> ff.tl.uncertainty(adata, data_type="droplet", top_genes=20)
    >>> ax = ff.pl.uncertainty_tree(adata, panel="clusters")
    """
    found = landscape_of(adata, key)
    table, centres = found.tables["cells"], _centres(found, "raw")
    cells = CellMap(table[["x", "y"]].to_numpy())

    def draw(axes: Axes, name: str) -> None:
        if name in COLUMNS:
            low, high = table[COLUMNS[name]].quantile([0.01, 0.99])
            cells.values(axes, table[COLUMNS[name]].to_numpy(), f"{TITLES[name]} (bits)", vmin=low, vmax=high)
            return
        title = f"Clusters (dashed: support under {FIRM_SUPPORT})"
        cells.labels(axes, pd.Categorical(table["cluster"]), title, alpha=0.6, colours=_colours(adata, found))
        for edge in found.summary["edges"]:
            x, y, _ = centres.loc[[edge["from"], edge["to"]]].to_numpy().T
            axes.plot(x, y, color=INK, linewidth=1.2, linestyle="-" if edge["support"] >= FIRM_SUPPORT else "--")

    return side_by_side(draw, ["clusters", *COLUMNS], panel, ax, (11, 3.8))


def uncertainty_profiles(
    adata: AnnData,
    *,
    panel: Literal["raw", "controlled", "empirical"] | None = None,
    key: str = "uncertainty",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Uncertainty along each path, whether it has a hill, and the fork nearest to that.

    Parameters
    ----------
    adata
        After :func:`~fateflow.tl.uncertainty`. Reads `obsm[key]` and `uns[key]`.
    panel
        The one measure to draw. Unset: all three, or on `ax` the raw one.
    key
        The `key_added` of the analysis.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of all.

    Examples
    --------
    >>> ff.tl.uncertainty(adata, data_type="droplet", top_genes=20, root_cell=adata.obs["time"].idxmin())
    >>> ff.pl.uncertainty_profiles(adata, panel="controlled").get_xlabel()
    'Pseudotime'
    """
    found = landscape_of(adata, key)
    curves, paths = _table(found, "profiles", "paths"), found.summary["paths"]
    colours = _colours(adata, found)

    def draw(axes: Axes, measure: str) -> None:
        for path in paths:
            profile, curve = path if measure == "raw" else path[measure], _of_path(curves, path, measure)
            label = f"to {shortened(path['name'], 18)}: {'hill' if profile['hill'] else 'no hill'}"
            colour, dashes = colours[path["clusters"][-1]], "-" if profile["hill"] else "--"
            axes.plot(curve["pseudotime"], curve["value"], color=colour, linestyle=dashes, label=label)
        forks = [(path if measure == "raw" else path[measure])["fork"] for path in paths]
        for name, when in {fork["cluster"]: fork["pseudotime"] for fork in forks if fork}.items():
            axes.axvline(when, color=FAINT, linewidth=0.8, linestyle=":", label=f"fork in {shortened(name, 14)}")
        axes.set(title=TITLES[measure], xlabel="Pseudotime", ylabel=UNITS[measure])
        if len(paths) <= 2 * MOST_PANELS:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)

    return side_by_side(draw, list(TITLES), panel, ax, (11, 3.4 + 0.1 * min(len(paths), MOST_PANELS)), _verdict(found))


def uncertainty_genes(
    adata: AnnData,
    *,
    genes: str | Sequence[str] = (),
    end: str | None = None,
    key: str = "uncertainty",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Each gene's uncertainty along a path, as a heatmap in the order of the genes' peaks.

    Parameters
    ----------
    adata
        After :func:`~fateflow.tl.uncertainty`. Reads `obsm[key]` and `uns[key]`.
    genes
        Those to draw. Unset: the 25 whose uncertainty changes most along the path.
    end
        The `name` of the path to draw, which is its last cluster. Unset: the four paths with most cells, or on `ax` the
        first.
    key
        The `key_added` of the analysis.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of all.

    Examples
    --------
    >>> ff.tl.uncertainty(adata, data_type="droplet", top_genes=20, root_cell=adata.obs["time"].idxmin())
    >>> figure = ff.pl.uncertainty_genes(adata, genes=adata.uns["uncertainty"]["genes"]["gene"][:5])
    """
    found = landscape_of(adata, key)
    table, colours = _table(found, "gene_profiles", "paths"), _colours(adata, found)
    paths = {path["name"]: path for path in sorted(found.summary["paths"], key=lambda path: -path["cells"])}
    wanted = list(dict.fromkeys([genes] if isinstance(genes, str) else genes))
    if absent := pd.Index(wanted).difference(table["gene"].unique()).tolist():
        raise InputError(f"The analysis did not keep {listing(absent)}. Check the names, or raise `top_genes`.")

    def draw(axes: Axes, name: str) -> None:
        _draw_gene_profiles(axes, _of_path(table, paths[name]), wanted, colours)
        axes.set_title(f"To {shortened(name, 22)}")

    shown, rows = list(paths)[: None if end else MOST_HEATMAPS], len(wanted) or GENES_IN_HEATMAP
    return side_by_side(draw, shown, end, ax, (0.8 + 2.6 * len(shown), 1.9 + 0.125 * rows), _verdict(found))


def uncertainty_correlates(
    adata: AnnData,
    *,
    panel: Literal["expression_level", "burst_size", "burst_frequency"] | None = None,
    key: str = "uncertainty",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Uncertainty against the cells' expression level, and against the genes' bursts.

    Parameters
    ----------
    adata
        After :func:`~fateflow.tl.uncertainty`. Reads `obsm[key]` and `uns[key]`.
    panel
        The one quantity to draw. Unset: all three, or on `ax` the expression level.
    key
        The `key_added` of the analysis.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of all.

    Examples
    --------
    >>> ff.tl.uncertainty(adata, data_type="droplet", top_genes=20)
    >>> ff.pl.uncertainty_correlates(adata, panel="burst_size").get_xlabel()
    'Burst size'
    """
    found = landscape_of(adata, key)

    def draw(axes: Axes, name: str) -> None:
        table, dots = ("cells", "Cells") if name == "expression_level" else ("genes", "Genes in clusters")
        points, r = found.tables[table][[name, "nll_bits"]].to_numpy(), found.summary["correlations"][name]["r"]
        x, nll = points[CellMap(points).shown].T
        axes.scatter(x, nll, s=6, alpha=0.35, linewidths=0, rasterized=True)
        title = dots if r is None else f"{dots}: r = {r:.2f}"
        axes.set(title=title, xlabel=name.replace("_", " ").capitalize(), ylabel=UNITS["raw"])

    return side_by_side(draw, ["expression_level", "burst_size", "burst_frequency"], panel, ax, (11, 3.2))


def uncertainty_network(
    adata: AnnData, *, cluster: str | None = None, key: str = "uncertainty", ax: Axes | None = None
) -> Axes | Figure:
    """STRING's links among a cluster's high-uncertainty genes.

    Parameters
    ----------
    adata
        After :func:`~fateflow.tl.uncertainty` with STRING's tables. Reads `obsm[key]` and `uns[key]`.
    cluster
        The one to draw. Unset: the three whose genes are linked most beyond chance, or on `ax` the first of them.
    key
        The `key_added` of the analysis.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of several.

    Examples
    --------
    >>> import pandas as pd
    >>> info = pd.DataFrame({"protein": adata.var_names, "preferred_name": adata.var_names})
    >>> links = pd.DataFrame({"protein1": adata.var_names[1:], "protein2": adata.var_names[:-1], "combined_score": 900})
    >>> string = {"string_links": links, "string_info": info}
    >>> ff.tl.uncertainty(adata, data_type="droplet", top_genes=20, threshold_sds=0, **string)
    >>> figure = ff.pl.uncertainty_network(adata)
    """
    found = landscape_of(adata, key)
    genes, edges = _table(found, "network_genes", "network"), found.tables["network_edges"]
    networks = {
        each["cluster"]: each for each in sorted(found.summary["network"]["clusters"], key=lambda n: n["p_value"])
    }

    def draw(axes: Axes, name: str) -> None:
        _draw_network(axes, genes[genes["cluster"] == name].set_index("gene"), edges[edges["cluster"] == name])
        title = (
            f"{shortened(name, 18)}: {networks[name]['edges']} edges, {networks[name]['expected_edges']:.1f} by chance"
        )
        axes.set_title(title)

    shown = list(networks)[: None if cluster else MOST_NETWORKS]
    return side_by_side(draw, shown, cluster, ax, (3.9 * len(shown), 4))


def uncertainty_lag(
    adata: AnnData,
    *,
    end: str | None = None,
    panel: Literal["correlation", "series", "genes"] | None = None,
    key: str = "uncertainty",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Whether velocity runs ahead of uncertainty: the two series, their cross-correlation, and each gene's lag.

    Parameters
    ----------
    adata
        After :func:`~fateflow.tl.uncertainty` with a fit. Reads `obsm[key]` and `uns[key]`.
    end
        The `name` of the path to draw, which is its last cluster. Unset: the eight paths with most cells, or in one
        panel the first.
    panel
        The one view to draw. Unset: all three, or on `ax` the correlation.
    key
        The `key_added` of the analysis.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of all.

    Examples
    --------
    >>> ff.tl.uncertainty(adata, data_type="droplet", top_genes=20, root_cell=adata.obs["time"].idxmin())
    >>> ff.pl.uncertainty_lag(adata, panel="correlation").get_ylabel()
    'r'
    """
    found = landscape_of(adata, key)
    _table(found, "lag_curves", "lag")
    cells = {path["name"]: path["cells"] for path in found.summary["paths"]}
    lags = {lag["name"]: lag for lag in found.summary["lags"]}
    ends = [chosen(end, list(lags))] if end else sorted(lags, key=lambda name: -cells[name])[:MOST_PANELS]
    views = {"series": _draw_series, "correlation": _draw_correlation, "genes": _draw_gene_lags}
    if panel or ax:
        view = views[chosen(panel or "correlation", list(views))]
        with one_panel(ax, (4.4, 3.2), _verdict(found)) as axes:
            view(axes, found, lags[ends[0]])
            axes.legend()
        return axes
    with new_figure((11, 0.9 + 2.1 * len(ends)), _verdict(found)) as figure:
        rows = figure.subplots(len(ends), len(views), squeeze=False)
        for row, name in zip(rows, ends, strict=True):
            for axes, view in zip(row, views.values(), strict=True):
                view(axes, found, lags[name])
        for axes in rows[-1]:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.3), ncols=2)
    return figure


def _table(found: Landscape, name: str, part: str) -> pd.DataFrame:
    if name not in found.tables:
        skipped = found.summary["skipped"]
        raise InputError(skipped.get(part) or skipped.get("paths") or f"The analysis found no {part} to draw.")
    return found.tables[name]


def _colours(adata: AnnData, found: Landscape) -> dict[str, str]:
    """Those at the time of the analysis, unless the user has changed them since."""
    then = {cluster["name"]: cluster["colour"] for cluster in found.summary["clusters"]}
    return then | cluster_colours(adata, found.summary["clustering"]["cluster_key"])


def _verdict(found: Landscape) -> str | None:
    return found.summary["fit_verdict"] if found.summary["ordered_by"] == "fit" else None


def _centres(found: Landscape, measure: str) -> pd.DataFrame:
    return pd.DataFrame({each["name"]: each["on_landscape"][measure] for each in found.summary["clusters"]}).T


def _of_path(table: pd.DataFrame, path: dict[str, Any], measure: str | None = None) -> pd.DataFrame:
    own = table[table["path"] == " > ".join(path["clusters"])]
    return own[own["measure"] == measure] if measure else own


def _draw_surface(axes: Any, found: Landscape, measure: str, marks: Sequence[str]) -> None:
    """Extrapolated nodes are left out, so that no hill is drawn where there are no cells."""
    nodes = found.tables["landscape"][found.tables["landscape"]["measure"] == measure]
    columns = nodes["x"], nodes["y"], nodes["height_bits"].mask(nodes["extrapolated"])
    x, y, height = (column.to_numpy().reshape(nodes["x"].nunique(), -1) for column in columns)
    limits, centres = Normalize(np.nanmin(height), np.nanmax(height)), _centres(found, measure)
    style = {"cmap": colormaps[SEQUENTIAL], "norm": limits, "edgecolor": (1, 1, 1, 0.25), "linewidth": 0.2}
    axes.computed_zorder = False
    axes.plot_surface(x, y, height, rstride=1, cstride=1, **style)
    for edge in found.summary["edges"]:
        ends = centres.loc[[edge["from"], edge["to"]]].to_numpy()
        axes.plot(*ends.T, color=INK, linewidth=1, marker="o", markersize=3, path_effects=HALO)
    for point, mark in zip(centres.to_numpy(), marks, strict=False):
        axes.text(*point, f" {shortened(mark, 18)}", va="bottom", fontweight="bold", path_effects=HALO)
    across, deep = (f"{shortened(found.summary['embedding'] or 'PC')} {axis}" for axis in (1, 2))
    axes.set(title=TITLES[measure], xlabel=across, ylabel=deep, zlabel=UNITS[measure])
    axes.view_init(elev=35, azim=-60)
    axes.set_box_aspect((4, 4, 2.6), zoom=0.88)


def _draw_gene_profiles(axes: Axes, table: pd.DataFrame, genes: list[str], colours: dict[str, str]) -> None:
    nll = table.pivot_table("nll_bits", "gene", "window", observed=True)
    nll = nll.loc[genes or nll.std(axis=1).nlargest(GENES_IN_HEATMAP).index]
    nll = nll.iloc[nll.to_numpy().argmax(axis=1).argsort(kind="stable")]
    image = axes.imshow(nll.sub(nll.min(axis=1), axis=0), cmap=FROM_ZERO, aspect="auto", interpolation="nearest")
    bar = axes.figure.colorbar(image, ax=axes, location="bottom", shrink=0.7, aspect=18, pad=0.02)
    bar.set_label("Bits above the gene's lowest")
    bar.outline.set_visible(False)
    clusters = table.drop_duplicates("window").set_index("window")["cluster"].astype(str)
    axes.bar(clusters.index, 0.8, width=1, bottom=len(nll) - 0.3, color=clusters.map(colours).tolist())
    middles = clusters.index.to_series().groupby(clusters).median()
    axes.set_xticks(middles, [shortened(name, 14) for name in middles.index], rotation=40, ha="right", fontsize=7)
    name_rows(axes, list(nll.index), 7)
    axes.set(xlim=(-0.5, len(clusters) - 0.5), ylim=(len(nll) + 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _draw_network(axes: Axes, genes: pd.DataFrame, edges: pd.DataFrame) -> None:
    degrees = genes["degree"].to_numpy()
    angles = 2 * np.pi * np.argsort(np.lexsort((-degrees, genes["component"]))) / len(genes)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    ends = np.column_stack([genes.index.get_indexer(edges[end]) for end in ("gene_1", "gene_2")])
    axes.add_collection(LineCollection(list(points[ends]), colors=FAINT, linewidths=0.6))
    axes.scatter(points[:, 0], points[:, 1], s=15 + 100 * degrees / max(degrees.max(), 1), zorder=3)
    for at in np.argsort(-degrees, kind="stable")[:MOST_LABELS]:
        left, (x, y) = points[at, 0] < 0, 1.1 * points[at]
        turned = {"rotation": np.degrees(angles[at]) + 180 * left, "rotation_mode": "anchor", "fontsize": 7}
        axes.text(x, y, shortened(genes.index[at], 12), ha="right" if left else "left", va="center", **turned)
    axes.set(xlim=(-1.6, 1.6), ylim=(-1.6, 1.6), aspect=1)
    axes.set_axis_off()


def _draw_series(axes: Axes, found: Landscape, lag: dict[str, Any]) -> None:
    styles = {"speed": ("speed", VERMILION), "raw": ("uncertainty", BLUE), "controlled": ("controlled", ORANGE)}
    for measure, (label, colour) in styles.items():
        curve = _of_path(found.tables["profiles"], lag, measure)
        scaled = (curve["value"] - curve["value"].mean()) / (curve["value"].std(ddof=0) or 1)
        axes.plot(curve["pseudotime"], scaled, color=colour, label=label)
    axes.set(title=f"To {shortened(lag['name'])}", xlabel="Pseudotime", ylabel="z-score")


def _draw_correlation(axes: Axes, found: Landscape, lag: dict[str, Any]) -> None:
    styles = {
        "raw": ("uncertainty", BLUE),
        "controlled": ("controlled", ORANGE),
        "mean_of_genes": ("mean of genes", FAINT),
    }
    for measure, (label, colour) in styles.items():
        curve = _of_path(found.tables["lag_curves"], lag, measure)
        axes.plot(curve["lag"], curve["r"], color=colour, label=label)
    if None not in lag["interval"]:
        axes.axvspan(*lag["interval"], color=BACKDROP, zorder=0, label="95% interval")
    _label_lags(axes, "Cross-correlation with speed", "r")


def _draw_gene_lags(axes: Axes, found: Landscape, lag: dict[str, Any]) -> None:
    genes = _of_path(found.tables["gene_lags"], lag)
    claimed, bins = genes["verdict"] != "no_evidence", np.linspace(-0.25, 0.25, 22)
    # Steps and not bars, each of which would be drawn on its own.
    every, sure = (np.histogram(lags, bins)[0] for lags in (genes["lag"], genes["lag"][claimed]))
    axes.stairs(sure, bins, fill=True, color=BLUE, label="with evidence")
    axes.stairs(every, bins, baseline=sure, fill=True, color=BACKDROP, label="without")
    _label_lags(axes, "Each gene's lag", "Genes")


def _label_lags(axes: Axes, title: str, height: str) -> None:
    axes.axvline(0, color=FAINT, linewidth=0.6)
    axes.set(title=title, xlabel="Lag (positive: velocity leads)", ylabel=height)
