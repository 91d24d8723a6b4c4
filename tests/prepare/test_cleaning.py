import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

from count_files import planted_counts, write_h5ad
from fateflow.errors import InputError
from fateflow.qc.doublets import DOUBLET_SCORE, doublet_scores
from fateflow.qc.markers import logged_sums


def scale_cells(counts, rows, factor, genes=slice(None)):
    rng = np.random.default_rng(0)
    for name, layer in counts.layers.items():
        dense = layer.toarray()
        dense[rows, genes] = rng.poisson(dense[rows, genes] * factor)
        counts.layers[name] = sparse.csr_matrix(dense)


def test_poor_cells_go_with_a_reason_and_deep_cells_stay(run, tmp_path):
    counts = planted_counts(cells=150, depth=4)
    counts.var["gene_symbol"] = [*counts.var["gene_symbol"][:-1], "mt-Co1"]
    scale_cells(counts, 0, 0)
    scale_cells(counts, 1, 0.03)
    scale_cells(counts, 2, 0, slice(3, None))
    scale_cells(counts, 2, 10)
    scale_cells(counts, 3, 100, -1)
    scale_cells(counts, slice(4, 10), 8)
    scale_cells(counts, slice(1, None), 0, 57)
    shallow = planted_counts(seed=1, depth=0.15)
    shallow.var = counts.var
    scale_cells(shallow, slice(None), 0, 57)
    paths = [write_h5ad(counts, tmp_path / "deep.h5ad"), write_h5ad(shallow, tmp_path / "shallow.h5ad")]

    result = run(paths)
    reasons = dict(zip(counts.obs_names, ["no_counts", "few_counts", "few_genes", "high_mito_share"], strict=False))
    assert result.dropped_cells.set_index("barcode")["reason"].to_dict() == reasons
    assert result.cells.n_obs == 236
    assert result.dropped_genes[["gene_symbol", "reason"]].to_numpy().tolist() == [["Gene57", "no_counts"]]

    fixed = run(paths, min_counts=300, min_genes=0, max_mito_share=1, keep_doublets=True)
    assert fixed.cells.n_obs == 148
    assert "No cell is left of 'shallow'" in fixed.warnings


def test_a_small_cell_type_of_the_user_is_judged_by_its_own_kind(run, tmp_path):
    counts = planted_counts(cells=150, depth=4)
    scale_cells(counts, slice(0, 45, 3), 0.04)
    counts.obs["label"] = np.where((np.arange(150) < 45) & (np.arange(150) % 3 == 0), "small", "large")
    path = write_h5ad(counts, tmp_path / "s.h5ad")
    assert run(path).cells.n_obs == 135
    assert run(path, cluster_key="label").cells.n_obs == 150


def trajectory(rng, cells):
    """Genes that rise and fall along one line of time, with a wide spread of depth."""
    time = rng.uniform(size=(cells, 1))
    mean = 0.3 + 8 * np.exp(-(((time - rng.uniform(size=200)) / 0.15) ** 2))
    return time.ravel(), rng.poisson(mean * rng.lognormal(0, 0.35, (cells, 1)) * rng.gamma(10, 0.1, mean.shape))


@pytest.mark.parametrize("seed", range(3))
def test_doublets_go_and_a_continuous_trajectory_stays(seed):
    rng = np.random.default_rng(seed)
    _, singles = trajectory(rng, 600)
    assert (doublet_scores(sparse.csr_matrix(singles), seed, 1) > DOUBLET_SCORE).sum() <= 3

    time, counts = trajectory(rng, 900)
    first, second = np.arange(600, 900).reshape(2, -1)
    unlike = np.flatnonzero(np.abs(time[first] - time[second]) > 0.3)[:36]
    mixed = np.vstack([counts[:600], counts[first[unlike]] + counts[second[unlike]]])
    called = doublet_scores(sparse.csr_matrix(mixed), seed, 1) > DOUBLET_SCORE
    assert called[600:].mean() > 0.7
    assert called[:600].sum() <= 3


def test_doublets_are_recorded_or_kept_on_request(run, tmp_path):
    counts = planted_counts(cells=210)
    for name, layer in counts.layers.items():
        counts.layers[name] = sparse.vstack([layer[:9] + layer[201:][np.roll(np.arange(9), 1)], layer[9:]])
    path = write_h5ad(counts[:201].copy(), tmp_path / "s.h5ad")
    dropped = run(path).dropped_cells
    assert set(dropped["reason"]) == {"doublet"}
    assert set(dropped["barcode"]) <= set(counts.obs_names[:9])
    assert len(dropped) >= 7
    assert run(path, keep_doublets=True).cells.n_obs == 201


def test_clusters_and_markers_find_the_planted_types_from_totals_alone(run, tmp_path):
    counts = planted_counts()
    result = run(write_h5ad(counts, tmp_path / "s.h5ad"))
    obs = result.cells.obs
    assert adjusted_rand_score(obs["truth"], obs["clusters"]) == 1
    assert result.cells.uns["cluster_source"] == "fateflow"
    for cluster, markers in result.markers.query("rank <= 10").groupby("cluster"):
        kind = np.flatnonzero(obs["clusters"] == cluster)[0] % 3
        assert set(markers["gene"]) == {f"Gene{i}" for i in range(kind, 60, 6)}

    counts.layers["spliced"], counts.layers["unspliced"] = counts.layers["unspliced"], counts.layers["spliced"]
    counts.obsm["X_pca"] = np.random.default_rng(0).normal(size=(90, 5))
    swapped = run(write_h5ad(counts, tmp_path / "s.h5ad")).cells
    assert swapped.obs["clusters"].equals(obs["clusters"])
    np.testing.assert_array_equal(swapped.obsm["X_umap"], result.cells.obsm["X_umap"])
    np.testing.assert_array_equal(swapped.obsm["X_pca"], counts.obsm["X_pca"])


def test_marker_scores_match_scanpy(run, tmp_path):
    import scanpy

    result = run(write_h5ad(planted_counts(), tmp_path / "s.h5ad"), cluster_key="truth")
    cells, counts = result.cells, result.cells.X.toarray()
    cells.X = np.log1p(counts * np.median(counts.sum(axis=1)) / counts.sum(axis=1, keepdims=True))
    scanpy.tl.rank_genes_groups(cells, "clusters", method="t-test")
    both = result.markers.merge(
        scanpy.get.rank_genes_groups_df(cells, None), left_on=["cluster", "gene"], right_on=["group", "names"]
    )
    assert len(both) == len(result.markers) >= 30
    np.testing.assert_allclose(both["score"], both["scores"], atol=1e-3)
    np.testing.assert_allclose(both["log2_fold_change"], both["logfoldchanges"], atol=1e-3)


def test_clusters_and_genes_can_be_chosen(run, tmp_path):
    counts = planted_counts()
    counts.obs["cell_type"] = counts.obs["truth"].replace({"middle": "middle, late"})
    path = write_h5ad(counts, tmp_path / "s.h5ad")
    result = run(path, keep_clusters=["middle, late", "stem"], keep_genes=["GENE1, Nope", counts.var_names[7] + ".2"])
    assert list(result.summary["clusters"]) == ["middle, late", "stem"]
    assert result.summary["cells_dropped"] == {"cluster_not_chosen": 30}
    assert list(result.cells.var_names[result.cells.var["keep"]]) == ["Gene1", "Gene7"]
    assert "absent, or have no counts in the cells kept: 'Nope'." in result.warnings
    with pytest.raises(InputError, match=r"no cluster 'Stem'. Choose from 'mature', 'middle, late', 'stem'"):
        run(path, keep_clusters="mature,Stem")
    with pytest.raises(InputError, match="no column 'kind'"):
        run(path, cluster_key="kind")
    with pytest.raises(InputError, match=r"too few cells to fit \(0, and 30 are needed\).*90 few_counts"):
        run(path, min_counts=10**6)


def test_numbered_clusters_of_separate_inputs_are_not_mixed(run, tmp_path):
    paths = []
    for i in range(2):
        counts = planted_counts(seed=i)
        counts.obs["clusters"] = (np.arange(90) + i) % 3
        paths.append(write_h5ad(counts, tmp_path / f"s{i}.h5ad"))
    result = run(paths)
    assert adjusted_rand_score(result.cells.obs["truth"], result.cells.obs["clusters"]) == 1
    assert "--cluster-key clusters" in result.warnings


def test_real_pancreas_keeps_its_cells_and_its_own_analysis(run, data):
    given = anndata.read_h5ad(data / "velocity/pancreas.h5ad")
    cells = run(data / "velocity/pancreas.h5ad").cells
    assert (cells.obs["clusters"].value_counts() / given.obs["clusters"].value_counts()).min() >= 0.97
    given = given[cells.obs_names]
    pd.testing.assert_series_equal(cells.obs["clusters"], given.obs["clusters"], check_names=False, check_index=False)
    for key in ("X_pca", "X_umap"):
        np.testing.assert_array_equal(cells.obsm[key], given.obsm[key])


def test_real_pancreas_is_embedded_as_well_as_by_umap_learn(run, data, tmp_path):
    given = anndata.read_h5ad(data / "velocity/pancreas.h5ad")[::2].copy()
    bare = anndata.AnnData(obs=given.obs[[]], var=given.var, layers=given.layers)
    cells = run(write_h5ad(bare, tmp_path / "bare.h5ad"), keep_doublets=True).cells
    given = given[cells.obs_names]
    assert pd.crosstab(cells.obs["clusters"], given.obs["clusters_coarse"]).max(axis=1).sum() > 0.8 * cells.n_obs
    ours, theirs = (trustworthiness(each.obsm["X_pca"], each.obsm["X_umap"]) for each in (cells, given))
    assert ours > theirs - 0.02


def test_independent_simulations_survive_the_defaults(run, data):
    paths = sorted(data.glob("velocity/sim_*.h5ad"))
    assert paths
    for path in paths:
        summary = run(path).summary
        assert summary["cells"] >= 0.995 * summary["samples"][path.stem]["barcodes"], path.name


def test_columns_of_the_user_with_our_names_are_kept(run, tmp_path):
    counts = planted_counts()
    own = {"sample": "donor", "doublet_score": 0.25, "total_counts": 7}
    counts.obs = counts.obs.assign(library="lane1", **own)
    obs = run(write_h5ad(counts, tmp_path / "s.h5ad"), sample_key="library").cells.obs
    assert obs[[f"{name}_input" for name in own]].drop_duplicates().to_numpy().tolist() == [list(own.values())]
    assert set(obs["sample"]) == {"lane1"}
    assert obs["total_counts"].min() > 7


def test_logged_sums_do_not_depend_on_the_chunks(monkeypatch):
    monkeypatch.setattr("fateflow.qc.markers.CELLS_PER_CHUNK", 7)
    counts, groups = np.random.default_rng(0).poisson(1, (30, 200)), np.arange(30, dtype=np.int8) % 3
    logged = np.log1p(50 * counts / counts.sum(1, keepdims=True))
    expected = [[part[groups == group].sum(0) for group in range(3)] for part in (counts > 0, logged, logged**2)]
    np.testing.assert_allclose(logged_sums(sparse.csr_matrix(counts), 50, groups), expected, rtol=1e-5)


def two_states(rng, early, between, late, spread, doublets=0):
    """Cells in transit are exact mixtures, as doublets are. `spread` is that of log depth."""
    first, last = rng.gamma(0.5, 10, (2, 300))
    progress = np.r_[np.zeros(early), rng.uniform(0.2, 0.8, between), np.ones(late)][:, None]
    cells = rng.lognormal(0, spread, progress.shape) * (first + progress * (last - first))
    return sparse.csr_matrix(rng.poisson(np.vstack([cells, rng.lognormal(0, spread, (doublets, 2)) @ [first, last]])))


@pytest.mark.parametrize("sizes", [(300, 40, 60), (180, 40, 180), (190, 20, 190)])
def test_unlabelled_cells_in_transit_stay_and_doublets_in_their_place_go(sizes):
    rng = np.random.default_rng(0)
    for spread in (0.35, 0.7):
        assert not (doublet_scores(two_states(rng, *sizes, spread), 0, 1) > DOUBLET_SCORE).any()
    called = doublet_scores(two_states(rng, sizes[0], 0, sizes[2], 0.35, doublets=30), 0, 1) > DOUBLET_SCORE
    assert called[-30:].mean() > 0.6
    assert called[:-30].sum() <= 1


def test_a_named_cluster_is_not_dropped_as_doublets_and_losses_are_named(run, tmp_path):
    counts = planted_counts(cells=210)
    for name in ("spliced", "unspliced"):
        layer = counts.layers[name]
        counts.layers[name] = sparse.vstack([layer[:9] + layer[201:][np.roll(np.arange(9), 1)], layer[9:]])
    counts.obs["own"] = ["large"] * 9 + list(counts.obs["truth"][9:])
    path = write_h5ad(counts[:201].copy(), tmp_path / "s.h5ad")
    spared = run(path, cluster_key="own")
    assert spared.cells.n_obs == 201
    assert "Most cells of 'large' look like doublets" in spared.warnings
    mixed = run(path, cluster_key="truth")
    lost = mixed.dropped_cells["cluster"].value_counts()
    assert mixed.summary["clusters"]["stem"]["cells_dropped"] == {"doublet": lost["stem"]}
    assert f"'stem' ({lost['stem']} of 67)" in mixed.warnings
