"""Scores of a fit's counts and intervals. The tests use them too, so they call nothing of fateflow's."""

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

PANCREAS_MARKERS = ["Sst", "Ghrl", "Ins2", "Gcg", "Neurog3"]
FOLD, NOISE_SDS = 1.5, 4
LARGE_CLUSTER = 200  # cells


def seen_and_expected(cells: anndata.AnnData, layer: str) -> pd.DataFrame:
    """Each gene's counts in the cluster where it is highest, and what the written results expect there."""
    members = pd.get_dummies(cells.obs["clusters"]).to_numpy(np.float32).T
    seen = members @ cells.layers[layer]
    molecules = cells.layers["Ms" if layer == "spliced" else "Mu"]
    expected = (members * cells.obs["detection"].to_numpy()) @ molecules * cells.var[f"detection_{layer}"].to_numpy()
    highest = (seen / members.sum(1, keepdims=True).clip(1)).argmax(0), np.arange(cells.n_vars)
    return pd.DataFrame({"seen": seen[highest], "expected": expected[highest]}, cells.var_names)


def missed_genes(cells: anndata.AnnData) -> pd.Series:
    """Whether either layer is off by `FOLD`, and by more than Poisson noise."""
    tables = [seen_and_expected(cells, layer) for layer in ("unspliced", "spliced")]
    ranges = [(table.min(axis=1), table.max(axis=1)) for table in tables]
    unspliced, spliced = ((high > FOLD * low) & (high - low > NOISE_SDS * np.sqrt(high)) for low, high in ranges)
    return unspliced | spliced


def rate_coverage(cells: anndata.AnnData) -> tuple[float, ...]:
    """The share of 90% intervals that hold the true splicing and degradation rates, in the fit's unit of time."""
    var, hour = cells.var, np.polyfit(cells.obs["true_time"], cells.obs["time"], 1)[0]
    return tuple(
        (var[f"true_{rate}"] / hour).between(var[f"{rate}_q05"], var[f"{rate}_q95"]).mean()
        for rate in ("splicing_rate", "degradation_rate")
    )


def velocity_coverage(cells: anndata.AnnData, velocity: np.ndarray) -> float:
    """The same for the true `velocity`, within 1.645 sd, once one factor has put it in the fit's units."""
    fitted, sd = cells.layers["velocity"], cells.layers["velocity_sd"]
    truth = velocity * (velocity * fitted).sum() / np.square(velocity).sum()
    return float((np.abs(fitted - truth) < 1.645 * sd).mean())


def sample_aucs(obs: pd.DataFrame) -> pd.Series:
    """In each large cluster, how well time tells two samples apart, from 0.5 to 1."""
    clusters = {name: cells for name, cells in obs.groupby("clusters", observed=True) if len(cells) >= LARGE_CLUSTER}
    aucs = pd.Series(
        {name: roc_auc_score(cells["sample"].cat.codes, cells["time"]) for name, cells in clusters.items()}
    )
    return np.maximum(aucs, 1 - aucs)


def dealt_to_two_samples(data: anndata.AnnData, seed: int) -> anndata.AnnData:
    """At random, with each gene's capture differing between them by a lognormal factor of sd 0.5."""
    rng, dealt = np.random.default_rng(seed), data.copy()
    sample, ratio = rng.integers(2, size=data.n_obs), rng.lognormal(0, 0.5, data.n_vars)
    kept = np.minimum(1, [1 / ratio, ratio])[sample]
    for name in ("spliced", "unspliced"):
        dealt.layers[name] = rng.binomial(data.layers[name].toarray(), kept).astype(np.int32)
    dealt.obs["sample"] = pd.Categorical.from_codes(sample, ["a", "b"])
    return dealt


def mean_arrow(angles: pd.Series) -> complex:
    """Its length is the mean resultant length."""
    return complex(np.exp(1j * angles.dropna()).mean())


def pancreas_cycle(obs: pd.DataFrame) -> tuple[float, float]:
    """In Ductal cells: the radians by which S peaks before G2/M, and the multiple correlation of time with phase."""
    cells = obs[(obs["clusters"] == "Ductal") & obs["cycle_phase"].notna()]
    design = np.column_stack([np.cos(cells["cycle_phase"]), np.sin(cells["cycle_phase"]), np.ones(len(cells))])
    fits = np.linalg.lstsq(design, cells[["S_score", "G2M_score", "time"]].to_numpy(float))[0]
    first, second = fits[0, :2] + 1j * fits[1, :2]
    return float(np.angle(second / first)), float(np.corrcoef(design @ fits[:, 2], cells["time"])[0, 1])


def calibration_error(cells: anndata.AnnData) -> float:
    """The mean gap, in ten bins, between a branch's probability and how often it is the cell's true fate.

    Each fitted lineage counts towards the fate that most of its surest cells have.
    """
    chances, truth = cells.obsm["branch_probabilities"], pd.get_dummies(cells.obs["true_fate"]).to_numpy(float)
    by_fate = chances @ np.eye(truth.shape[1])[((chances**4).T @ truth).argmax(1)]
    gaps = pd.Series((by_fate - truth).ravel()).groupby(np.minimum(10 * by_fate.ravel(), 9).astype(int))
    return float(gaps.sum().abs().sum() / truth.size)
