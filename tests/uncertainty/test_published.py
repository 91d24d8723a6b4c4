"""Four published tables, read as they are, against values from the authors' program (CALISTA)."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.uncertainty_support import analysis_of, experiment_of
from fateflow.errors import InputError
from fateflow.landscape import support
from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.summary import summarise

OPTIONS = {
    "bargaje2017": {"data_type": "ct"},
    "moignard2013": {"data_type": "ct"},
    "stumpf2017_e14": {"data_type": "ct", "max_silent_per_cell": 0.7, "ct_limit": 28},
    "treutlein2016_tf100": {"data_type": "logged"},
}
BARGAJE_NLL = [187.7, 246.1, 221.1, 206.4, 195.3]
BARGAJE_EDGES = ["1-2", "2-3", "3-4", "2-5"]


@pytest.fixture(scope="module")
def read(data):
    return lambda name, **more: experiment_of(
        data / f"uncertainty/{name}.csv", clustering_seeds=1, **OPTIONS[name] | more
    )


def edges(summary):
    return [f"{edge['from']}-{edge['to']}" for edge in summary["edges"]]


def of_clusters(summary, key):
    return [cluster[key] for cluster in summary["clusters"]]


@pytest.mark.parametrize(
    ("name", "shape", "total", "score"),
    [
        ("bargaje2017", (1896, 96), 467251, -311009.25),
        ("moignard2013", (597, 18), 374124, -44754.15),
        ("stumpf2017_e14", (276, 93), 333389, -68342.23),
        ("treutlein2016_tf100", (373, 100), 1542135, -153676.11),
    ],
)
def test_values_that_need_no_seed(read, name, shape, total, score):
    selection = read(name).selection
    assert (selection.counts.shape, selection.counts.sum()) == (shape, total)
    assert ClusterFit.of(level_histograms(selection.counts), selection.grid).total == pytest.approx(score, abs=0.005)


def test_bargaje_with_its_capture_times_as_clusters(read):
    experiment = read("bargaje2017", cluster_key="h", time_key="h")
    summary = summarise(analysis_of(experiment))
    assert experiment.selection.counts[0, :6].tolist() == [3, 5, 0, 8, 2, 2]
    assert summary["log_likelihood_nats"] == pytest.approx(-281102.45, abs=0.005)
    assert [path["clusters"] for path in summary["paths"]] == [["0", "24", "36", "48", "60", "72", "96", "120"]]
    expected = [172.5, 179.6, 228.5, 237.2, 236.8, 229.2, 216.4, 203.8]
    assert of_clusters(summary, "nll_bits") == pytest.approx(expected, abs=0.06)


def test_bargaje_with_five_clusters(read):
    summary = summarise(analysis_of(read("bargaje2017", clusters=5)))
    assert summary["log_likelihood_nats"] == pytest.approx(-274294.93, abs=1)
    assert edges(summary) == BARGAJE_EDGES
    assert of_clusters(summary, "stage") == [0, 48, 72, 96, 96]
    assert of_clusters(summary, "cells") == pytest.approx([463, 358, 110, 524, 441], abs=2)
    assert of_clusters(summary, "controlled_bits") == pytest.approx([-5.5, 5.6, 3.1, 1.0, -0.6], abs=0.2)
    assert of_clusters(summary, "empirical_bits") == pytest.approx([169.2, 221.2, 184.4, 185.3, 174.6], abs=0.3)
    flagged = of_clusters(summary, "high_uncertainty_genes")
    assert list(map(len, flagged)) == pytest.approx([4, 23, 11, 11, 5], abs=1)
    assert {"EOMES", "GSC", "MESP1", "MIXL1", "SOX17", "T"} <= set(flagged[1])
    found = {key: [edge[key] for edge in summary["edges"]] for key in ("distance_nats", "support", "transition_genes")}
    assert found["distance_nats"] == pytest.approx([0.500, 0.539, 0.418, 0.522], abs=0.005)
    assert min(found["support"][:3]) > 0.9 > found["support"][3] > 0.4
    assert [(len(genes), *genes[:3]) for genes in found["transition_genes"]] == [
        (7, "GATA6", "GSC", "EOMES"),
        (11, "GSC", "MIXL1", "HAND1"),
        (8, "WNT4", "MESP2", "MESP1"),
        (11, "MIXL1", "GSC", "EOMES"),
    ]
    expected = {
        "expression_level": 0.9,
        "empirical": 0.92,
        "surface": 0.94,
        "burst_size": 0.69,
        "burst_frequency": 0.54,
    }
    assert {name: each["r"] for name, each in summary["correlations"].items()} == pytest.approx(expected, abs=0.01)
    assert summary["cells_left_out_of_surface"] == 5
    for path, sizes in zip(summary["paths"], [(249, 69, 54), (250, 69, 68)], strict=True):
        assert (path["peak_bits"], path["rise_bits"], path["fall_bits"]) == pytest.approx(sizes, abs=1)
        assert path["peak_pseudotime"] == pytest.approx(0.52, abs=0.02)
        assert (path["fork"]["cluster"], path["fork"]["peak_is"]) == ("2", "at")
    mesoderm, endoderm = (set(lineage["genes"][:5]) for lineage in summary["lineages"])
    assert (mesoderm > {"HAND1", "KDR"}, endoderm > {"SOX17", "CXCR4"}) == (True, True)


def seeded_summaries(experiment, monkeypatch):
    monkeypatch.setattr(support, "RESAMPLES", 1)  # Support is not under test.
    settings = (experiment.settings.model_copy(update={"seed": seed}) for seed in range(10))
    return [summarise(analysis_of(replace(experiment, settings=each))) for each in settings]


@pytest.mark.slow
def test_bargaje_forks_at_the_streak_on_nine_of_ten_seeds(read, monkeypatch):
    summaries = seeded_summaries(read("bargaje2017", clusters=5), monkeypatch)
    assert sum(edges(summary) == BARGAJE_EDGES for summary in summaries) >= 9
    for summary in summaries:
        assert of_clusters(summary, "nll_bits") == pytest.approx(BARGAJE_NLL, abs=2)
        assert [path["hill"] for path in summary["paths"]] == [True, True]


@pytest.mark.slow
def test_stumpf_has_no_hill_on_nine_of_ten_seeds(read, monkeypatch):
    summaries = seeded_summaries(read("stumpf2017_e14", clusters=5), monkeypatch)
    assert sum(not any(path["hill"] for path in summary["paths"]) for summary in summaries) >= 9


@pytest.mark.parametrize("limit", [28, None], ids=["as in the paper", "with every detected value"])
def test_stumpf_is_a_chain_with_no_hill(read, limit):
    summary = summarise(analysis_of(read("stumpf2017_e14", clusters=5, ct_limit=limit)))
    assert [(path["clusters"], path["hill"]) for path in summary["paths"]] == [(list("12345"), False)]


def test_moignard_forks_twice_and_is_most_uncertain_at_its_root(read):
    summary = summarise(analysis_of(read("moignard2013", clusters=5)))
    assert edges(summary) == ["1-2", "1-3", "2-4", "2-5"]
    assert np.argmax(of_clusters(summary, "nll_bits")) == 0
    assert abs(summary["correlations"]["burst_frequency"]["r"]) < 0.2


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("data_type", ["ct", "molecules", "logged", "plate", "droplet"])
def test_every_other_data_type_is_refused_with_the_right_one(read, name, data_type):
    right = OPTIONS[name]["data_type"]
    if data_type == right:
        assert read(name).time_key in ("h", "day")
    else:
        with pytest.raises(InputError, match=rf"(?i)(use|give --data-type) {right}"):
            read(name, data_type=data_type, ct_limit=None)
