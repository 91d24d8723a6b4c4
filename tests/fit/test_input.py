import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
from scipy import sparse

from benchmarks.fits import FEW_STEPS, fit_here
from fateflow.core.counts import LAYERS
from fateflow.core.dataset import without_empty
from fateflow.core.gene_choice import normalised_dispersion
from fateflow.core.progress import Quiet
from fateflow.errors import InputError
from fateflow.fit.read import open_dataset
from fateflow.lineage.problem import FitProblem
from fateflow.settings.fit import FitSettings
from fateflow.simulate.counts import simulate_counts


@pytest.fixture
def counts():
    return simulate_counts(120, 40, seed=0)


@pytest.fixture
def heard():
    return Quiet()


@pytest.fixture
def check(tmp_path, heard):
    def run(data, **options):
        data.write_h5ad(tmp_path / "in.h5ad")
        settings = FitSettings.checked(options)
        with open_dataset(tmp_path / "in.h5ad", "in.h5ad", settings.batch_key, heard) as opened:
            dataset = opened.loaded()
        return FitProblem.checked(without_empty(dataset, dataset.is_empty, heard), settings, heard)

    return run


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.layers.pop("unspliced"), "no 'unspliced' layer .found: spliced"),
        (lambda d: d.layers.update(spliced=d.X * 0.3), "does not hold raw counts"),
        (lambda d: d.layers.update(spliced=-d.X), "does not hold raw counts"),
        (lambda d: d.layers.update(spliced=np.full(d.shape, np.nan)), "does not hold raw counts"),
        (lambda d: d.layers.update(unspliced=d.X * 0), "'unspliced' holds no counts"),
        (lambda d: d.layers.update(unspliced=d.X), "are the same"),
        (lambda d: d.obs.insert(0, "clusters", d.obs.pop("clusters").index), "120 different values"),
        (lambda d: d.obs.insert(0, "sample", d.obs.pop("sample").shift()), "1 cells have no 'sample'"),
    ],
)
def test_wrong_content_is_refused(counts, check, change, message):
    change(counts)
    with pytest.raises(InputError, match=message):
        check(counts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"root": "Stage1"}, "no cluster 'Stage1'. Choose from: stage1, stage2"),
        ({"cluster_key": "type"}, "--cluster-key: in.h5ad has no column 'type' .found: true_time"),
        ({"batch_key": "lane"}, "--batch-key"),
        ({"time_key": "sample"}, "has one value"),
        ({"min_shared_counts": 10**6}, "too few genes to fit"),
        ({"modules": 1}, "--modules 1"),
        ({"use_rep": "X_harmony"}, "--use-rep: in.h5ad has no obsm"),
        ({"lineage": "stage1 -> Stage2"}, "--lineage: in.h5ad has no cluster 'Stage2'"),
        ({"lineage": "stage1, stage2"}, "has no arrow"),
        ({"lineage": "stage1 -> stage2 -> stage1"}, "runs in a ring"),
        ({"lineage": "stage1 -> stage2 -> stage3; stage1 -> stage3"}, "in two ways"),
        ({"lineage": "stage1 -> stage2", "root": "stage2"}, "puts after 'stage1'"),
        ({"lineage": "a -> b", "cluster_key": "none"}, "has none"),
        ({"prior": "speed=2"}, "no prior 'speed'"),
        ({"prior": "time_scale=-1"}, "a number above 0"),
    ],
)
def test_wrong_options_are_refused(counts, check, options, message):
    with pytest.raises(InputError, match=message):
        check(counts, **options)


def test_none_sets_the_usual_columns_aside(counts, check):
    counts.obs["sample"] = counts.obs["clusters"] = counts.obs_names
    problem = check(counts, batch_key="none", cluster_key="none")
    assert (problem.dataset.counts.batches, problem.hints.labels) == (1, None)


def test_too_few_cells_are_refused(counts, check):
    with pytest.raises(InputError, match="too few cells"):
        check(counts[:29].copy())


def test_dense_floats_and_columns_first_give_the_same_counts(counts, check):
    expected = check(counts).dataset.counts
    counts.layers.update(spliced=counts.X.toarray().astype(np.float32), unspliced=counts.layers["unspliced"].tocsc())
    actual = check(counts).dataset.counts
    assert not (actual.spliced[:] != expected.spliced[:]).nnz + (actual.unspliced[:] != expected.unspliced[:]).nnz


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (["E9.5", "E10.5", "E12"], [0, 1, 2]),
        (["day 10", "Day2", "day 3"], [1, 2, 0]),
        (["1,5 h", "12 h", "0,5 h"], [2, 0, 1]),
        (["D-1", "D-10", "D-2"], [0, 2, 1]),
        (["-1", "-10", "2"], [1, 0, 2]),
        (pd.Categorical(["mid", "late", "early"], ["early", "mid", "late"], ordered=True), [2, 0, 1]),
    ],
)
def test_capture_times_are_read_as_people_write_them(counts, check, labels, order):
    counts.obs["age"] = pd.Series(labels).repeat(40).array
    assert np.argsort(check(counts, time_key="age").hints.capture_time[::40]).tolist() == order


@pytest.mark.parametrize("labels", [["E18", "P5"], ["12h", "2d"], ["early", "late"]])
def test_capture_times_with_no_plain_order_are_refused(counts, check, labels):
    counts.obs["age"] = np.repeat(labels, 60)
    with pytest.raises(InputError, match="no plain order"):
        check(counts, time_key="age")


def test_the_most_variable_genes_are_scanpys(check):
    data = simulate_counts(200, 300, seed=1)
    counts = check(data, min_shared_counts=0).dataset.counts
    totals = anndata.AnnData(counts.both_layers(slice(None)).astype(float))
    scanpy.pp.normalize_total(totals, target_sum=1e4)
    scanpy.pp.log1p(totals)
    expected = scanpy.pp.highly_variable_genes(totals, n_top_genes=50, inplace=False)
    np.testing.assert_allclose(
        normalised_dispersion(counts, np.ones(counts.genes, bool)), expected["dispersions_norm"], atol=1e-4
    )
    chosen = check(data, min_shared_counts=0, genes=50).gene_table.query("status != 'no counts'")
    fitted = (chosen["status"] == "fitted").to_numpy()
    assert fitted.sum() == 50
    assert expected["highly_variable"][fitted].all()  # scanpy also keeps every gene that ties with the last.


def test_a_named_gene_is_kept_and_every_other_has_a_reason(counts, check):
    table = check(counts, genes=10, min_shared_counts=100).gene_table
    assert set(table["status"]) == {"fitted", "too few shared counts", "not variable enough"}
    counts.var["keep"] = (table["status"] == "too few shared counts").to_numpy()
    assert check(counts, genes=10, min_shared_counts=100).dataset.counts.genes == 10 + counts.var["keep"].sum()


def test_measured_ambient_rna_is_matched_to_its_sample(check):
    data = simulate_counts(120, 40, seed=0, batches=2)
    for layer, level in (("unspliced", 1.0), ("spliced", 5.0)):
        data.varm[f"ambient_{layer}"] = pd.DataFrame({"sample2": level}, data.var_names)
    profile = check(data).dataset.counts.empty_droplet
    assert np.isnan(profile[0]).all()
    np.testing.assert_allclose(profile[1].mean(1), [1, 5], rtol=0.03)


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_untidy_but_valid_input_gives_finite_results(counts):
    for layer in ("spliced", "unspliced"):
        counts.layers[layer] = counts.layers[layer].toarray()[np.r_[0:80, [5] * 40]]
        counts.layers[layer][:3] = 0
    counts.obs["clusters"] = pd.Categorical(counts.obs["clusters"].cat.codes.where(np.arange(120) % 9 > 0))
    counts.obs["sample"] = ["alone/<1>"] + ["rest"] * 119
    counts.obs["lineage"] = counts.obs.pop("clusters")
    counts.layers["spliced"] = counts.layers["spliced"].astype(np.float16)
    counts.obsm["X_pca"] = counts.X[:, :5]
    counts.obs_names, counts.var_names = ["same"] * 120, ["twin"] * 40
    cells = fit_here(counts, max_steps=FEW_STEPS, root=0, cluster_key="lineage").cells
    assert cells.obs[cells.uns["fit"]["cluster_key"]].nunique() == 5
    assert cells.n_obs == 117
    assert all(np.isfinite(cells.layers[name]).all() for name in ("velocity", "velocity_sd", "Ms", "Mu"))
    assert np.isfinite(cells.obs[["time", "time_sd"]]).all(axis=None)


@pytest.mark.parametrize("blank", ["", " ", "NA", None])
def test_a_blank_label_is_no_cluster(counts, check, blank):
    counts.obs["clusters"] = pd.Categorical(counts.obs["clusters"].astype(object).mask(np.arange(120) % 5 == 0, blank))
    labels = check(counts).hints.labels
    assert (labels.isna().sum(), len(labels.categories)) == (24, 5)


@pytest.mark.parametrize("column", ["sample", "batch", "Sample_ID", "orig.ident"])
def test_the_usual_columns_of_samples_are_used(counts, check, column):
    del counts.obs["sample"]
    counts.obs[column] = np.tile(["a", "b"], 60)
    assert check(counts).dataset.batch_names == ["a", "b"]


def test_what_is_not_used_is_named(counts, check, heard):
    counts.obs["sample"], counts.obs["batch"] = np.tile(["a", "b"], 60), np.repeat(["x", "y"], 60)
    counts.obsm["X_pca_harmony"], counts.layers["spanning"] = np.eye(120, 5), counts.X
    check(counts)
    assert all(f"'{name}' was not used" in " ".join(heard.warnings) for name in ("batch", "X_pca_harmony", "spanning"))


def test_cells_with_no_counts_are_left_out_with_all_that_is_theirs(counts, check, heard):
    kept = np.arange(120) % 10 > 0
    counts.layers.update({name: sparse.csr_matrix(counts.layers[name].multiply(kept[:, None])) for name in LAYERS})
    counts.obs["sample"] = np.where(kept, "full", "empty")
    counts.obsm["X_table"] = pd.DataFrame({"x": np.arange(120.0)}, counts.obs_names)
    dataset = check(counts).whole
    assert dataset.obs.index.tolist() == counts.obs_names[kept].tolist()
    assert dataset.obsm["X_table"]["x"].tolist() == np.flatnonzero(kept).tolist()
    assert (dataset.counts.spliced[:] != counts.layers["spliced"][kept]).nnz == 0
    assert dataset.batch_names == ["full"]
    assert "12 cells have no counts" in heard.warnings[0]
