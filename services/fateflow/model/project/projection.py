"""New cells on an old fit."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.counts import in_runs
from fateflow.core.dataset import Dataset, require_both_layers, require_different_layers, without_empty
from fateflow.core.fit_view import TABLE, FitView
from fateflow.core.limits import has_layers
from fateflow.core.progress import Listener
from fateflow.model.fixed import of_cells, of_genes, with_batches, with_cells
from fateflow.model.layers import table_of
from fateflow.model.project.differences import FATE_COLUMNS, Fates, compare, describe, time_edges, time_shares
from fateflow.model.project.labels import carried_labels
from fateflow.model.project.problem import ProjectionProblem
from fateflow.model.project.reference import reference_of
from fateflow.model.project.samples import SampleEffects, sample_effects
from fateflow.model.project.stream import Placer, are_empty, cell_arrays, mixed_components, parts_of
from fateflow.model.project.table import TabledSummaries
from fateflow.model.results import OWN_COMPONENTS, add_neighbours
from fateflow.model.saved import SavedFit
from fateflow.model.summaries import Summaries

CELLS_FOR_EFFECTS = 600  # Of each sample. A gene with a count in every tenth cell is then known to 13%.
PLACES_FOR_EFFECTS = 4  # in each module
REFERENCE_CLUSTER = "reference_cluster"
CHECK_COLUMNS = ("fit_error", "fits_well", "velocity_genes")
NAMED_GENES = 20
MANY_NOVEL = 0.5


@dataclass(frozen=True)
class Projected:
    whole: Dataset  # The cells that have counts, with all their genes.
    fit: SavedFit  # The reference's genes, with those cells and their samples.
    found: AnnData  # Cells x genes. It holds only what is ours, and no layers.
    summaries: Summaries
    differences: dict[str, Any]


def project_cells(problem: ProjectionProblem, known: SavedFit, listener: Listener, keep_empty: bool) -> Projected:
    """`known` is the fit that `problem.reference` describes."""
    settings, reference, dataset = problem.settings, problem.reference, problem.dataset
    whole, counts, threads = problem.whole, dataset.counts, settings.thread_count
    by_sample = pd.Series(counts.batch).groupby(counts.batch).indices.values()
    some = counts.read(np.sort(np.concatenate([in_runs(cells, CELLS_FOR_EFFECTS) for cells in by_sample])))
    are_same = bool(some.layer_totals.any()) and not (some.spliced[:] != some.unspliced[:]).nnz
    require_different_layers(are_same, dataset.name)
    # No counts were trained on, so the posterior cannot be summarised again as a fit's can.
    record = {name: value for name, value in known.record.items() if name not in ("counts_sha256", "sketch")}
    fit = replace(of_genes(known, problem.genes), record=record)
    effects = sample_effects(reference_of(fit, PLACES_FOR_EFFECTS), some, threads)
    fit = replace(with_batches(fit, dataset.batch_names, effects.gain), genes=list(map(str, dataset.var.index)))
    placement = Placer.of(fit, some).place(counts, parts_of(counts.cells), listener, threads)
    require_both_layers(placement["totals"].sum(1), dataset.name)
    fit = with_cells(fit, list(map(str, dataset.obs.index)), cell_arrays(placement), counts.batch)

    # A cell with none of these genes is as unlike the reference as can be.
    placement["is_novel"] |= ~placement["totals"].any(0)
    if not keep_empty and (is_empty := are_empty(whole, placement)).any():
        whole, fit = without_empty(whole, is_empty, listener), of_cells(fit, np.flatnonzero(~is_empty))
        placement = {name: values[..., ~is_empty] for name, values in placement.items()}

    summaries, origin = _summaries(fit, reference, problem.genes, threads), reference.record["time_origin"]
    obs = _cells(summaries, reference, known, placement["is_novel"]).assign(misfit=placement["misfit"])
    differences = _differences(problem, known, fit, obs, effects, listener)
    use_rep, columns = OWN_COMPONENTS if "X_pca" in dataset.obsm else "X_pca", reference.gene_columns[problem.genes]
    kept = {name: reference.of_fit("var", name) for name in (*summaries.genes, *CHECK_COLUMNS)}
    genes = pd.DataFrame({name: each.to_numpy()[columns] for name, each in kept.items() if each is not None})
    signature = reference.of_fit("varm", "signature")
    if "velocity_genes" in genes:
        genes["velocity_genes"] &= ~effects.is_unmeasured.all(0)
    with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
        found = AnnData(
            obs=obs.set_axis(whole.obs.index),
            var=genes.set_axis(dataset.var.index),
            obsm={use_rep: mixed_components(placement, fit.posterior)} | summaries.branches(),
            varm=({} if signature is None else {"signature": signature[columns]}) | summaries.batch_effects(),
            uns={name: reference.of_fit("uns", name).copy() for name in ("modules", "direction")},
        )
    cluster_key = settings.cluster_key or REFERENCE_CLUSTER
    found.uns["fit"] = {"cluster_key": cluster_key, "time_origin": origin, "use_rep": use_rep}
    found.uns["fit"] |= {name: value for name, value in reference.record.items() if name == "cycle_period"}
    found.uns["projection"] = _as_tables(differences)
    if has_layers(found.n_obs, settings.all_layers):
        add_neighbours(found, use_rep, found.obsm[use_rep], threads)
    return Projected(whole, fit, found, summaries, differences)


def view_of_posterior(fit: SavedFit) -> FitView:
    """As much of a fit's AnnData as its posterior can tell, which is neither its labels nor its verdict."""
    summaries = Summaries(fit.posterior, fit.record["settings"]["seed"])
    message = "The reference was a posterior alone, which holds no verdict. See the summary.json of its fit."
    transitions = pd.DataFrame({name: pd.Series(dtype=str) for name in ("from", "to", "verdict")})
    uns = {
        "fit": {"time_origin": summaries.origin},
        "modules": summaries.modules().rename(index=str),
        "direction": {"verdict": "no_evidence", "message": message, "transitions": transitions},
    }
    with warnings.catch_warnings(action="ignore"):
        adata = AnnData(obs=summaries.cells.set_axis(fit.cells), var=summaries.genes.set_axis(fit.genes), uns=uns)
    adata.varm["signature"], adata.uns[TABLE] = summaries.signatures(), table_of(summaries, fit.genes)
    return FitView(adata, name="The reference")


def _summaries(fit: SavedFit, reference: FitView, genes: np.ndarray, threads: int) -> Summaries:
    table = reference.of_fit("uns", TABLE)
    if table is None or fit.posterior.format_version == 1 or not np.array_equal(table["genes"], reference.genes):
        return Summaries(fit.posterior, fit.record["settings"]["seed"], threads)
    return TabledSummaries(fit, table, genes, threads)


def _cells(summaries: Summaries, reference: FitView, known: SavedFit, is_novel: np.ndarray) -> pd.DataFrame:
    """With the reference's time zero, and its labels. A novel cell has none of those."""
    obs, shift = summaries.cells.copy(), summaries.origin - reference.record["time_origin"]
    for name in ("time", "time_q05", "time_q95"):
        obs[name] += np.float32(shift)
    obs["time"] = obs["time"].clip(lower=0)
    obs["time_q95"] = np.maximum(obs["time_q95"], obs["time"])
    given = {name: reference.of_fit("obs", name) for name in ("stretch", "direction")}
    labels = {name: pd.Categorical(each) for name, each in given.items() if each is not None}
    labels[REFERENCE_CLUSTER] = reference.clusters
    for name, label in carried_labels(labels, known.posterior, summaries.posterior).items():
        obs[name] = pd.Series(label).mask(is_novel)
    return obs.assign(is_novel=is_novel)


def _differences(
    problem: ProjectionProblem,
    known: SavedFit,
    fit: SavedFit,
    obs: pd.DataFrame,
    effects: SampleEffects,
    listener: Listener,
) -> dict[str, Any]:
    reference, batch, is_novel = problem.reference, fit.posterior.batch.numpy(), obs["is_novel"].to_numpy()
    stretch = reference.of_fit("obs", "stretch")
    is_known = np.ones(len(known.cells), bool) if stretch is None else stretch.notna().to_numpy()
    fates = Fates.of(known.posterior, reference.clusters, is_known)
    # Their own labels would set the two sides apart, where like cells have unlike labels.
    labels = carried_labels({"own": reference.clusters}, known.posterior, known.posterior)["own"]
    theirs = fates.cells(known.posterior, reference.time, labels).loc[lambda table: is_known[table.index]]
    ours = fates.cells(fit.posterior, obs["time"].to_numpy(), obs[REFERENCE_CLUSTER].array)
    samples = [
        {
            "sample": fit.batches[at],
            "cells": int((batch == at).sum()),
            "novel_share": float(is_novel[batch == at].mean()),
            "depth": float(effects.depth[at]),
            "gene_effect_sd": float(effects.effect_sd[at]),
            "unmeasured_genes": int(effects.is_unmeasured[at].sum()),
        }
        | compare(ours[((batch == at) & ~is_novel)[ours.index]], theirs, fates.names)
        for at in np.unique(batch)
    ]
    if is_novel.mean() > MANY_NOVEL:
        listener.warn(
            f"{is_novel.mean():.0%} of the cells are unlike any in the reference, so their times and velocities mean "
            "nothing. Fit them on their own."
        )
    missing = problem.gene_table["gene"][problem.gene_table["status"] == "missing"]
    return {
        "message": describe(samples),
        "reference_cells": len(known.cells),
        "reference_genes": len(known.genes),
        "missing_genes": len(missing),
        "missing_gene_names": missing[:NAMED_GENES].tolist(),
        "genes_paired_by": problem.paired_by,
        "novel_cells": int(is_novel.sum()),
        "novel_share": float(is_novel.mean()),
        "missing_fates": [name for name in fates.names if any(name in each["missing_fates"] for each in samples)],
        "time_edges": time_edges(theirs).tolist(),
        "reference_time_shares": time_shares(theirs, time_edges(theirs)),
        "samples": samples,
    }


def _as_tables(differences: dict[str, Any]) -> dict[str, Any]:
    """In types that an h5ad can hold."""
    samples = pd.DataFrame(differences["samples"]).astype(
        dict.fromkeys(("delay_hours", "delay_low", "delay_high"), float)
    )
    fates = [{"sample": sample["sample"]} | row for sample in differences["samples"] for row in sample["fates"]]
    return differences | {
        "samples": samples.drop(columns=["missing_fates", "time_shares", "fates"]).rename(index=str),
        "fates": pd.DataFrame(fates, columns=list(FATE_COLUMNS)).astype(FATE_COLUMNS).rename(index=str),
        "time_shares": np.array(samples["time_shares"].tolist()),
    }
