import anndata
import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from fateflow.core.expression import Projection, at_depth, gene_moments, log_normalise, seurat_scores
from fateflow.core.matrices import csr_chunks

RNG = np.random.default_rng(0)
COUNTS = sparse.csr_matrix(RNG.poisson(RNG.gamma(1, 1, (80, 3)) @ RNG.gamma(1, 1, (3, 300))))


def test_scaling_moments_and_scores_match_scanpy():
    import scanpy

    cells = anndata.AnnData(COUNTS.astype(float))
    scanpy.pp.normalize_total(cells, target_sum=500)
    scanpy.pp.log1p(cells)
    np.testing.assert_allclose(log_normalise(COUNTS, 500).toarray(), cells.X.toarray(), rtol=1e-5)
    scanpy.pp.highly_variable_genes(cells)
    moments = gene_moments(at_depth(chunk, 500, dtype=float) for chunk in csr_chunks(COUNTS, 7))
    np.testing.assert_allclose(seurat_scores(*moments), cells.var["dispersions_norm"], atol=1e-4)


@pytest.mark.parametrize("form", [sparse.csr_matrix, np.asarray])
def test_new_cells_are_projected_as_by_scikit_learn(form):
    values = np.log1p(COUNTS.toarray())
    expected = PCA(3, svd_solver="full").fit(values[:60]).transform(values[60:])
    np.testing.assert_allclose(Projection.fit(form(values[:60]), 3).project(form(values[60:])), expected, atol=1e-6)


def test_standardised_axes_match_scikit_learn():
    values = COUNTS.toarray()[:, :20].astype(float)
    projection = Projection.of_standardised(lambda: np.array_split(values, 3), 2)
    expected = PCA(2).fit_transform(scale(values)) * np.sqrt(79 / 80)  # It takes the biased deviation.
    np.testing.assert_allclose(projection.project(values), expected, atol=1e-8)
