"""Direction with no labels given to anyone, as the tables of docs/benchmarks.md.

usage: python -m benchmarks.direction [PART...]

A known transition runs forwards if the cells of its second cluster are the later ones, by time or, on a true ring, by
phase. The pancreas is cut to fewer cells, fewer counts, parts, samples and time points.
"""

import functools
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata
import networkx
import numpy as np
import pandas as pd

import fateflow as ff
from benchmarks import controls, cuts, scoring, trees
from benchmarks.measure import markdown_table, print_parts, real_data
from benchmarks.peers import PEERS, peer_layers
from fateflow.core.neighbours import leiden_clusters, nearest_neighbours
from fateflow.simulate.counts import simulate_counts

AT_REST = ("velocity/kidney_184", "lineage/kidney_3_samples", "lineage/cortex_gaba")
GRANULE_CELLS = ["Neuroblast -> Granule immature", "Granule immature -> Granule mature"]
TUBES = [("line", 3, 50), ("line", 3, 250), ("fork", 3, 120), ("fork", 1.5, 120), ("fork", 1.5, 250)]
FIRST_SEED = 1000  # The method was developed on lower ones.


def read(name: str) -> anndata.AnnData:
    return anndata.read_h5ad(real_data(f"{name}.h5ad"))


@functools.cache
def pancreas() -> anndata.AnnData:
    return cuts.only(read("velocity/pancreas"), cuts.TRUNK + cuts.FATES)


def public_sets() -> Iterator[tuple[str, anndata.AnnData]]:
    yield "pancreas", pancreas()
    yield "forebrain", read("lineage/forebrain")
    (dentate := read("velocity/dentate_gyrus_100")).uns["transitions"] = GRANULE_CELLS
    yield "dentate_gyrus_100", dentate
    for path in sorted(path for folder in ("velocity", "lineage") for path in real_data(folder).glob("sim_*.h5ad")):
        yield path.stem, anndata.read_h5ad(path)


def pancreas_cuts() -> Iterator[tuple[str, anndata.AnnData]]:
    whole, seed = pancreas(), FIRST_SEED
    for draw, cells in enumerate((1000, 1000, 500)):
        yield f"{cells:,} cells, draw {draw + 1}", cuts.fewer(whole, cells, seed + draw)
    yield "a quarter of the counts", cuts.thinner(whole, 0.25, seed)
    yield "a tenth of the counts", cuts.thinner(whole, 0.1, seed)
    yield "up to Ngn3 high", cuts.only(whole, cuts.TRUNK[:3])
    yield "from Ngn3 high on", cuts.only(whole, cuts.TRUNK[2:] + cuts.FATES)
    yield "the way to Beta", cuts.only(whole, [*cuts.TRUNK, "Beta"])
    yield "two samples", cuts.two_samples(whole, seed)
    yield "three time points", cuts.time_course(whole, seed)


def planted_trees() -> Iterator[tuple[str, anndata.AnnData]]:
    for at, (name, paths) in enumerate((trees.SHAPES | trees.CYCLES).items()):
        for draw in range(2):
            yield f"{name}, draw {draw + 1}", trees.rough(paths, FIRST_SEED + 2 * at + draw)


def unlabelled(data: anndata.AnnData) -> anndata.AnnData:
    layers = {name: data.layers[name] for name in ("spliced", "unspliced")}
    return anndata.AnnData(data.X, data.obs.filter(["sample"]), data.var, obsm=dict(data.obsm), layers=layers).copy()


def fitted(data: anndata.AnnData, labels: Any = None) -> anndata.AnnData:
    """The true labels are put back afterwards, for scoring."""
    cells = unlabelled(data)
    if labels is not None:
        cells.obs["clusters"] = pd.Categorical(labels)
    ff.tl.velocity(cells, threads=1, subset=True, progress=False)
    cells.obs["clusters"] = data.obs["clusters"]
    return cells


def run_forwards(obs: pd.DataFrame, transitions: list) -> np.ndarray:
    """By the fitted time or, where the true transitions close a ring, by the phase."""
    arrows = pd.Series(np.exp(1j * obs["cycle_phase"].to_numpy(float))).groupby(obs["clusters"].to_numpy())
    means, truth = arrows.mean(), networkx.DiGraph(list(map(tuple, transitions)))
    by_time = scoring.time_aucs(obs, transitions) > 0.5
    return np.array(
        [
            np.angle(means[b] / means[a]) > 0 if networkx.has_path(truth, b, a) else later
            for (a, b), later in zip(transitions, by_time, strict=True)
        ]
    )


def found_ends(cells: anndata.AnnData) -> list[str]:
    """Each end of the skeleton, under the commonest true label of its last cells."""
    table, obs = cells.uns["direction"]["stretches"], cells.obs
    ends = (obs[obs["stretch"] == str(stretch)] for stretch in table["stretch"][table["is_end"]])
    return sorted(str(own.nlargest(max(len(own) // 4, 1), "time")["clusters"].mode()[0]) for own in ends if len(own))


def own_cbdir(data: anndata.AnnData, cells: anndata.AnnData, transitions: list) -> np.ndarray:
    used = cells[:, cells.var["velocity_genes"]]
    return scoring.cbdir(data, *(np.array(used.layers[name]) for name in ("velocity", "Ms")), transitions)


def known() -> str:
    rows, tally = [], pd.Series(0, ["forwards", "transitions", "supported", "wrongly", "conflict", "sets"])
    for kind in (public_sets, pancreas_cuts, planted_trees):
        for name, data in kind():
            cells, transitions = fitted(data), scoring.true_transitions(data)
            forwards, direction = run_forwards(cells.obs, transitions), cells.uns["direction"]
            sources = {a for a, _ in transitions}
            true_ends, ends = sorted({b for _, b in transitions} - sources), found_ends(cells)
            cycling = cells.obs["cycle_phase"].notna().mean()
            rows.append(
                [
                    name,
                    f"{forwards.sum()} of {len(forwards)}",
                    direction["verdict"],
                    f"{direction['z']:.1f}",
                    "the true ones" if ends == true_ends else f"{', '.join(ends)} (true: {', '.join(true_ends)})",
                    f"{cycling:.0%}" if cycling else "",
                ]
            )
            supported = direction["verdict"] == "supported"
            tally += [
                forwards.sum(),
                len(forwards),
                supported,
                supported and not forwards.all(),
                direction["verdict"] == "conflict",
                1,
            ]
    return markdown_table(["Data", "Forwards", "Verdict", "z", "Ends", "Cycling"], rows) + (
        "\n\n{forwards} of {transitions} transitions run forwards. {supported} of {sets} data sets are supported, "
        "{wrongly} of them with a backwards step. {conflict} are conflicts."
    ).format(**tally)


def fates() -> str:
    """With few genes, the way of `fateflow simulate` winds sharply, and its corners can pass for ends."""
    rows, seeds = [], range(FIRST_SEED, FIRST_SEED + 12)
    for cells, genes, wanted in [(600, 100, 2), (500, 80, 3), (1500, 150, 4), (2000, 200, 6)]:
        runs = (unlabelled(simulate_counts(cells, genes, seed, fates=wanted)) for seed in seeds)
        tables = [ff.tl.lineage(data, threads=1, copy=True).uns["direction"]["stretches"] for data in runs]
        found = [int(table["is_end"].sum()) for table in tables]
        rows.append([cells, genes, wanted, " ".join(map(str, found)), f"{found.count(wanted)} of {len(found)}"])
    return markdown_table(["Cells", "Genes", "Fates", "Found", "Right"], rows)


def shapes() -> str:
    """More draws of the planted trees, whose sister fates can lie within the noise of each other."""
    rows, seeds = [], range(2 * FIRST_SEED, 2 * FIRST_SEED + 12)
    for name, paths in trees.SHAPES.items():
        sets, true_ends = [trees.rough(paths, seed) for seed in seeds], sorted({path[-2:] for path in paths})
        runs = [ff.tl.lineage(data, threads=1, copy=True).uns["direction"] for data in sets]
        found = [sorted(run["stretches"].query("is_end")["name"]) for run in runs]
        steps = [sorted(run["transitions"]["from"] + " -> " + run["transitions"]["to"]) for run in runs]
        right = found.count(true_ends), steps.count(sets[0].uns["transitions"])
        too_few = sum(len(own) < len(true_ends) for own in found)
        rows.append([name, *(f"{count} of {len(runs)}" for count in right), too_few])
    return markdown_table(["Shape", "Exactly the true ends", "Exactly the true steps", "Too few ends"], rows)


def tubes() -> str:
    """Cells that divide as they differentiate. The lineage has 250 genes."""
    rows, seeds = [], range(FIRST_SEED, FIRST_SEED + 6)
    for shape, until, genes in TUBES:
        right = np.zeros(2, int)
        for seed in seeds:
            data = trees.planted(trees.SHAPES[shape], seed, cells=200, changing=0.5, dispersion=10)
            data = trees.dividing(data, data.obs["true_time"].to_numpy() < until, genes, seed)
            obs = fitted(data).obs
            arrows = np.exp(1j * (obs["cycle_phase"] - data.obs["true_phase"])).fillna(0)
            right += [
                obs["time"].corr(data.obs["true_time"], "spearman") > 0.95,
                abs(arrows.sum()) / data.obs["true_phase"].count() > 0.8,
            ]
        rows.append([shape, until, genes, *(f"{count} of {len(seeds)}" for count in right)])
    return markdown_table(["Shape", "Steps that divide", "Cycling genes", "Time over 0.95", "Phase over 0.8"], rows)


def tissues() -> str:
    """The pancreas among unrelated cell types of 150 cells each, against the pancreas alone."""
    rows, alone = [], fitted(pancreas()).obs["time"]
    for types in (5, 15, 25, 40):
        scores = []
        for seed in range(FIRST_SEED, FIRST_SEED + 3):
            data, started = controls.beside_resting_types(pancreas(), types, 150, seed, 0.35), time.process_time()
            cells, seconds = fitted(data), time.process_time() - started
            own, table = cells[alone.index], cells.uns["direction"]["stretches"]
            others = table["stretch"][table["verdict"] == "supported"].astype(str).tolist()
            scores.append(
                [
                    found_ends(own) == sorted(cuts.FATES),
                    own.obs["cycle_phase"].notna().any(),
                    cells.obs["stretch"].drop(alone.index).isin(others).any(),
                    own.obs["time"].corr(alone, "spearman"),
                    seconds,
                ]
            )
        ends, rings, wrong, agreement, costs = np.array(scores).T
        counted = (f"{each.sum():.0f} of 3" for each in (ends, rings, wrong))
        rows.append([types, *counted, f"{agreement.min():.3f}", f"{costs.mean():.0f} s"])
    header = ["Other types", "Exactly the true ends", "Ring found", "Another type supported", "Least Spearman", "Fit"]
    return markdown_table(header, rows)


def samples() -> str:
    """Two replicates that each capture each gene at a lognormal rate, and three time points of dividing cells."""
    rows, seeds = [], range(FIRST_SEED, FIRST_SEED + 10)
    for sd in (0.5, 0.7, 1):
        right = []
        for paths, seed in itertools.product((trees.SHAPES["line"], trees.SHAPES["fork"]), seeds):
            data = cuts.two_samples(trees.rough(paths, seed), seed, sd)
            right.append(found_ends(fitted(data)) == [path[-2:] for path in paths])
        rows.append([f"Replicates, sd {sd}", "Exactly the true ends", f"{sum(right)} of {len(right)}"])
    for genes in (50, 120, 250):
        right = []
        for seed in seeds:
            obs = (data := trees.dividing_in_time_points(genes, 0.1 * (seed % 4), seed)).obs
            right.append(fitted(data).obs["time"].corr(obs["true_time"], "spearman") > 0.95)
        rows.append([f"Time points, {genes} cycling genes", "Time over 0.95", f"{sum(right)} of {len(right)}"])
    return markdown_table(["Samples", "Score", "Right"], rows)


def snapshots() -> str:
    """Simulated lines and forks that were caught at a few times, far apart. Those times are given."""
    rows = []
    for captures in (2, 3, 4, 6):
        scores = []
        for fates, seed in itertools.product((1, 2), range(FIRST_SEED, FIRST_SEED + 5)):
            cells = cuts.snapshots(simulate_counts(6000, 400, seed, fates=fates), captures)
            ff.tl.velocity(cells, cluster_key="none", time_key="day", threads=1, progress=False)
            found, medians = cells.uns["direction"], cells.obs.groupby("day")["time"].median()
            ends = found["stretches"]["is_end"].sum()
            scores.append([medians.is_monotonic_increasing, ends == fates, found["verdict"] == "conflict"])
        rows.append([captures, *(f"{sum(each)} of {len(each)}" for each in zip(*scores, strict=True))])
    return markdown_table(["Captures", "In their order", "The true number of ends", "`conflict`"], rows)


def peers() -> str:
    """Arrows against the known transitions. veloVI is left to benchmarks.accuracy, as it takes hours."""
    rows, methods, scores = [], [method for method in PEERS if method != "velovi"], []
    with tempfile.TemporaryDirectory() as folder:
        for name, data in public_sets():
            transitions = scoring.PANCREAS_PUBLISHED if name == "pancreas" else scoring.true_transitions(data)
            unlabelled(data).write_h5ad(path := Path(folder, f"{name}.h5ad"))
            found = [own_cbdir(data, fitted(data), transitions)]
            found += [scoring.cbdir(data, *peer_layers(method, path), transitions) for method in methods]
            rows.append([name, *(f"{np.nanmean(each):.2f}" for each in found)])
            scores.append(np.array(found))
    every = np.hstack(scores)
    rows.append(["Transitions above 0", *(f"{(each > 0).sum()} of {np.isfinite(each).sum()}" for each in every)])
    return markdown_table(["CBDir", "fateflow", *(PEERS[method] for method in methods)], rows)


def at_rest() -> str:
    seeds = range(FIRST_SEED, FIRST_SEED + 20)
    cases = {name.partition("/")[2]: [read(name)] for name in AT_REST} | {
        "Pancreas with no lag, 20 redraws": (controls.without_lag(pancreas(), seed) for seed in seeds),
        "Three resting cell types, 20 tissues": (
            controls.resting_tissue(at, (0.1, 0.15, 0.3, 1)[at % 4]) for at in seeds
        ),
        "A gradient in the capture of introns, 20 tissues": map(controls.resting_gradient, seeds),
    }
    rows = []
    for name, runs in cases.items():
        found = [ff.tl.lineage(unlabelled(data), threads=1, copy=True) for data in runs]
        verdicts = [cells.uns["direction"]["verdict"] for cells in found]
        largest = max(cells.uns["direction"]["z"] for cells in found)
        cycles = sum(cells.obs["cycle_phase"].notna().any() for cells in found)
        rows.append([name, f"{verdicts.count('no_evidence')} of {len(found)}", f"{largest:.1f}", cycles])
    return markdown_table(["No direction", "`no_evidence`", "Largest z", "Cycles found"], rows)


def agreement() -> str:
    whole, seed = pancreas(), FIRST_SEED
    fine = leiden_clusters(nearest_neighbours(whole.obsm["X_pca"], 15, seed=0, threads=1)[0], 3.0, seed=0)
    others = {
        "The authors' labels": fitted(whole, whole.obs["clusters"]),
        f"{fine.max() + 1} Leiden clusters": fitted(whole, fine),
        **{f"1,000 cells, draw {draw + 1}": fitted(cuts.fewer(whole, 1000, seed + draw)) for draw in range(3)},
        "A quarter of the counts": fitted(cuts.thinner(whole, 0.25, seed)),
        "Two samples": fitted(cuts.two_samples(whole, seed)),
    }
    times = fitted(whole).obs["time"]
    rows = [[name, f"{cells.obs['time'].corr(times, 'spearman'):.3f}"] for name, cells in others.items()]
    return markdown_table(["Pancreas", "Time against the whole with no labels, Spearman"], rows)


def speed() -> str:
    cases = {"Pancreas": pancreas()} | {
        f"{n:,} x 1,000, simulated": simulate_counts(n, 1000, 0) for n in (5000, 50_000)
    }
    rows = []
    for name, data in cases.items():
        cells, started = unlabelled(data), time.process_time()
        ff.tl.lineage(cells, threads=1)
        rows.append([name, f"{time.process_time() - started:.1f} s"])
    return markdown_table(["`ff.tl.lineage`", "CPU time"], rows)


PARTS = {
    part.__name__: part
    for part in (known, fates, shapes, tubes, samples, snapshots, tissues, peers, at_rest, agreement, speed)
}

if __name__ == "__main__":
    print_parts(PARTS)
