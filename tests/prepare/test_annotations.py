import anndata
import numpy as np
import pandas as pd
import pytest

from count_files import planted_counts, write_h5ad, write_loom
from fateflow.errors import InputError


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Two looms that share 20 of their 60 barcodes, and every cell's truth."""
    folder = tmp_path_factory.mktemp("looms")
    first, second = planted_counts(60, seed=1), planted_counts(60, seed=2)
    second.obs_names = [*first.obs_names[1:21], *second.obs_names[20:]]  # Shifted, so that the twins differ in type.
    paths = [write_loom(first, folder / "s1.loom", "s1"), write_loom(second, folder / "s2.loom", "s2")]
    truth = pd.concat([first.obs.assign(name="s1", number=1), second.obs.assign(name="s2", number=2)])
    return paths, truth.rename_axis("barcode").reset_index().sample(frac=1, random_state=0)


def named(truth, pattern):
    return [pattern.format(**row) for row in truth.to_dict("records")]


def write_csv(tmp_path, names, **columns):
    pd.DataFrame({key: list(values) for key, values in columns.items()}, index=names).to_csv(tmp_path / "cells.csv")
    return tmp_path / "cells.csv"


@pytest.mark.parametrize(
    ("pattern", "sample_column"),
    [
        ("{name}_{barcode}-1", None),
        ("{barcode}-{number}", None),
        ("{barcode}-1_{number}", None),
        ("other{number}.{barcode}.1", None),
        ("{name}:{barcode}x", None),
        ("{barcode}-1", "orig.ident"),
        ("{barcode}", "sample"),
    ],
)
def test_cells_are_joined_by_sample_and_barcode(run, tmp_path, samples, pattern, sample_column):
    paths, truth = samples
    extra = pd.DataFrame({"barcode": ["ACGT" * 4], "truth": "stem", "name": "s1", "number": 1})
    rows = pd.concat([truth[7:], extra])
    columns = {sample_column: rows["name"].str.upper()} if sample_column else {}
    result = run(paths, annotations=write_csv(tmp_path, named(rows, pattern), cell_type=rows["truth"], **columns))
    assert result.cells.obs["clusters"].to_dict() == dict(
        zip(named(truth[7:], "{name}_{barcode}"), truth["truth"][7:], strict=True)
    )
    tally = {"matched": 113, "cells_without_annotation": 7, "annotations_without_counts": 1}
    assert result.summary["annotations"] == tally
    assert set(result.dropped_cells["reason"]) == {"not_in_annotations"}
    assert result.cells.uns["cluster_source"] == "user"


def test_an_annotated_h5ad_brings_its_embeddings(run, tmp_path, samples):
    paths, truth = samples
    obs = pd.DataFrame({"leiden": pd.Categorical(truth["truth"], ["stem", "middle", "mature"])})
    obs = obs.set_axis(named(truth, "{name}_{barcode}-1"))
    umap = np.random.default_rng(0).normal(size=(120, 2))
    path = write_h5ad(anndata.AnnData(obs=obs, obsm={"X_umap": umap}), tmp_path / "seen.h5ad")
    result = run(paths[1], annotations=path)
    np.testing.assert_array_equal(
        result.cells.obsm["X_umap"], umap[obs.index.get_indexer("s2_" + result.cells.obs_names + "-1")]
    )
    assert list(result.cells.obs["clusters"].cat.categories) == ["stem", "middle", "mature"]
    assert result.summary["annotations"]["annotations_without_counts"] == 60


def test_a_merged_h5ad_is_joined_by_its_own_names(run, tmp_path):
    counts = planted_counts()
    counts.obs_names = [f"{barcode}-{suffix}" for suffix in "12" for barcode in np.roll(counts.obs_names[:45], 1)]
    table = write_csv(tmp_path, counts.obs_names[::-1], row=range(89, -1, -1))
    assert list(run(write_h5ad(counts, tmp_path / "aggr.h5ad"), annotations=table).cells.obs["row"]) == list(range(90))


def test_bad_pairings_are_refused(run, tmp_path, samples):
    paths, truth = samples
    swapped = truth.assign(name=truth["name"].map({"s1": "s2", "s2": "s1"}))
    first = truth[truth["name"] == "s1"]
    cases = [
        (paths, truth["barcode"], "ambiguous: '[ACGT]+' fits cells of the samples 's1', 's2'"),
        (paths[0], [*first["barcode"], first["barcode"].iloc[0]], "ambiguous: the rows"),
        (paths, named(swapped, "{name}_{barcode}"), "swapped"),
        (paths, named(first, "{name}_{barcode}"), "too few cells of 's2'"),
        (paths[0], [f"cell{i}" for i in range(60)], "named 'cell0', 'cell1'.*in the counts '[ACGT]{16}'"),
    ]
    for counts, names, message in cases:
        with pytest.raises(InputError, match=message):
            run(counts, annotations=write_csv(tmp_path, list(names), size=range(len(names))))


SAVED_AS = {
    "excel": lambda text: "\ufeff" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;;\r\n"),
    "other case": lambda text: text.replace("barcode,clusters,umap_1,umap_2", " Barcode,CLUSTERS ,UMAP_1,Umap 2"),
    "title": lambda text: "Cells of May,,,,\n\n" + text,
    "write.table": lambda text: text.removeprefix("barcode,").replace(",", "\t"),
    "write.csv": lambda text: '""' + text.removeprefix("barcode"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them(run, tmp_path, samples, form):
    paths, truth = samples
    rows = [
        f"{name},{i % 3 * 5},{i / 8},-{i}.5,{i / 4 if i else 'NA'}\n"
        for i, name in enumerate(named(truth, "{name}_{barcode}-1"))
    ]
    (tmp_path / "t.csv").write_bytes(SAVED_AS[form]("barcode,clusters,umap_1,umap_2,G2/M\n" + "".join(rows)).encode())
    cells = run(paths, annotations=tmp_path / "t.csv").cells[named(truth, "{name}_{barcode}")]
    row = np.arange(120)
    assert list(cells.obs["clusters"].cat.categories) == ["0", "5", "10"]
    np.testing.assert_array_equal(cells.obs["clusters"].cat.codes, row % 3)
    np.testing.assert_array_equal(cells.obsm["X_umap"], np.column_stack([row / 8, -row - 0.5]))
    np.testing.assert_array_equal(cells.obs["G2_M"], [np.nan, *row[1:] / 4])


def test_doubtful_numbers_stay_text_and_blank_labels_are_counted(run, tmp_path, samples):
    paths, truth = samples
    columns = {"reads": ["1,234"] * 120, "well": ["007"] * 120, "clusters": ["", *truth["truth"][1:]]}
    result = run(paths, annotations=write_csv(tmp_path, named(truth, "{name}_{barcode}"), **columns))
    assert result.cells.obs[["reads", "well"]].iloc[0].tolist() == ["1,234", "007"]
    assert "line 2: the mark in '1,234'" in result.warnings
    assert result.summary["cells_without_cluster"] == 1
    german = write_csv(tmp_path, named(truth, "{name}_{barcode}"), reads=["1.234"] * 120, share=["0,5"] * 120)
    assert run(paths, annotations=german).cells.obs[["reads", "share"]].iloc[0].tolist() == ["1.234", 0.5]


def test_real_table_of_six_organoids(run, data, caplog):
    folder = data / "formats/alevin_fry_organoids"
    with caplog.at_level("INFO", "fateflow"), pytest.raises(InputError, match="too thin"):
        run([folder / "organoid1", folder / "organoid16"], annotations=folder / "cell_types.txt")
    assert f"{378 + 973} cells matched; 0 cells have no annotation; {3493 - 378 - 973} rows" in caplog.text
