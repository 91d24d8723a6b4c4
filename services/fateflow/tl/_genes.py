"""`ff.tl.drivers`, `ff.tl.trends`, `ff.tl.phase_curves` and `ff.tl.cycle`"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.genes import GeneNames
from fateflow.core.messages import listing
from fateflow.core.notebook import notebook_call
from fateflow.errors import InputError
from fateflow.flow.skeleton import Skeleton
from fateflow.genes.association import correlation_interval, correlations, first_harmonic
from fateflow.genes.trends import Trends, time_points
from fateflow.modules.choices import find_genes, find_lists, genes_of_sets
from fateflow.modules.flags import PHASE_GENES
from fateflow.settings.spelling import option
from fateflow.tl._analysis import Analysis, begin

MOST_DRIVERS = 500  # Of a fate.
DEFAULT_TRENDS = 9
CASCADE_GENES = 40
LEAST_PHASE_GENES = 3  # Of the built-in lists. Fewer would match by chance.
LEAST_PHASE_CORRELATION = 0.2  # Of a phase's genes with the best cosine, for that phase to be named.


def drivers(
    adata: AnnData,
    *,
    tfs: Iterable[str] | None = None,
    orthologues: Iterable[tuple[str, str]] = (),
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Rank all genes, fitted or not, by how their expression goes with each fate (Lange et al. 2022).

    The score is the correlation with the fate's probability, or with time where a lineage has one fate. It shows no
    cause. Reads what `ff.tl.fates` wrote, and the layer `spliced`.

    Parameters
    ----------
    tfs
        Names of transcription factors, for the column `is_factor`.
    orthologues
        Pairs of one of your genes and its name in the species of `tfs`.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the table `drivers` to `uns["downstream"]`, with the best 500 genes of each fate: `score`, its 95% interval
    `low` to `high`, and `onset`, the time at which the gene is half way up to its peak.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ff.tl.fates(adata)
    >>> ff.tl.drivers(adata)
    >>> list(adata.uns["downstream"]["drivers"])
    ['fate', 'gene', 'score', 'low', 'high', 'onset', 'is_factor', 'is_fitted']
    """
    with notebook_call(threads) as listener:
        analysis = begin(adata, key, key_added, copy, listener, threads=threads)
        names = GeneNames(analysis.view.expression.var, orthologues)
        found = find_lists({} if tfs is None else {option("tfs"): tfs}, names, listener.warn)
        add_drivers(analysis, next(iter(found.values()), np.zeros(0, int)))
    return analysis.view.adata if copy else None


def trends(
    adata: AnnData,
    *,
    genes: str | Sequence[str] = (),
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Smooth the log counts of genes, fitted or not, along the time of each lineage.

    Reads what `ff.tl.velocity` wrote, and the layer `spliced`.

    Parameters
    ----------
    genes
        Their names. Unset: the top drivers if `ff.tl.drivers` has run, or else those that change the most.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes two tables to `uns["downstream"]`. `trends` has the `mean` of the `genes`, with a 95% band from `low` to
    `high`. `cascade` has that of the 40 genes that change the most on each lineage, in the order of their peaks.

    Examples
    --------
    >>> ff.tl.trends(adata, genes=list(adata.var_names[:2]))
    >>> list(adata.uns["downstream"]["trends"])
    ['gene', 'lineage', 'time', 'mean', 'low', 'high']
    """
    with notebook_call(threads) as listener:
        analysis = begin(adata, key, key_added, copy, listener, plot_genes=genes, threads=threads)
        wanted, names = analysis.settings.plot_genes, GeneNames(analysis.view.expression.var)
        found = find_genes(wanted, names, option("genes"), listener.warn)
        if wanted and not found:
            raise InputError(f"{option('genes')}: none of {listing(wanted)} is expressed.")
        add_trends(analysis, found)
    return analysis.view.adata if copy else None


def phase_curves(
    adata: AnnData,
    *,
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Work out the unspliced and spliced counts that the fit expects along each lineage, for `ff.pl.phase_portraits`.

    Reads what `ff.tl.velocity` wrote. The parameters are those of `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the (lineages, 40) `curve_times` to `uns["downstream"]`, and `varm["phase_curves"]`, in which a gene's row
    is a flat (lineages, 2, 40). The counts are those of a cell whose `obs["detection"]` is 1.

    Examples
    --------
    >>> ff.tl.phase_curves(adata)
    >>> adata.varm["phase_curves"].shape[1] == 2 * adata.uns["downstream"]["curve_times"].size
    True
    """
    with notebook_call(threads) as listener:
        add_phase_curves(analysis := begin(adata, key, key_added, copy, listener, threads=threads))
    return analysis.view.adata if copy else None


def cycle(
    adata: AnnData,
    *,
    phase_genes: Mapping[str, Iterable[str]] | None = None,
    orthologues: Iterable[tuple[str, str]] = (),
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name the phases of the cycle that the fit found, by where on it known genes peak.

    Reads `obs["cycle_phase"]` and the layer `spliced`. The names do not change the fit.

    Parameters
    ----------
    phase_genes
        The genes of each phase. Unset: the S and G2/M genes of Tirosh et al. 2016, where the data have them.
    orthologues
        Pairs of one of your genes and its name in the species of those.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the table `cycle_phases` to `uns["downstream"]`: each `phase` whose genes follow the cycle, with its
    `peak_phase` in radians. It is empty if none does.

    Examples
    --------
    >>> adata.obs["cycle_phase"] = 6.2 * adata.obs["time"].rank(pct=True)  # These cells have none of their own.
    >>> ff.tl.cycle(adata)
    >>> list(adata.uns["downstream"]["cycle_phases"])
    ['phase', 'genes', 'peak_phase', 'amplitude']
    """
    with notebook_call() as listener:
        analysis = begin(adata, key, key_added, copy, listener)
        add_cycle(analysis, phase_genes, GeneNames(analysis.view.expression.var, orthologues))
    return analysis.view.adata if copy else None


def add_drivers(analysis: Analysis, factors: np.ndarray) -> None:
    """`factors` are indices into the genes of the view's `expression`."""
    view, (cells, _, _), genes = analysis.view, analysis.view.expression, analysis.view.expression.genes
    chances, skeleton = view.result("obsm", "fate_probabilities", "fates")[cells], Skeleton.of(view)
    group = skeleton.group[cells]
    terminal, tables = view.result("obs", "terminal_state", "fates"), []
    for number, fate in enumerate(view.table("macrostates", "fates")["cluster"]):
        if not (terminal == fate).any():
            raise InputError(f"The cells that end as '{fate}' have since been removed. Run ff.tl.fates again.")
        joined = np.isin(group, group[chances[:, number] > 0]) & chances.any(1)
        joined |= skeleton.rests[terminal == fate].all()  # Nothing leads to such a state, so it gets its markers.
        chance = chances[joined, number].astype(float)
        scores = correlations(view.logged[joined], chance if np.ptp(chance) > 1e-3 else view.time[cells[joined]])
        top = np.argsort(-scores, kind="stable")[: min(MOST_DRIVERS, (scores > 0).sum())]
        low, high = correlation_interval(scores[top], joined.sum())
        trend = analysis.trends.get(analysis.lineages.names[np.bincount(view.lineage[terminal == fate]).argmax()])
        columns = {"fate": fate, "gene": genes[top], "score": scores[top], "low": low, "high": high}
        columns |= {"onset": trend.onset()[top] if trend else np.nan}
        columns |= {"is_factor": np.isin(top, factors) if len(factors) else np.nan, "is_fitted": top < len(view.genes)}
        tables.append(pd.DataFrame(columns))
    analysis.put_table("drivers", pd.concat(tables))


def add_trends(analysis: Analysis, genes: list[int]) -> None:
    """`genes` are indices into those of the view's `expression`."""
    names, found = analysis.view.expression.genes, analysis.trends
    changing = {name: np.argsort(-each.strength(), kind="stable")[:CASCADE_GENES] for name, each in found.items()}
    if not genes:
        rankings = list(changing.values())
        if (table := analysis.view.analyses.get("drivers")) is not None and len(table):
            position = {name: gene for gene, name in enumerate(names)}
            table = table[table["gene"].isin(names)]  # A subset may not express them all.
            rankings = [rows["gene"].map(position).to_numpy() for _, rows in table.groupby("fate", sort=False)]
        by_rank = (ranking[rank] for rank in range(DEFAULT_TRENDS) for ranking in rankings if rank < len(ranking))
        genes = list(dict.fromkeys(by_rank))[:DEFAULT_TRENDS]
    analysis.put_table("trends", pd.concat(_long(each, name, genes, names) for name, each in found.items()))
    by_peak = {
        name: own[np.argsort(found[name].mean[:, own].argmax(0), kind="stable")] for name, own in changing.items()
    }
    analysis.put_table(
        "cascade", pd.concat(_long(found[name], name, list(own), names) for name, own in by_peak.items())
    )


def add_phase_curves(analysis: Analysis) -> None:
    from fateflow.model.curves import expected_counts  # It imports torch, which the others here do without.

    view, lineages = analysis.view, analysis.lineages
    members = (lineages.members(number) for number in range(len(lineages.names)))
    times = np.array([time_points(view.time[own] if own.any() else view.time) for own in members])
    curves = np.full((view.adata.n_vars, 2 * times.size), np.nan, np.float32)
    expected = expected_counts(analysis.fit.posterior, analysis.sampled.ensemble, times)
    curves[view.gene_columns] = expected.reshape(len(expected), -1)
    analysis.put("varm", {"phase_curves": curves})
    analysis.record["curve_times"] = times


def add_cycle(analysis: Analysis, phase_genes: Mapping[str, Iterable[str]] | None, names: GeneNames) -> None:
    view, given = analysis.view, phase_genes is not None
    phase = view.cycle_phase[view.expression.cells]
    if not (is_cycling := np.isfinite(phase)).any():
        raise InputError("The fit found no cycle, so there are no phases to name.")
    sets, rows = PHASE_GENES if phase_genes is None else phase_genes, []
    for name, genes in genes_of_sets(sets, names, option("phase_genes")).items():
        if len(genes) >= (1 if given else LEAST_PHASE_GENES):
            level = np.asarray(view.logged[is_cycling][:, genes].mean(1)).ravel()
            peak, amplitude = first_harmonic(level, phase[is_cycling])
            if amplitude / np.sqrt(2) > max(LEAST_PHASE_CORRELATION, 4 / np.sqrt(len(level))) * level.std():
                rows.append((name, len(genes), peak, amplitude))
    if given and (unnamed := [name for name in sets if name not in {row[0] for row in rows}]):
        analysis.listener.warn(f"The genes of {listing(unnamed)} are absent, or do not follow the cycle.")
    table = pd.DataFrame(rows, columns=["phase", "genes", "peak_phase", "amplitude"])
    analysis.put_table("cycle_phases", table.sort_values("peak_phase"))


def _long(trend: Trends, lineage: str, genes: list[int], names: np.ndarray) -> pd.DataFrame:
    parts = dict(zip(("mean", "low", "high"), (trend.mean, *trend.band()), strict=True))
    place = {
        "gene": np.repeat(names[genes], len(trend.time)),
        "lineage": lineage,
        "time": np.tile(trend.time, len(genes)),
    }
    return pd.DataFrame(place | {name: part[:, genes].T.ravel() for name, part in parts.items()})
