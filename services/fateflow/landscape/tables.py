"""The results as tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fateflow.landscape.analysis import Analysis
from fateflow.landscape.genes import bursts
from fateflow.landscape.profiles import thinned


def tabulate(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """A table with nothing to say is left out."""
    tables = {
        "cells": [_cells(analysis)],
        "genes": [_genes(analysis)],
        "landscape": [_landscape(analysis)],
        "transition_genes": _transition_genes(analysis),
        "lineage_genes": _lineage_genes(analysis),
        "profiles": _profiles(analysis),
        "gene_profiles": _gene_profiles(analysis),
        "network_genes": _network_genes(analysis),
        "network_edges": _network_edges(analysis),
        "gene_lags": _gene_lags(analysis),
        "lag_curves": _lag_curves(analysis),
    }
    return {name: pd.concat(listed) for name, parts in tables.items() if (listed := list(parts))}


def _cells(analysis: Analysis) -> pd.DataFrame:
    experiment, names, raw = analysis.experiment, analysis.structure.names, analysis.measures["raw"]
    columns = {
        "cell": experiment.cells.to_numpy(),
        "cluster": pd.Categorical.from_codes(analysis.structure.labels, names),
        "nll_bits": raw.values,
        "pseudotime": np.nan if raw.pseudotime is None else raw.pseudotime,
        "nll_bits_per_gene": raw.values / len(experiment.genes),
        "controlled_bits": analysis.measures["controlled"].values,
        "empirical_bits": analysis.measures["empirical"].values,
        "expression_level": analysis.level,
        "edge_start": pd.Categorical.from_codes(analysis.placement.ends[:, 0], names),
        "edge_end": pd.Categorical.from_codes(analysis.placement.ends[:, 1], names),
        "edge_position": analysis.placement.weight,
        "x": analysis.plane[:, 0],
        "y": analysis.plane[:, 1],
        "surface_bits": analysis.surfaces["raw"].at(analysis.plane),
        "capture_time": experiment.capture_time,
        "speed": analysis.speed,
    }
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None}, experiment.rows)


def _genes(analysis: Analysis) -> pd.DataFrame:
    fit, (size, frequency) = analysis.structure.fit, bursts(analysis.structure.fit)
    columns = {
        "nll_bits": analysis.gene_nll,
        "uncertain_share": analysis.uncertain_share,
        "high_uncertainty": analysis.flagged,
        "burst_size": size,
        "burst_frequency": frequency,
        "off_rate": fit.grid.off[fit.points],
        "synthesis_rate": fit.grid.synthesis[fit.points],
    }
    index = pd.MultiIndex.from_product([analysis.structure.names, analysis.experiment.genes], names=["cluster", "gene"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()


def _landscape(analysis: Analysis) -> pd.DataFrame:
    parts = []
    for measure, surface in analysis.surfaces.items():
        x, y = np.meshgrid(surface.x, surface.y, indexing="ij")
        nodes = {"x": x, "y": y, "height_bits": surface.height, "extrapolated": ~surface.supported}
        parts.append(pd.DataFrame({"measure": measure} | {name: values.ravel() for name, values in nodes.items()}))
    return pd.concat(parts)


def _transition_genes(analysis: Analysis) -> Iterator[pd.DataFrame]:
    names = analysis.structure.names
    for (start, end), (genes, scores) in zip(analysis.structure.tree.edges, analysis.transition_genes, strict=True):
        yield pd.DataFrame(
            {"from": names[start], "to": names[end], "gene": analysis.experiment.genes[genes], "score_nats": scores}
        )


def _lineage_genes(analysis: Analysis) -> Iterator[pd.DataFrame]:
    for end, scores in analysis.lineage_genes.items():
        yield pd.DataFrame({"lineage": analysis.structure.names[end], "gene": scores.index, "score": scores.to_numpy()})


def _gene_profiles(analysis: Analysis) -> Iterator[pd.DataFrame]:
    structure, genes = analysis.structure, analysis.experiment.genes
    for path, found in zip(structure.tree.paths(), analysis.gene_profiles, strict=True):
        window = np.tile(np.arange(len(found.pseudotime)), len(genes))
        columns = {
            "gene": pd.Categorical(genes).repeat(len(found.pseudotime)),
            "window": window,
            "pseudotime": found.pseudotime[window],
            "cluster": pd.Categorical.from_codes(found.clusters[window], structure.names),
            "nll_bits": found.nll.T.ravel(),
            "expression_level": found.level.T.ravel(),
        }
        yield pd.DataFrame({"path": structure.path_name(path)} | columns)


def _profiles(analysis: Analysis) -> Iterator[pd.DataFrame]:
    structure = analysis.structure
    named = [
        (path, name, profile)
        for name, measure in analysis.measures.items()
        for path, profile in zip(structure.tree.paths(), measure.profiles, strict=True)
    ]
    for path, name, profile in named + [(lag.path, "speed", lag.speed) for lag in analysis.lags]:
        curve = {"pseudotime": thinned(profile.pseudotime), "value": thinned(profile.height)}
        yield pd.DataFrame({"path": structure.path_name(path), "measure": name} | curve)


def _network_genes(analysis: Analysis) -> Iterator[pd.DataFrame]:
    for cluster, network in analysis.networks.items():
        columns = {"gene": analysis.experiment.genes[network.genes], "degree": network.degrees}
        yield pd.DataFrame({"cluster": analysis.structure.names[cluster], **columns, "component": network.components})


def _network_edges(analysis: Analysis) -> Iterator[pd.DataFrame]:
    if known := analysis.experiment.interactions:
        for cluster, network in analysis.networks.items():
            (first, second), genes = network.edges.T, analysis.experiment.genes
            columns = {"gene_1": genes[first], "gene_2": genes[second], "score": known.scores[first, second]}
            yield pd.DataFrame({"cluster": analysis.structure.names[cluster]} | columns)


def _gene_lags(analysis: Analysis) -> Iterator[pd.DataFrame]:
    for path, lags in ((lag.path, lag.genes) for lag in analysis.lags):
        columns = {"lag": lags.lag, "low": lags.interval[0], "high": lags.interval[1], "r": lags.r}
        named = {"path": analysis.structure.path_name(path), "gene": analysis.experiment.genes}
        yield pd.DataFrame(named | columns | {"verdict": lags.verdict, "support": lags.support}).dropna()


def _lag_curves(analysis: Analysis) -> Iterator[pd.DataFrame]:
    for lag in analysis.lags:
        for name, (shifts, curve) in lag.curves().items():
            columns = {"measure": name, "lag": thinned(shifts), "r": thinned(curve)}
            yield pd.DataFrame({"path": analysis.structure.path_name(lag.path)} | columns)
