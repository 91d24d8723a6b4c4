"""High-uncertainty genes, and their network in STRING."""

import gzip
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fateflow.errors import InputError
from fateflow.io.string_db import read_string
from fateflow.landscape.genes import uncertain_shares
from fateflow.landscape.network import Interactions, gene_network, interactions_among
from fateflow.rpc.job import Input

INFO = "#string_protein_id\tpreferred_name\tprotein_size\tannotation\n" + "".join(
    f'9606.P{number}\t{symbol}\t100\tThe "{symbol}, a protein\n'
    for number, symbol in enumerate(["GSC", "T", "NA", "ALB"])
)
LINKS = "protein1 protein2 combined_score\n" + "".join(
    f"9606.P{a} 9606.P{b} {score}\n9606.P{b} 9606.P{a} {score}\n"
    for a, b, score in [(0, 1, 400), (1, 2, 399), (0, 3, 900)]
)


def read(tmp_path, links=LINKS, info=INFO, genes=("Gsc", "Unknown", "T", "na")):
    (tmp_path / "links").write_bytes(gzip.compress(links.encode()))
    (tmp_path / "info").write_text(info)
    files = Input(tmp_path / "links", "links.txt.gz", ""), Input(tmp_path / "info", "info.txt", "")
    return interactions_among(pd.DataFrame(index=list(genes)), read_string(*files))


def test_threshold_is_each_genes_own_or_common_to_all():
    nll, labels = np.random.default_rng(0).normal([1, 1, 1, 9], 0.1, (400, 4)), np.arange(400) % 4
    nll[labels == 2, 0] += 1
    assert np.argwhere(uncertain_shares(nll, labels, 1, "gene") >= 0.3).tolist() == [[2, 0]]
    assert np.argwhere(uncertain_shares(nll, labels, 1, "all") >= 0.3).tolist() == [[k, 3] for k in range(4)]
    assert uncertain_shares(nll, labels, 3, "all").max() == 0


def test_links_count_from_400_and_symbols_match_in_any_case(tmp_path):
    found = read(tmp_path)
    assert found.matched.tolist() == [True, False, True, True]
    assert (np.argwhere(found.scores).tolist(), found.scores[0, 2]) == ([[0, 2], [2, 0]], 0.4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"links": INFO}, "is not STRING's protein.links"),
        ({"links": ""}, "is not STRING's protein.links"),
        ({"info": LINKS}, "no tab-separated"),
        ({"links": LINKS.replace("9606", "10090")}, "no protein in common"),
        ({"links": "protein1 protein2 combined_score\n9606.P0 9606.P1 0.9\n"}, "no score is above 1"),
        ({"genes": ["ENSG01"]}, "names no analysed gene"),
    ],
)
def test_wrong_files_are_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **change)


def test_planted_clique_stands_out_as_far_as_the_hypergeometric_says():
    scores = np.zeros((12, 12))
    for pair in itertools.permutations(range(4, 8), 2):
        scores[pair] = 0.9
    known, flagged = Interactions(scores, np.arange(12) < 10), np.isin(np.arange(12), [0, 4, 5, 6, 11])
    network = gene_network(known, flagged, np.random.default_rng(0))
    assert network.genes.tolist() == [0, 4, 5, 6]
    assert network.edges.tolist() == [[4, 5], [4, 6], [5, 6]]
    assert (network.degrees.tolist(), network.components.tolist()) == ([0, 2, 2, 2], [2, 1, 1, 1])
    assert network.p_value == pytest.approx(stats.hypergeom.sf(2, 10, 4, 4), abs=0.03)
    assert network.expected_edges == pytest.approx(6 * 6 / 45, abs=0.1)
