"""Labels, names, genes and metadata as users have them."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fateflow.core.columns import are_running_numbers, as_labels, sample_column
from fateflow.core.genes import GeneNames, pair_genes
from fateflow.core.matrices import as_points, as_raw_counts
from fateflow.core.metadata import writable_entries, writable_table
from fateflow.io import safe_csv


@pytest.mark.parametrize("blank", ["", "  ", "\t", None, np.nan, pd.NA, "NA", "nan", "<NA>", "#N/A"])
@pytest.mark.parametrize("kind", [object, "category", "string"])
def test_a_blank_label_is_missing(blank, kind):
    labels = as_labels(pd.Series(["Na", blank, "None"], dtype=kind))
    assert (sorted(labels.categories), list(labels.isna())) == (["Na", "None"], [False, True, False])


def test_running_numbers_are_told_from_names():
    for names in (range(5), ["1", "2", "3"], ["7", "0", "3"], ["0-0", "1-0", "0-1"], [1.0, 2.0]):
        assert are_running_numbers(names)
    for names in (["ACGTACGT-1"], ["1", "A"], ["cell1", "cell2"], ["11287", "20423", "100503"], []):
        assert not are_running_numbers(names)


HALVES, QUARTERS = np.repeat(["a", "b"], 4), np.repeat(list("wxyz"), 2)


@pytest.mark.parametrize(
    ("columns", "key", "chosen", "unused"),
    [
        ({"batch": HALVES}, None, "batch", None),
        ({"Sample ID": HALVES, "orig.ident": HALVES}, None, "Sample ID", None),
        ({"sample": "one", "batch": HALVES}, None, "batch", None),
        ({"sample": QUARTERS, "batch": HALVES}, None, "sample", None),
        ({"sample": HALVES, "batch": QUARTERS}, None, "sample", "'batch'"),
        ({"batch": [*HALVES[1:], ""]}, None, None, "'batch'"),
        ({"batch": HALVES}, "none", None, None),
    ],
)
def test_the_column_of_samples_is_used_or_named(columns, key, chosen, unused):
    heard = []
    assert sample_column(pd.DataFrame(columns, range(8)), key, "--batch-key", heard.append) == chosen
    assert [unused in text for text in heard] == [True] * bool(unused)


def test_genes_are_found_by_any_of_their_names():
    ids = [f"ENSMUSG{i:011d}.2" for i in range(4)]
    genes = GeneNames(pd.DataFrame({"feature_name": ["Nkx6-1", "Twin", "Twin", "TWIN"]}, index=ids))
    names = [ids[0][:-2] + ".9", " NKX6-1", "Nkx6.1", "Twin", "TWIN", "twin", "0"]
    assert [sorted(genes.find(name)) for name in names] == [[0], [0], [0], [1, 2], [3], [1, 2, 3], []]
    own = pd.DataFrame({"gene_ids": ids}, index=["a", "b", "c", "d"])
    assert list(pair_genes(own, pd.DataFrame(index=[each[:-2] for each in ids[:0:-1]])).columns) == [-1, 2, 1, 0]
    numbered = pd.DataFrame({"Gene": ["D", "A"]}, index=["0", "1"])
    assert list(pair_genes(own, numbered).columns) == [1, -1, -1, 0]


def test_awkward_metadata_is_written_and_keeps_its_values(tmp_path):
    columns = {
        "mixed": ["a", 1, None],
        "none": [None] * 3,
        "flag": [True, None, False],
        "day": pd.to_datetime(["2020-01-02", None, "2020-01-03"]),
        "bin": pd.cut([1, 2, 3], 2),
        "half": np.ones(3, np.float16),
        "nullable": pd.array([0.5, None, 1], "Float64"),
        "text": pd.array(["x", None, "y"], "string"),
        "lists": [[1], [2], [3]],
        "G2/M": 1,
        "G2_M": 2,
        "_index": 3,
        7: 4,
        "name": 5,
    }
    heard, table = [], pd.DataFrame(columns).set_axis(pd.Index(["a", "b", "c"], name="name"))
    obs = writable_table(pd.concat([table, table[["half"]] * 2], axis=1), heard.append)
    obsm = writable_entries({"a/b": table, "coo": sparse.coo_matrix(np.eye(3))}, obs.index, heard.append)
    anndata.AnnData(obs=obs, obsm=obsm).write_h5ad(tmp_path / "back.h5ad")
    back = anndata.read_h5ad(tmp_path / "back.h5ad")
    for read in (back.obs, back.obsm["a_b"]):
        assert list(read["mixed"][:2]) == ["a", "1"]
        assert list(read[["mixed", "none", "flag", "day", "nullable", "text"]].count()) == [2, 0, 2, 2, 2, 2]
        assert list(read[["G2_M_input", "G2_M", "_index_input", "7", "name"]].iloc[0]) == [1, 2, 3, 4, 5]
    assert list(back.obs["half_input"]) == [2, 2, 2]
    assert "'G2/M', '_index', 'half'" in heard[0]


def test_points_come_from_any_container_and_counts_leave_their_source_alone():
    points = np.arange(6.0).reshape(3, 2)
    for entry in (points, pd.DataFrame(points).assign(cell=list("abc")), sparse.csr_matrix(points)):
        np.testing.assert_array_equal(as_points(entry), points)
    assert as_points(pd.DataFrame({"cell": list("abc")})) is None
    untidy = sparse.csr_matrix((np.int32([2, 0, 1]), [1, 0, 1], [0, 3]), (1, 2))
    assert as_raw_counts(untidy, "X", "f").toarray().tolist() == [[0, 3]]
    assert untidy.data.tolist() == [2, 0, 1]


@pytest.mark.parametrize("rows", [0, 3, 7])
def test_a_table_is_written_as_pandas_writes_it(rows, monkeypatch, tmp_path):
    monkeypatch.setattr(safe_csv, "ROWS_PER_WRITE", 3)
    numbers = np.array([1 / 3, np.nan, -np.inf, 1e-9, 123456789, -0.0, 2])
    columns = {"a,b": numbers, "single": numbers.astype("f4"), "gaps": pd.array(numbers, "Float64"), 4: range(7)}
    columns |= {"text": ["nan", None, 'a "b"', "é,", "", "x\ny", "z"], "whole": pd.array([1, None] * 3 + [2], "Int64")}
    table = pd.DataFrame(columns).set_axis([5, 5, 4, 3, 2, 1, 0]).head(rows)
    safe_csv.write_table(table, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes().decode() == table.to_csv(index=False, float_format="%.6g")
