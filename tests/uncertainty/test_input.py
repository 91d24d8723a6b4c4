"""Tables as people save them, wrong options, and values that contradict the data type."""

import gzip

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks.uncertainty_support import analysis_of, experiment_of
from fateflow.core.packed import PackedCounts
from fateflow.errors import InputError
from fateflow.landscape import source
from fateflow.landscape.summary import summarise


def read_text(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    return experiment_of(tmp_path / "t.csv", **{"data_type": "ct"} | options)


def assert_same(found, expected):
    np.testing.assert_array_equal(found.selection.counts, expected.selection.counts)
    np.testing.assert_array_equal(found.capture_time, expected.capture_time)
    assert list(found.genes) == list(expected.genes)


WRITINGS = {
    "tabs": lambda table: table.to_csv(sep="\t"),
    "semicolons and decimal commas": lambda table: table.to_csv(sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(decimal=","),
    "R's write.table": lambda table: table.to_csv(sep=" ", index_label=False, quoting=2),
    "R's write.csv": lambda table: table.reset_index(drop=True).to_csv(),
    "title": lambda table: "Plate 3, exported in May\n\n" + table.to_csv(),
    "padded title": lambda table: "Exported:;2024-05-01;;;;;;\n;;;;;;;\n" + table.to_csv(sep=";"),
    "Windows": lambda table: "\ufeff" + table.to_csv(lineterminator="\r\n"),
    "old Mac, empty rows": lambda table: table.to_csv(lineterminator="\r") + ",,,,,,,\r" * 3,
    "empty columns around": lambda table: "".join(f",{line},,\n" for line in table.to_csv().splitlines()),
    "no names of cells": lambda table: table.to_csv(index=False),
    "numbered cells": lambda table: table.set_axis(pd.RangeIndex(100, 160, name="Cell ID")).to_csv(),
    "a running number": lambda table: table.assign(no=range(1, 61)).to_csv(),
    "time first": lambda table: table.set_index("hours").to_csv(),
    "times with a unit": lambda table: table.assign(hours=table["hours"].map("{} h".format)).to_csv(),
    "annotations": lambda table: table.assign(batch=[1, 2] * 30, note="ok").to_csv(),
    "h before notes": lambda table: table.assign(batch=[1, 2] * 30, note="ok").to_csv().replace("hours", "h"),
    "Undetermined": lambda table: table.to_csv().replace("40.0", "Undetermined"),
    "genes in rows": lambda table: table.T.to_csv(),
    "genes in rows, all at once": lambda table: "Title\n" + table.T.to_csv(sep=";", decimal=","),
}


@pytest.mark.parametrize("writing", WRITINGS)
@pytest.mark.parametrize("time_key", ["Hours", None])
def test_any_way_of_saving_gives_the_same_input(ct_table, tmp_path, writing, time_key):
    text = WRITINGS[writing](ct_table)
    found = read_text(tmp_path, text, time_key=time_key if "hours" in text else None)
    assert_same(found, read_text(tmp_path, ct_table.to_csv()))
    assert list(found.genes) == list(ct_table.columns[:6])


def test_workbooks_gzip_and_h5ad_give_the_same_input(ct_table, tmp_path):
    expected = read_text(tmp_path, ct_table.to_csv())
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(ct_table.to_csv().encode()))
    anndata.AnnData(ct_table.iloc[:, :6], ct_table[["hours"]]).write_h5ad(tmp_path / "t.h5ad")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        ct_table.T.to_excel(book, sheet_name="Ct", startrow=2, startcol=1)
        book.sheets["Ct"]["A1"] = "Supplementary table 1"
    for name in ("t.csv.gz", "t.h5ad", "t.xlsx"):
        found = experiment_of(tmp_path / name, data_type="ct", time_key="hours")
        assert_same(found, expected)
        assert list(found.cells) == list(ct_table.index)


def test_workbook_of_several_sheets_needs_a_choice(ct_table, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        ct_table.to_excel(book, sheet_name="E14")
        ct_table[::2].to_excel(book, sheet_name="R1")
    with pytest.raises(InputError, match=r"sheets 'E14', 'R1'.*--sheet"):
        experiment_of(tmp_path / "t.xlsx", data_type="ct")
    assert len(experiment_of(tmp_path / "t.xlsx", data_type="ct", sheet="r1").cells) == 30


@pytest.mark.parametrize("root", [{"early_marker": "nanog"}, {"late_marker": "Tubb3"}, {"root_cell": "well3"}])
@pytest.mark.parametrize("genes_in_rows", [False, True])
def test_root_orders_a_table_with_no_times(ct_table, tmp_path, root, genes_in_rows):
    table = ct_table.drop(columns="hours").rename_axis(None)
    text = (table.T if genes_in_rows else table).to_csv()
    analysis = analysis_of(read_text(tmp_path, text, clusters=3, clustering_seeds=1, clustering_runs=10, **root))
    assert np.corrcoef(analysis.measures["raw"].pseudotime, ct_table["hours"])[0, 1] > 0.8
    assert analysis.structure.tree.roots == [0]


def test_given_clusters_keep_their_names_and_take_given_edges(ct_table, tmp_path):
    table = ct_table.assign(clusters=ct_table["hours"].map({0: "z: stem", 24: "m", 48: "a, late"}))
    table.loc["well0", "clusters"] = None
    summary = summarise(analysis_of(read_text(tmp_path, table.to_csv(), edge="z: stem:a, late", root="z: stem")))
    assert (summary["cells"], summary["root"], summary["time_key"]) == (59, "z: stem", None)
    assert ("z: stem", "a, late", "user") in [(e["from"], e["to"], e["source"]) for e in summary["edges"]]


@pytest.mark.parametrize("writing", [pd.DataFrame.to_csv, WRITINGS["R's write.table"], lambda table: table.T.to_csv()])
def test_labels_that_are_one_number_stay_two_clusters(ct_table, tmp_path, writing):
    table = ct_table.assign(clusters=ct_table["hours"].map({0: "1.1", 24: "1.10", 48: "2"}))
    assert list(read_text(tmp_path, writing(table)).clusters) == list(table["clusters"])


def test_one_cluster_has_uncertainty_and_no_lineage(ct_table, tmp_path):
    analysis = analysis_of(read_text(tmp_path, ct_table.drop(columns="hours").to_csv(), clusters=1))
    assert analysis.measures["raw"].values.sum() == pytest.approx(-analysis.structure.fit.total / np.log(2))
    assert summarise(analysis)["paths"] == []


def test_times_that_do_not_order_the_clusters_need_a_root(ct_table, tmp_path):
    text = ct_table.assign(clusters=ct_table["hours"], hours=[0, 0, 0, 1] * 15).to_csv()
    with pytest.raises(InputError, match="does not order the clusters"):
        analysis_of(read_text(tmp_path, text))
    assert summarise(analysis_of(read_text(tmp_path, text, time_key="hours", root="48")))["root"] == "48"


def with_entry(text):
    return lambda table: table.astype(object).assign(Sox2=[*table["Sox2"][:2], text, *table["Sox2"][3:]]).to_csv()


@pytest.mark.parametrize(
    ("write", "options", "message"),
    [
        (with_entry(""), {}, r"line 4, column 3 \('Sox2'\): a missing value.*999"),
        (with_entry("lost"), {}, r"line 4, column 3 \('Sox2'\): 'lost'"),
        (with_entry("inf"), {}, "line 4, column 3"),
        (lambda t: t.T.to_csv().replace(",40.0", ",#N/A", 1), {}, r"line 2 \('Nanog'\), column \d+: '#N/A'"),
        (lambda t: t.to_csv() + "Measured by the core facility\n", {}, "line 62.*remove a note"),
        (lambda t: t.rename(index={"well59": "Mean"}).to_csv(), {}, "'Mean'.*Remove"),
        (lambda t: t.to_csv(header=False), {}, "starts with numbers"),
        (lambda t: t.to_csv().replace("well5,", "well5,1,"), {}, "line 7.*no gene's name"),
        (lambda t: "", {}, "holds no table"),
        (lambda t: t[:10].to_csv(), {}, "10 cells"),
        (lambda t: (t * 100).astype(int).map("{:,}".format).to_csv(sep="\t"), {"data_type": "plate"}, "thousands"),
        (lambda t: t.round().astype(int).to_csv(sep=";").replace(";40", ";1.234"), {"data_type": "plate"}, "thousands"),
        (lambda t: t.assign(reads=np.arange(60) * 77).to_csv(), {}, "'reads' has the value 77.*--ignore"),
        (lambda t: t.drop(columns="hours").to_csv(), {}, "Nothing says where.*--time-key"),
        (pd.DataFrame.to_csv, {"time_key": "day"}, "no column 'day'.*hours"),
        (pd.DataFrame.to_csv, {"time_key": "Actb"}, "does not hold times"),
        (pd.DataFrame.to_csv, {"cluster_key": "Actb"}, "at most 12 clusters"),
        (pd.DataFrame.to_csv, {"clusters": 13}, "at most 12"),
        (pd.DataFrame.to_csv, {"clusters": 3, "cluster_key": "hours"}, "Give one of them"),
        (pd.DataFrame.to_csv, {"root": "1"}, "needs --cluster-key"),
        (pd.DataFrame.to_csv, {"root": "1", "cluster_key": "hours"}, "no cluster '1'.*'0', '24', '48'"),
        (pd.DataFrame.to_csv, {"early_marker": "Oct4"}, "no gene 'Oct4'"),
        (pd.DataFrame.to_csv, {"clusters": 3, "edge": "1:4"}, "'1:4' is not FROM:TO"),
        (pd.DataFrame.to_csv, {"clusters": 3, "edge": "1:2,2:3,3:1"}, "closes a loop"),
        (pd.DataFrame.to_csv, {"embedding": "X_umap"}, "no obsm"),
        (pd.DataFrame.to_csv, {"data_type": "plate"}, "'not detected' is in qPCR. Use ct"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(ct_table, tmp_path, write, options, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, write(ct_table), **options)


@pytest.mark.parametrize(
    ("name", "message"), [("t.xlsx", "workbook"), ("t.xls", "Save it as"), ("t.h5ad", "h5ad"), ("t.csv", "UTF-8")]
)
def test_unreadable_file_is_named(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0" * 100)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        experiment_of(tmp_path / name, data_type="ct")


def test_repeated_and_damaged_names_are_kept_with_a_warning(ct_table, tmp_path):
    (tmp_path / "t.csv").write_text(ct_table.rename(columns={"Sox2": "Nanog", "T": "2-Sep"}).to_csv())
    experiment = experiment_of(tmp_path / "t.csv", warnings := [], data_type="ct", ignore="Actb, Pax6")
    assert list(experiment.genes) == ["Nanog", "Nanog-1", "2-Sep", "Tubb3"]
    assert ["share a name" in warnings[0], "dates: '2-Sep'" in warnings[1]] == [True, True]


def read_values(course, values, tmp_path, **options):
    anndata.AnnData(values, course.obs.copy(), course.var).write_h5ad(tmp_path / "x.h5ad")
    return experiment_of(tmp_path / "x.h5ad", time_key="day", **options)


@pytest.mark.parametrize("base", [2, np.e, 10])
@pytest.mark.parametrize("scaled", [False, True])
def test_logged_droplet_counts_are_undone(course, tmp_path, base, scaled):
    counts = course.X.toarray().astype(float)
    values = counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)) if scaled else counts
    found = read_values(course, np.log1p(values) / np.log(base), tmp_path, data_type="droplet")
    assert_same(found, read_values(course, sparse.csc_matrix(counts), tmp_path, data_type="droplet"))


@pytest.mark.parametrize(
    ("change", "data_type", "message"),
    [
        (np.asarray, "ct", "are 0.*plate or droplet"),
        (np.asarray, "logged", "whole numbers"),
        (lambda x: x * 12.345, "logged", "not on a log scale"),
        (lambda x: x * 12.345 + 1, "ct", "that many cycles"),
        (np.log1p, "plate", "Use logged"),
        (lambda x: x - x.mean(axis=0), "droplet", "negative values.*before scaling"),
        (lambda x: np.where(x == x.max(), np.nan, x), "droplet", r"the cell 'c\d+' has no value for 'g\d+'"),
    ],
)
def test_values_that_contradict_the_data_type_are_refused(course, tmp_path, change, data_type, message):
    with pytest.raises(InputError, match=message):
        read_values(course, change(course.X.toarray()), tmp_path, data_type=data_type)


def test_type_check_can_be_skipped(course, tmp_path):
    assert len(read_values(course, course.X, tmp_path, data_type="logged", skip_type_check=True).cells) == 500


def test_droplets_take_the_counts_layer_and_a_named_embedding(course, course_file, tmp_path):
    data = course.copy()
    data.layers["counts"], data.X, data.obsm["X_umap"] = data.X, -data.X, np.arange(1000.0).reshape(500, 2)
    data.write_h5ad(tmp_path / "x.h5ad")
    found = experiment_of(tmp_path / "x.h5ad", data_type="droplet", time_key="day", embedding="umap")
    assert_same(found, experiment_of(course_file, data_type="droplet", time_key="day"))
    np.testing.assert_array_equal(found.embedding, data.obsm["X_umap"])
    with pytest.raises(InputError, match=r"no matrix 'raw' \(found: 'counts', 'X'\)"):
        experiment_of(tmp_path / "x.h5ad", data_type="droplet", layer="raw")


def test_packed_droplets_give_the_same_pseudo_counts(course_file, monkeypatch):
    options = {"data_type": "droplet", "clusters": 1}
    expected = experiment_of(course_file, **options)
    monkeypatch.setattr(source, "CELLS_FOR_PACKING", 0)
    found = experiment_of(course_file, **options)
    assert isinstance(found.expressed.table, PackedCounts)
    assert_same(found, expected)
