"""What `summary.json` holds, and what a reader should be warned of."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.messages import listing
from fateflow.core.palette import category_colours
from fateflow.landscape import lag
from fateflow.landscape.analysis import Analysis, Measure, PathLag
from fateflow.landscape.consensus import eigengap_candidates
from fateflow.landscape.forks import against_fork, peak_step
from fateflow.landscape.genes import bursts, cells_by_cluster, correlation
from fateflow.settings.spelling import option

SMALL_CLUSTER = 20
WEAK_SUPPORT = 0.5
NAMED_GENES = 20
Record = dict[str, Any]


def summarise(analysis: Analysis) -> Record:
    experiment, structure, nll = analysis.experiment, analysis.structure, analysis.measures["raw"].values
    roots, (size, frequency) = [structure.names[root] for root in structure.tree.roots], bursts(structure.fit)
    surface = analysis.surfaces["raw"]
    return {
        "cells": len(experiment.cells),
        "genes": len(experiment.genes),
        "cells_read": experiment.shape_read[0],
        "genes_read": experiment.shape_read[1],
        "dropout_rate": experiment.selection.dropout_rate,
        "log_likelihood_nats": structure.fit.total,
        "time_key": experiment.time_key,
        "embedding": experiment.settings.embedding,
        "root": roots[0] if roots else None,
        "roots": roots,
        "ordered_by": structure.ordered_by,
        "fit_verdict": experiment.fit.verdict if experiment.fit else None,
        "clustering": _clustering(analysis),
        "clusters": list(_clusters(analysis)),
        "edges": list(_edges(analysis)),
        "rival_edges": list(_rival_edges(analysis)),
        "paths": list(_paths(analysis)),
        "lineages": [
            {"end": structure.names[end], "genes": scores.index[:NAMED_GENES].tolist(), "count": len(scores)}
            for end, scores in analysis.lineage_genes.items()
        ],
        "correlations": {
            "expression_level": correlation(nll, analysis.level),
            "empirical": correlation(nll, analysis.measures["empirical"].values),
            "surface": correlation(nll[surface.fitted], surface.at(analysis.plane[surface.fitted])),
            "burst_size": correlation(size, analysis.gene_nll),
            "burst_frequency": correlation(frequency, analysis.gene_nll),
        },
        "cells_left_out_of_surface": int(np.count_nonzero(~surface.fitted)),
        "network": _network(analysis),
        "lags": [_lag(analysis, found) for found in analysis.lags],
        "skipped": dict(_skipped(analysis)),
    }


def cautions(summary: Record) -> Iterator[str]:
    if summary["fit_verdict"] and summary["root"] is None and summary["edges"]:
        yield summary["skipped"]["paths"]
    if summary["fit_verdict"] not in (None, "supported") and summary["ordered_by"] == "fit":
        yield f"The root rests on what the fit was told, not on the counts: its verdict is {summary['fit_verdict']}."
    if small := [cluster["name"] for cluster in summary["clusters"] if cluster["cells"] < SMALL_CLUSTER]:
        yield f"Clusters of under {SMALL_CLUSTER} cells are fitted too closely, so their NLL is low: {listing(small)}."
    if summary["network"] and not summary["network"]["clusters"]:
        yield "No cluster has a high-uncertainty gene that STRING knows, so there is no network."
    doubtful = {
        "Fewer than half of the resamples have these edges": lambda edge: edge["support"] < WEAK_SUPPORT,
        "The fit's lineage lacks these edges": lambda edge: edge["in_fit"] is False,
    }
    for text, applies in doubtful.items():
        if edges := [
            f"{edge['from']}:{edge['to']}" for edge in summary["edges"] if applies(edge) and edge["source"] == "data"
        ]:
            yield f"{text}: {listing(edges)}. {option('edge')} sets those that you know."


def _clustering(analysis: Analysis) -> Record:
    structure, spectrum = analysis.structure, analysis.structure.spectrum
    return {
        "method": structure.method,
        "cluster_key": analysis.experiment.cluster_key,
        "eigengap_candidates": None if spectrum is None else eigengap_candidates(spectrum),
        "eigenvalues": None if spectrum is None else spectrum.tolist(),
        "other_seeds": [
            {
                "seed": other.seed,
                "ari": other.ari,
                "edges": [[structure.names[end] for end in edge] for edge in other.edges],
            }
            for other in structure.other_seeds
        ],
    }


def _clusters(analysis: Analysis) -> Iterator[Record]:
    structure, pseudotime = analysis.structure, analysis.structure.tree.pseudotime
    members = cells_by_cluster(structure.labels)
    means = {name: [each.values[own].mean(dtype=float) for own in members] for name, each in analysis.measures.items()}
    colours = dict(zip(structure.names, category_colours(len(structure.names)), strict=True))
    for at, name in enumerate(structure.names):
        ranked = np.argsort(-analysis.uncertain_share[at], kind="stable")
        yield {
            "name": name,
            "colour": analysis.experiment.colours.get(name, colours[name]),
            "cells": int(np.count_nonzero(structure.labels == at)),
            "stage": None if structure.stages is None else float(structure.stages[at]),
            "pseudotime": None if pseudotime is None else float(pseudotime[at]),
            "nll_bits": float(means["raw"][at]),
            "controlled_bits": float(means["controlled"][at]),
            "empirical_bits": float(means["empirical"][at]),
            "on_landscape": {measure: centres[at].tolist() for measure, centres in analysis.centres.items()},
            "high_uncertainty_genes": analysis.experiment.genes[ranked[analysis.flagged[at, ranked]]].tolist(),
        }


def _edges(analysis: Analysis) -> Iterator[Record]:
    structure, experiment = analysis.structure, analysis.experiment
    of_fit = [set(edge) for edge in experiment.fit_edges]
    for edge, (genes, _) in zip(structure.tree.edges, analysis.transition_genes, strict=True):
        pair, ends = (min(edge), max(edge)), [structure.names[end] for end in edge]
        seeds = [True] + [pair in other.edges for other in structure.other_seeds]
        yield {
            "from": ends[0],
            "to": ends[1],
            "support": structure.support.get(pair, 0.0),
            "seed_support": float(np.mean(seeds)) if structure.other_seeds else None,
            "distance_nats": float(structure.distances[edge]),
            "source": structure.set_edges.get(pair, "data"),
            "in_fit": set(ends) in of_fit if of_fit else None,
            "transition_genes": experiment.genes[genes].tolist(),
        }


def _rival_edges(analysis: Analysis) -> Iterator[Record]:
    structure = analysis.structure
    for pair, support in sorted(structure.support.items(), key=lambda item: -item[1]):
        if set(pair) not in map(set, structure.tree.edges):
            yield {"from": structure.names[pair[0]], "to": structure.names[pair[1]], "support": support}


def _paths(analysis: Analysis) -> Iterator[Record]:
    structure = analysis.structure
    for at, path in enumerate(structure.tree.paths()):
        profiles = {name: _profile(analysis, measure, at) for name, measure in analysis.measures.items()}
        yield {
            "name": structure.short_name(path),
            "clusters": [structure.names[cluster] for cluster in path],
            "cells": int(np.isin(structure.labels, path).sum()),
            "window": analysis.measures["raw"].profiles[at].window,
            **profiles.pop("raw"),
            **profiles,
        }


def _profile(analysis: Analysis, measure: Measure, at: int) -> Record:
    structure, profile, cells, fork = analysis.structure, measure.profiles[at], measure.along[at], None
    path, values = structure.tree.paths()[at], measure.values[cells]
    steps = pd.Index(path).get_indexer(structure.labels[cells])
    forks = np.flatnonzero(np.isin(path, list(structure.tree.forks()))).tolist()
    if profile.hill and forks and measure.pseudotime is not None:
        step, side = against_fork(values, steps, forks, np.random.default_rng(0))
        when = float(np.median(measure.pseudotime[cells[steps == step]]))
        fork = {"cluster": structure.names[path[step]], "pseudotime": when, **side}
    return {
        "hill": profile.hill,
        "peak_pseudotime": float(profile.pseudotime[profile.peak]),
        "peak_cluster": structure.names[path[peak_step(values, steps)]],
        "fork": fork,
        "peak_bits": float(profile.height[profile.peak]),
        "rise_bits": profile.rise,
        "fall_bits": profile.fall,
        "bar_bits": profile.bar,
    }


def _network(analysis: Analysis) -> Record | None:
    if (known := analysis.experiment.interactions) is None:
        return None
    genes = analysis.experiment.genes
    clusters = [
        {
            "cluster": analysis.structure.names[cluster],
            "genes": len(network.genes),
            "edges": len(network.edges),
            "expected_edges": network.expected_edges,
            "p_value": network.p_value,
            "components": int(network.components.max()),
            "hub": genes[network.genes[network.degrees.argmax()]] if len(network.edges) else None,
        }
        for cluster, network in analysis.networks.items()
    ]
    return {"clusters": clusters, "unmatched_genes": genes[~known.matched].tolist()}


def _lag(analysis: Analysis, found: PathLag) -> Record:
    def series(at: int) -> Record:
        share, lags = _plain(found.cells.lag[at]), found.cells
        return {
            "verdict": str(lags.verdict[at]),
            "lag": share,
            "lag_cells": None if share is None else round(share * len(found.speed.height)),
            "interval": [_plain(end) for end in lags.interval[:, at]],
            "r": _plain(lags.r[at]),
            "support": _plain(lags.support[at]),
        }

    measured = found.genes.lag[np.isfinite(found.genes.lag)]
    verdicts = (lag.VELOCITY_LEADS, lag.UNCERTAINTY_LEADS)
    return {
        "name": analysis.structure.short_name(found.path),
        "clusters": [analysis.structure.names[cluster] for cluster in found.path],
        **series(0),
        "controlled": series(1),
        "peak_lag": float(found.peaks[0]),
        "peak_lag_interval": found.peaks[1:].tolist(),
        "genes": {
            "measured": len(measured),
            "share_positive": float(np.mean(measured > 0)) if len(measured) else None,
            **{verdict: int(np.count_nonzero(found.genes.verdict == verdict)) for verdict in verdicts},
        },
    }


def _skipped(analysis: Analysis) -> Iterator[tuple[str, str]]:
    experiment, tree = analysis.experiment, analysis.structure.tree
    if not tree.edges:
        yield "paths", "No edge joins two clusters, so there is no pseudotime, hill test or lag."
    elif not tree.roots and tree.cycling and experiment.fit and experiment.fit.verdict == "supported":
        yield "paths", "The cells cycle, and no way leads on to an end, so there is no pseudotime, hill test or lag."
    elif not tree.roots and experiment.fit:
        yield (
            "paths",
            (
                f"The fit gives no direction (verdict: {experiment.fit.verdict}), so the edges have none, and there "
                f"is no pseudotime, hill test or lag. If you know where the process starts, give {option('root')}."
            ),
        )
    if experiment.interactions is None:
        yield (
            "network",
            f"The network needs STRING's tables: {option('string_links')} and {option('string_info')}.",
        )
    if experiment.fit is None:
        yield "lag", f"The lag between velocity and uncertainty needs a fit: {option('velocity')}."
    elif experiment.motion is None:
        yield "lag", f"The lag needs the cells' velocities, which this fit left out. Fit with {option('all_layers')}."
    elif short := len(tree.paths()) - len(analysis.lags):
        yield "lag", f"A lag needs {lag.LEAST_CELLS} cells on its path, and {short} of the paths have fewer."


def _plain(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
