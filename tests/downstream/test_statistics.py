"""Each test against another implementation, and its rate of false findings where there is nothing to find."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_mutual_info_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import CompareMeans

from fateflow.flow.transitions import cbdir, confidence
from fateflow.modules.activity import Modules
from fateflow.modules.binding import promoter_binding
from fateflow.modules.comparison import adjusted_mutual_information
from fateflow.modules.conditions import Measure, compare_conditions
from fateflow.modules.design import Design
from fateflow.modules.flags import flag_modules
from fateflow.modules.motifs import Mode, Motif
from fateflow.modules.overlap import enrichment, overlap_tests, with_q_values

GENES = np.array([f"g{index}" for index in range(400)])


@pytest.mark.parametrize(("kinds", "other_kinds"), [(1, 1), (1, 4), (2, 2), (7, 3), (30, 12)])
def test_mutual_information_is_scikit_learns(kinds, other_kinds):
    rng = np.random.default_rng(kinds)
    labels = 2 * rng.integers(kinds, size=300)
    others = np.where(rng.random(300) < 0.6, labels // 2 % other_kinds, rng.integers(other_kinds, size=300))
    assert adjusted_mutual_information(labels, others) == pytest.approx(adjusted_mutual_info_score(labels, others))


def test_overlaps_are_fishers_tests():
    rng = np.random.default_rng(0)
    markers, sets = rng.permutation(400)[:40], [np.sort(rng.permutation(400)[:size]) for size in (0, 3, 50, 50, 400)]
    table = with_q_values(overlap_tests(markers, sets, GENES))
    for members, row in zip(sets, table.itertuples(), strict=True):
        both = [gene for gene in markers if gene in members]
        cells = [[len(both), 40 - len(both)], [len(members) - len(both), 360 - len(members) + len(both)]]
        assert row.p_value == pytest.approx(stats.fisher_exact(cells, alternative="greater").pvalue)
        assert row.genes == ", ".join(GENES[both])
    np.testing.assert_allclose(table["q_value"], multipletests(table["p_value"], method="fdr_bh")[1])


def test_random_markers_are_rarely_enriched():
    rng = np.random.default_rng(0)
    sets = {("library", f"set{index}"): np.sort(rng.permutation(400)[:30]) for index in range(20)}
    found = enrichment({module: rng.permutation(400) for module in range(100)}, 5, sets, GENES)
    assert found["module"].nunique() <= 3


def test_markers_that_are_merely_rich_in_gc_are_not_called_bound():
    rng = np.random.default_rng(0)
    gc = np.sort(rng.uniform(0.3, 0.75, 400))[::-1]
    promoters = {
        i: "".join(rng.choice(list("ACGT"), 300, p=np.array([1 - p, p, p, 1 - p]) / 2)) for i, p in enumerate(gc)
    }
    motifs = {0: [Motif("GC box", ["g0"], [Mode(np.tile([-1.0, 0, 0, -1], (8, 1)))])]}
    binding = promoter_binding({0: np.arange(400)}, {0: np.array([0, 1])}, motifs, promoters, GENES)
    assert binding.factors["p_value"][0] > 0.05
    assert binding.factors["models"].tolist() == ["GC box", ""]
    assert binding.modules[["factors", "without_model"]].to_numpy().tolist() == [[1, 1]]


def contrast(conditions, samples, means, rng, cells=200):
    design = Design("condition", *(pd.Categorical(np.repeat(list(labels), cells)) for labels in (conditions, samples)))
    noise = rng.normal(size=(len(means), cells))
    values = (np.array(means)[:, None] + noise - noise.mean(1, keepdims=True)).ravel()
    return compare_conditions([Measure("time", "all", values)], design).contrasts.iloc[0]


def test_the_interval_is_welchs_on_the_sample_means():
    means = [1.0, 1.4, 0.8, 2.0, 3.1]
    row = contrast("aaabb", "12345", means, np.random.default_rng(0))
    oracle = CompareMeans.from_data(means[3:], means[:3])
    np.testing.assert_allclose([row["low"], row["high"]], oracle.tconfint_diff(usevar="unequal"))
    assert row["p_value"] == pytest.approx(oracle.ttest_ind(usevar="unequal")[1])


def test_samples_that_differ_among_themselves_give_no_finding_however_many_cells():
    rng = np.random.default_rng(0)
    found = [contrast("aaabbb", "123456", rng.normal(size=6), rng)["p_value"] < 0.05 for _ in range(60)]
    assert sum(found) <= 6


@pytest.mark.parametrize(("conditions", "samples"), [("ab", "12"), ("aaab", "1234"), ("ab", "11")])
def test_without_replicates_there_is_a_difference_and_no_test(conditions, samples):
    row = contrast(conditions, samples, [*[0.1, -0.1, 0.0][1 - len(samples) :], 5], np.random.default_rng(0))
    assert (row["test"], row["difference"]) == ("none", pytest.approx(5))
    assert row[["low", "high", "p_value", "q_value"]].isna().all()


def test_donors_in_both_conditions_are_paired():
    row = contrast("aaabbb", "123123", [0, 10, 20, 1, 11.1, 20.9], np.random.default_rng(0))
    assert row["test"] == "paired t"
    assert 0 < row["low"] < 1 < row["high"]


def test_confidence_is_a_tenth_between_identical_clusters_and_follows_the_normal_tail():
    draws = np.random.default_rng(0).normal(size=(100, 500))
    assert confidence(draws, draws) == pytest.approx(0.1, abs=1e-3)
    assert confidence(draws, draws + 2) == pytest.approx(stats.norm.sf(stats.norm.ppf(0.9) - 2), abs=0.01)


def test_cbdir_averages_over_a_cells_neighbours_first():
    embedding = np.array([[0, 0], [1, -1], [1, 0], [0, 1], [9, 9]], float)
    neighbours, source = np.array([[2, 3], [2, 0], [0, 1], [0, 1], [0, 1]]), np.array([1, 1, 0, 0, 1], bool)
    arrows = np.array([[2, 0], [0, -3], [1, 1], [1, 1], [1, 1]], float)
    assert cbdir(source, ~source, neighbours, embedding, arrows) == (pytest.approx((0.5 - 1) / 2), 2)


def test_spare_repeated_and_cycling_modules_are_flagged():
    rng = np.random.default_rng(0)
    signature = rng.gamma(0.5, 1, (6, 400))
    signature[3] = 0.5 * signature[1] * rng.lognormal(0, 0.05, 400)
    signature[2, :25] += 50
    level = np.repeat(np.eye(6), 50, axis=0) * [1, 1, 1, 1, 1e-3, 1] + 0.02 * np.array([1, 1, 1, 1, 0, 1])
    modules = Modules(level * signature.sum(1), level, None, level.sum(0)[:, None] * signature)
    flags = flag_modules(modules, signature, np.arange(30), GENES)
    assert flags["status"].tolist() == ["distinct", "distinct", "distinct", "duplicate", "spare", "distinct"]
    assert flags["duplicate_of"][3] == 1
    assert np.flatnonzero(flags["cell_cycle"]).tolist() == [2]
