"""Input that could give a wrong result unnoticed, or that is damaged."""

import gzip
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

from benchmarks.uncertainty_support import analysis_of, experiment_of, planted_course, write_planted_fit
from fateflow.errors import InputError
from fateflow.io import tables
from fateflow.landscape.summary import summarise
from fateflow.uncertainty import uncertainty


@pytest.fixture
def read(tmp_path):
    """`fitted` moves at 100 times its cells' true time, so a velocity shows which cell it belongs to."""

    def read(data, fitted=None, warnings=None, direction=None, **options):
        data.copy().write_h5ad(tmp_path / "x.h5ad")
        if fitted is not None:
            speed = 100 * fitted.obs["true_time"].to_numpy()
            options["velocity"] = write_planted_fit(fitted, speed, tmp_path / "fit", **direction or {})
        return experiment_of(tmp_path / "x.h5ad", warnings, data_type="droplet", **options)

    return read


def numbered(data, **columns):
    obs = data.obs.assign(**columns).reset_index(drop=True).rename(index=str)
    return anndata.AnnData(data.X.copy(), obs, data.var)


@pytest.mark.parametrize("blank", ["", " ", "NA", "nan", None])
@pytest.mark.parametrize("holder", ["h5ad", "table", "fit"])
def test_a_blank_label_is_no_stage(course, read, tmp_path, blank, holder):
    data, warnings = course.copy(), []
    data.obs["stage"] = pd.Categorical(data.obs["stage"].mask(np.arange(500) % 5 == 0, blank))
    if holder == "table":
        data.to_df().assign(stage=data.obs["stage"]).to_csv(tmp_path / "t.csv")
        found = experiment_of(tmp_path / "t.csv", warnings, data_type="droplet", cluster_key="stage", root="s0")
    else:
        found = (
            read(course, data, warnings)
            if holder == "fit"
            else read(data, None, warnings, cluster_key="stage", root="s0")
        )
    assert (len(found.cells), list(found.clusters.categories)) == (400, ["s0", "s1", "s2", "s3", "s4"])
    assert warnings == ["100 cells have no 'stage', and are left out."]


def test_a_small_cell_stays_if_it_has_a_label(course, read):
    data = anndata.AnnData(course.X.toarray(), course.obs, course.var)
    data.X[:30, 2:], data.X[:30, 0] = 0, 1
    assert len(read(data, cluster_key="stage", root="s0").cells) == 500
    assert len(read(data, None, warnings := [], time_key="day").cells) == 470
    assert warnings[0].startswith("30 cells have too few")


def test_outliers_of_the_fit_are_on_no_path(course, read):
    fitted = course.copy()
    fitted.obs["stretch"] = pd.Categorical([None] * 7 + ["a"] * 493)
    assert list(read(course, fitted, warnings := []).cells) == list(course.obs_names[7:])
    assert warnings == ["7 cells lie on no lineage of the fit, and are left out."]


def test_separate_lineages_of_the_fit_stay_apart(course, read):
    direction = {"roots": ["s2", "s0", "s4"], "transitions": {"from": ["s0", "s2"], "to": ["s1", "s3"]}}
    analysis = analysis_of(read(course, course, direction=direction))
    summary = summarise(analysis)
    assert sorted(path["clusters"] for path in summary["paths"]) == [["s0", "s1"], ["s2", "s3"]]
    assert (sorted(summary["roots"]), len(summary["edges"])) == (["s0", "s2", "s4"], 2)
    assert np.isfinite(analysis.measures["raw"].values).all()


def test_a_named_column_is_the_users_and_not_the_fits(course, read):
    data = course.copy()
    data.obs["stage"] = np.where(data.obs["day"] < 2, "s1", "s0")
    found = read(data, course, cluster_key="stage")
    assert (list(found.clusters), found.fit_edges) == (list(data.obs["stage"]), [])


@pytest.mark.parametrize(
    "pair",
    [
        lambda data: (numbered(data), numbered(data)),
        lambda data: (numbered(data)[::-1], numbered(data)[20:]),
        lambda data: (numbered(data[::-1], barcode=data.obs_names[::-1]), data),
        lambda data: (numbered(data[::-1], Barcode=data.obs_names[::-1]), numbered(data, cell_id=data.obs_names)),
    ],
    ids=["the same numbers", "numbers that moved with their cells", "a column", "two columns"],
)
def test_each_cell_gets_its_own_velocity(course, read, pair):
    data, fitted = pair(course)
    found = read(data, fitted.copy())
    assert len(found.cells) == len(fitted)
    np.testing.assert_allclose(
        found.motion.velocity.mean(axis=1), 100 * data.obs["true_time"].iloc[found.rows], atol=0.3
    )


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("other", ["other cells", "another order", "one row less", "repeated names", "cell1, cell2"])
def test_running_numbers_join_no_cell_to_another(course, read, other):
    rows = {"one row less": np.delete(np.arange(500), 250)}.get(other, np.arange(500)[::-1])
    data, fitted = (
        numbered(planted_course(500, 45, seed=1) if other == "other cells" else course[rows]),
        numbered(course),
    )
    if other == "repeated names":
        data.obs_names = fitted.obs_names = ["AAAC", "AAAG"] * 250
    if other == "cell1, cell2":
        data.obs_names = fitted.obs_names = "cell" + fitted.obs_names
    with pytest.raises(InputError, match="running numbers or repeated names"):
        read(data, fitted)


def test_genes_meet_the_fit_and_the_options_by_id_or_symbol(course, read):
    data = course[:, ::-1].copy()
    data.var = pd.DataFrame({"gene_symbols": data.var_names}, [f"ENSG{at:011}" for at in range(45)])
    found = read(data, course, early_marker="G44", ignore="g0, ENSG00000000043")
    assert list(found.genes) == list(data.var_names[:43])
    with pytest.raises(InputError, match="has no gene 'g45'"):
        read(data, course, ignore="g45")


@pytest.mark.parametrize(
    "options",
    [{"sheet": "a"}, {"genes_in_rows": True}, {"clustering_runs": 3}, {"ignore_fit_edges": True}, {"time_key": "run"}],
)
def test_an_option_with_nothing_to_act_on_says_so(course, read, options):
    data = course.copy()
    data.obs["run"] = 1
    read(data, None, warnings := [], cluster_key="stage", root="s0", **options)
    assert [text.split(" has no effect")[0] for text in warnings] == ["--" + next(iter(options)).replace("_", "-")]


@pytest.mark.parametrize("name", ["layer", "sheet"])
def test_an_option_for_another_format_says_so(ct_table, tmp_path, name):
    ct_table.to_csv(tmp_path / "t.csv")
    experiment_of(tmp_path / "t.csv", warnings := [], data_type="ct", **{name: "a"})
    assert warnings[0].startswith(f"--{name} has no effect")


def test_an_embedding_may_be_a_table(course, read):
    data, points = course.copy(), np.arange(1000.0).reshape(500, 2)
    data.obsm["X_umap"] = pd.DataFrame({"id": data.obs_names, "a": points[:, 0], "b": points[:, 1]}, data.obs_names)
    np.testing.assert_array_equal(read(data, time_key="day", embedding="X_umap").embedding, points)


def test_mudata_is_read_and_a_zarr_store_is_named(course, read, tmp_path):
    with h5py.File(tmp_path / "x.h5mu", "w") as file:
        anndata.io.write_elem(file.create_group("mod"), "rna", course.copy())
    found = experiment_of(tmp_path / "x.h5mu", data_type="droplet", time_key="day")
    np.testing.assert_array_equal(found.selection.counts, read(course, time_key="day").selection.counts)
    (tmp_path / ".zgroup").write_text("{}")
    with pytest.raises(InputError, match="zarr store"):
        uncertainty(tmp_path, tmp_path / "out", data_type="droplet")


def declare_a_billion_rows(file, key):
    del file[key]
    file.create_dataset(key, (10**9, 45), np.float32, chunks=(64, 45))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("x.h5ad", lambda file: file["X/indices"].__setitem__(5, 2_000_000_000)),
        ("x.h5ad", lambda file: file["X/indptr"].__setitem__(5, 10**9)),
        ("x.h5ad", lambda file: declare_a_billion_rows(file, "X")),
        ("fit/velocity.h5ad", lambda file: declare_a_billion_rows(file, "layers/velocity")),
        ("fit/velocity.h5ad", lambda file: file["layers/velocity"].__setitem__(9, np.nan)),
        ("fit/velocity.h5ad", lambda file: file.pop("uns/direction/roots")),
        ("fit/velocity.h5ad", lambda file: file.pop("uns/fit")),
    ],
)
def test_a_damaged_h5ad_is_refused(course, read, tmp_path, name, damage):
    read(course, course)
    with h5py.File(tmp_path / name, "r+") as file:
        damage(file)
    with pytest.raises(InputError, match=name.removeprefix("fit/")):
        experiment_of(tmp_path / "x.h5ad", data_type="droplet", velocity=tmp_path / "fit/velocity.h5ad")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("t.csv.gz", lambda text: gzip.compress(text)[:-40], "is truncated"),
        ("t.csv", gzip.compress, "gzipped"),
        ("t.csv", lambda text: text + b"\0" * 4096, "line 62: a NUL"),
        ("t.csv", lambda text: text + b"1" * 300_000, "line 62: over"),
        ("t.csv", lambda text: text[:-12], "line 61.*missing value"),
        ("t.csv", lambda text: text + b"," * 190_000 + b"1\n", "most rows end far earlier"),
    ],
)
def test_a_damaged_table_is_refused(ct_table, tmp_path, monkeypatch, name, write, message):
    monkeypatch.setattr(tables, "LONGEST_LINE", 200_000)
    (tmp_path / name).write_bytes(write(ct_table.to_csv().encode()))
    with pytest.raises(InputError, match=message):
        experiment_of(tmp_path / name, data_type="ct")


@pytest.mark.parametrize(("old", "new"), [(b'<row r="61"', b'<row r="9000000000"'), (b"</sheetData>", b"")])
def test_a_damaged_workbook_is_refused(ct_table, tmp_path, old, new):
    ct_table.to_excel(tmp_path / "sound.xlsx")
    with zipfile.ZipFile(tmp_path / "sound.xlsx") as sound, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as damaged:
        for name in sound.namelist():
            damaged.writestr(name, sound.read(name).replace(old, new))
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        experiment_of(tmp_path / "t.xlsx", data_type="ct")
