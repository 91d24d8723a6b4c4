"""Accuracy against rival methods and against planted truth, as the tables of docs/benchmarks.md.

usage: python -m benchmarks.accuracy [PART...]

- peers: one scorer takes each method's `velocity` and `Ms` through scVelo's graph at 30 neighbours. The pancreas has
  five published transitions, scored in its own UMAP. Simulations are scored in ten principal components.
- orders: the same score with the cells shuffled, which draws other landmarks and so another skeleton.
- genes: a gene is off if, in the cluster where it is highest, either layer differs from the fit by 1.5 times and by
  4 Poisson sd.
- samples: the pancreas is dealt at random to two samples, in which each gene's capture differs (lognormal, sd 0.5).
- branches: the calibration error is the mean gap, in ten bins, between a branch's probability and how often it is the
  true fate.
- coverage: the true time is put on the fit's origin and scale by a straight line, rates by its slope, and velocity by
  one factor.
- bystanders: a simulated lineage beside 900 cells with no lag, whose genes' ratios of the layers differ (lognormal,
  sd 0.3).
- recovery: with a pancreas fit as the truth, the log of the genes' intron capture has an sd of 2.4. The ratio of the
  layers then does not give the rates, and only the lag does.
"""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import anndata
import numpy as np
import torch

from benchmarks import controls, model_scores, scoring
from benchmarks.fits import FEW_STEPS, Fitted, fit_here
from benchmarks.measure import markdown_table, print_parts, real_data
from benchmarks.peers import PEERS, peer_layers
from fateflow.model.kinetics.exact import gene_states
from fateflow.simulate.counts import Measurement, draw_counts, draw_kinetics, simulate_counts
from fateflow.simulate.cycle import PERIOD

SEEDS = range(5)
EVEN_CAPTURE = "nothing, but every intron is captured alike"


@functools.cache
def pancreas() -> anndata.AnnData:
    return anndata.read_h5ad(real_data("velocity/pancreas.h5ad"))


@functools.cache
def pancreas_fit(seed: int) -> Fitted:
    return fit_here(pancreas(), seed=seed)


def own_cbdir(data: anndata.AnnData, fitted: Fitted, transitions: list) -> float:
    return np.nanmean(scoring.cbdir(data, fitted.cells.layers["velocity"], fitted.cells.layers["Ms"], transitions))


def time_spearman(first: Fitted, second: Fitted) -> float:
    return first.cells.obs["time"].corr(second.cells.obs["time"], "spearman")


def scored_sets() -> Iterator[tuple[Path, anndata.AnnData, list]]:
    """Each with its known transitions."""
    yield real_data("velocity/pancreas.h5ad"), pancreas(), scoring.PANCREAS_PUBLISHED
    for path in sorted(real_data("velocity").glob("sim_*.h5ad")):
        yield path, (data := anndata.read_h5ad(path)), scoring.true_transitions(data)


def orders() -> str:
    rows = []
    for path, data, known in scored_sets():
        shuffled = (data[np.random.default_rng(seed).permutation(data.n_obs)].copy() for seed in range(100, 112))
        own = [own_cbdir(each, fit_here(each), known) for each in shuffled]
        rows.append([path.stem, f"{np.mean(own):.3f}", f"{min(own):.2f} to {max(own):.2f}"])
    return markdown_table(["Data", "CBDir, mean of 12 orders", "Range"], rows)


def peers() -> str:
    rows = []
    for path, data, known in scored_sets():
        real = path.stem == "pancreas"
        fits = [pancreas_fit(seed) for seed in SEEDS] if real else [fit_here(data)]
        own = [own_cbdir(data, fitted, known) for fitted in fits]
        others = [np.nanmean(scoring.cbdir(data, *peer_layers(method, path), known)) for method in PEERS]
        forwards = np.mean([scoring.time_aucs(fitted.cells.obs, known) > 0.5 for fitted in fits], axis=0).sum()
        verdicts = ", ".join(sorted({fitted.direction["verdict"] for fitted in fits}))
        spread = f" ({min(own):.2f} to {max(own):.2f})" if real else ""
        scores = [f"{np.mean(own):.2f}{spread}", *(f"{score:.2f}" for score in others)]
        rows.append([path.stem, *scores, f"{forwards:g} of {len(known)}", verdicts])
    return markdown_table(["Data", "fateflow", *PEERS.values(), "Forwards in fitted time", "Verdict"], rows)


def seeds() -> str:
    fits = [pancreas_fit(seed) for seed in SEEDS]
    chain = fit_here(pancreas(), no_branches=True)
    rows = [
        [
            "Least Spearman of time between two seeds",
            min(time_spearman(*two) for two in itertools.combinations(fits, 2)),
        ],
        ["Least mean AUC of time", min(scoring.time_aucs(f.cells.obs, scoring.PANCREAS_PATH).mean() for f in fits)],
        ["CBDir with `--no-branches`", own_cbdir(pancreas(), chain, scoring.PANCREAS_PUBLISHED)],
    ]
    return markdown_table(["Pancreas", "Value"], [[name, f"{value:.3f}"] for name, value in rows])


def verdicts() -> str:
    kidney = anndata.read_h5ad(real_data("velocity/kidney_184.h5ad"))
    resting = [(seed, difference) for seed in range(5) for difference in (0.1, 0.15, 0.3, 1)]
    cases = {
        "Pancreas with no lag, 20 redraws": ((controls.without_lag(pancreas(), seed), {}) for seed in range(20)),
        "Three resting cell types, 20 tissues": ((controls.resting_tissue(*case), {}) for case in resting),
        "kidney_184": [(kidney, {})],
        "Pancreas with `--root Beta`": [(pancreas(), {"root": "Beta"})],
    }
    rows = []
    for name, runs in cases.items():
        found = [fit_here(data, max_steps=FEW_STEPS, **options).direction for data, options in runs]
        largest = max((abs(row["z"]) for direction in found for row in direction["transitions"]), default=0)
        counted = [sum(d["verdict"] == verdict for d in found) for verdict in ("supported", "no_evidence", "conflict")]
        rows.append([name, *counted, f"{largest:.1f}"])
    return markdown_table(["Control", "`supported`", "`no_evidence`", "`conflict`", "Largest z"], rows)


def cycles() -> str:
    rows = []
    for cells, genes, share in [(200, 50, 1), (200, 10_000, 1), (1000, 300, 1), (800, 100, 0.3), (2000, 500, 0.3)]:
        found = [fit_here(simulate_counts(cells, genes, seed, cycling=share)).cells for seed in range(100, 103)]
        lengths = [abs(model_scores.mean_arrow(each.obs["cycle_phase"] - each.obs["true_phase"])) for each in found]
        periods = [each.uns["fit"].get("cycle_period", np.nan) for each in found]
        rows.append(
            [cells, genes, share, ", ".join(map("{:.2f}".format, lengths)), ", ".join(map("{:.0f}".format, periods))]
        )
    lead, following = np.mean([model_scores.pancreas_cycle(pancreas_fit(seed).cells.obs) for seed in SEEDS], axis=0)
    header = [
        "Cells",
        "Genes",
        "Share cycling",
        "Phase against the truth, resultant length",
        f"Period (truly {PERIOD:g} h)",
    ]
    on_pancreas = (
        f"In Ductal cells S peaks {lead:.2f} radians before G2/M, and time follows the phase with R = {following:.2f}."
    )
    return f"{markdown_table(header, rows)}\n\n{on_pancreas}"


def branches() -> str:
    rows = []
    for cells, genes, fates in [(1000, 200, [2, 1]), (1500, 300, [1, 1, 1]), (3000, 500, [4, 3, 2, 1])]:
        found = [fit_here(simulate_counts(cells, genes, seed, fates=fates)).cells for seed in range(100, 104)]
        scores = [
            (
                each.obsm["branch_probabilities"].shape[1],
                model_scores.calibration_error(each),
                scoring.time_coverage(each.obs),
            )
            for each in found
        ]
        rows.append(
            [cells, genes, len(fates), *(", ".join(map("{:.2g}".format, kind)) for kind in zip(*scores, strict=True))]
        )
    return markdown_table(["Cells", "Genes", "Fates", "Found", "Calibration error", "Coverage of time"], rows)


def recovery(most_cases: int | None = None) -> str:
    """The experiment of Aivazidis et al. 2025: a fit is the truth, with one kind of parameter scaled."""
    posterior, rows = pancreas_fit(0).posterior, []
    truth = posterior.centre()
    hours = truth.time.numpy().round(2)  # Cells that share a time share the cost of the exact kinetics.
    cases = [
        ("nothing", 1),
        (EVEN_CAPTURE, 1),
        *itertools.product(("splicing", "degradation", "detection", "dispersion"), (0.25, 4)),
    ]
    for scaled, factor in cases[:most_cases]:
        by = {scaled: factor}.get
        kinetics, (gene_detection, ambient, dispersion) = truth.kinetics, truth.measurement
        kinetics = type(kinetics)(
            **vars(kinetics)
            | {
                "splicing": kinetics.splicing * by("splicing", 1),
                "degradation": kinetics.degradation * by("degradation", 1),
                "signature": kinetics.signature / by("degradation", 1),  # Transcription stays as it was.
            }
        )
        if scaled == EVEN_CAPTURE:
            ambient, gene_detection = ambient * gene_detection, torch.ones_like(gene_detection)
        detection = truth.sites["cell_detection"] * by("detection", 1)
        parts = posterior.batch, detection, gene_detection, ambient, dispersion * by("dispersion", 1)
        measurement, path = Measurement(*(part.numpy() for part in parts)), posterior.tree.paths[posterior.lineage]
        data = draw_counts(kinetics, hours, measurement, np.random.default_rng(0), path.numpy())
        data.obs["clusters"] = pancreas().obs["clusters"].array
        cells = fit_here(data).cells
        scores = *scoring.rate_recovery(cells.var), cells.obs["time"].corr(cells.obs["true_time"], "spearman")
        name = scaled if factor == 1 else f"{scaled} x {factor}"
        rows.append([name, *(f"{score:.2f}" for score in scores), f"{scoring.time_coverage(cells.obs):.0%}"])
    header = ["Scaled", "Splicing rate, Pearson", "Degradation rate, Pearson", "Time, Spearman", "Coverage of time"]
    return markdown_table(header, rows)


def coverage() -> str:
    rows = []
    for cells, genes, depth in [(400, 100, 1), (1000, 300, 1), (1000, 1000, 0.3), (3000, 300, 2)]:
        scores = [simulation_scores(cells, genes, depth, seed) for seed in range(100, 103)]
        rows.append(
            [
                cells,
                genes,
                depth,
                *(", ".join(f"{100 * each:.0f}" for each in kind) for kind in zip(*scores, strict=True)),
            ]
        )
    covered = [f"{kind} covered, %" for kind in ("Time", "Splicing rate", "Degradation rate", "Velocity")]
    return markdown_table(
        ["Cells", "Genes", "Depth", *covered, "Splicing, Pearson x 100", "Degradation, the same"], rows
    )


def simulation_scores(cells: int, genes: int, depth: float, seed: int) -> tuple[float, ...]:
    found = fit_here(simulate_counts(cells, genes, seed, depth=depth)).cells
    kept = torch.tensor([int(name.removeprefix("Gene")) - 1 for name in found.var_names])
    truth = draw_kinetics(genes, np.random.default_rng(seed)).of_genes(kept)  # It is the first thing that a seed draws.
    _, unspliced, spliced = gene_states(truth, torch.tensor(found.obs["true_time"].to_numpy()))
    velocity = model_scores.velocity_coverage(found, (truth.splicing * unspliced - truth.degradation * spliced).numpy())
    return (
        scoring.time_coverage(found.obs),
        *model_scores.rate_coverage(found),
        velocity,
        *scoring.rate_recovery(found.var),
    )


def bystanders() -> str:
    rows = []
    for types, spread in [(0, 0), (6, 0), (3, 0.8)]:
        scores = []
        for cells, genes, depth, seed in [(600, 200, 1, 110), (1000, 300, 1, 111), (1000, 1000, 0.3, 112)]:
            data = simulate_counts(cells, genes, seed, depth=depth)
            data = controls.beside_resting_types(data, types, 900 // types, seed, spread, 0.3) if types else data
            own = fit_here(data).cells[:cells]
            scores.append((*scoring.rate_recovery(own.var), *model_scores.rate_coverage(own)))
        rows.append([types, spread, *(", ".join(map("{:.2f}".format, kind)) for kind in zip(*scores, strict=True))])
    kinds = [f"{rate}, {score}" for score in ("Pearson", "covered") for rate in ("Splicing", "Degradation")]
    return markdown_table(["Other cell types", "Their spread", *kinds], rows)


def genes() -> str:
    """Counts in the cluster where a gene is highest, against what the results expect there."""
    fits = {f"Pancreas, seed {seed}": pancreas_fit(seed).cells for seed in SEEDS}
    fits["Forebrain"] = fit_here(anndata.read_h5ad(real_data("lineage/forebrain.h5ad"))).cells
    rows = []
    for name, cells in fits.items():
        counts = model_scores.seen_and_expected(cells, "spliced").reindex(model_scores.PANCREAS_MARKERS)
        ratios = (counts["seen"] / counts["expected"]).map("{:.2f}".format, na_action="ignore").fillna("")
        shares = model_scores.missed_genes(cells).mean(), 1 - cells.var["fits_well"].mean()
        rows.append([name, *(f"{share:.2%}" for share in shares), *ratios])
    markers = [f"{gene}, seen / expected" for gene in model_scores.PANCREAS_MARKERS]
    return markdown_table(["Data", "Genes off by 1.5 times", "Not `fits_well`", *markers], rows)


def samples() -> str:
    rows = []
    for seed in range(3):
        obs = fit_here(model_scores.dealt_to_two_samples(pancreas(), seed)).cells.obs
        aucs = model_scores.sample_aucs(obs).max(), scoring.time_aucs(obs, scoring.PANCREAS_PATH).mean()
        rows.append([seed, *(f"{auc:.2f}" for auc in aucs)])
    return markdown_table(
        ["Pancreas dealt to two samples", "Samples in a large cluster, worst AUC", "Transitions, mean AUC"], rows
    )


def sensitivity() -> str:
    usual, rows = pancreas_fit(0), []
    priors = {"splicing_rate": 1, "degradation_rate": 1, "switch_speed": 2, "time_scale": 50, "modules_per_gene": 3}
    for name, value in (priors | {"modules": usual.summary["modules"]}).items():
        row = [f"`{name}`"]
        for factor in (0.5, 2):
            options = {"prior": f"{name}={value * factor}"} if name in priors else {name: round(value * factor)}
            fitted = fit_here(pancreas(), **options)
            span = fitted.cells.obs["time"].std() / usual.cells.obs["time"].std()
            row += [f"{time_spearman(usual, fitted):.3f}", f"{span:.2f}"]
        rows.append(row)
    return markdown_table(["Setting", "Halved: Spearman", "Halved: scale", "Doubled: Spearman", "Doubled: scale"], rows)


OF_DIRECTION = peers, orders, seeds, verdicts, cycles, branches
OF_THE_MODEL = genes, samples, recovery, coverage, bystanders, sensitivity
PARTS = {part.__name__: part for part in (*OF_DIRECTION, *OF_THE_MODEL)}

if __name__ == "__main__":
    print_parts(PARTS)
