"""The signatures that a fit extends to the genes that it did not fit."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from fateflow.fit import fit
from fateflow.io.signatures import load_signatures
from fateflow.model.signatures import POOLS_PER_MODULE, poisson_regression, pools_of_like_cells
from fateflow.simulate.counts import simulate_counts


@pytest.mark.parametrize("seed", range(3))
def test_the_regression_finds_the_optimum_that_scipy_finds(seed):
    rng = np.random.default_rng(seed)
    exposure, prior = rng.gamma(0.3, 100, (30, 3)), 5.0
    counts = rng.poisson(exposure @ rng.gamma(1, 1, (3, 1)))
    overall = counts.sum() / exposure.sum()

    def loss(logs):
        mean = exposure @ np.exp(logs)
        return mean.sum() - counts[:, 0] @ np.log(mean) + prior * (np.exp(logs) - overall * logs).sum()

    expected = np.exp(optimize.minimize(loss, np.zeros(3)).x)
    np.testing.assert_allclose(poisson_regression(counts, exposure, prior)[:, 0], expected, rtol=0.01)


def test_each_cell_is_in_one_of_a_bounded_number_of_pools():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([0.2] * 5, 5000)
    pool = pools_of_like_cells(shares, rng.random(5000))
    assert set(pool) == set(range(5 * POOLS_PER_MODULE))
    assert (pd.Series(shares.argmax(1)).groupby(pool).nunique() == 1).all()


@pytest.mark.filterwarnings("ignore:Variable names")
def test_a_gene_with_no_unspliced_counts_gets_the_signature_of_its_fitted_twin(tmp_path):
    cells = simulate_counts(300, 40, seed=0)
    both = cells[:, [*range(40), *range(40)]].copy()
    both.var_names = [f"Gene{n}" for n in range(80)]
    both.var["gene_ids"] = [f"ID{n}" for n in range(80)]
    both.layers["unspliced"] = both.layers["unspliced"].multiply(np.arange(80) < 40).tocsr()
    both.layers["spliced"] = both.layers["spliced"].multiply(np.arange(80) < 79).tocsr()
    both.write_h5ad(tmp_path / "counts.h5ad")
    fit(tmp_path / "counts.h5ad", tmp_path / "fit", threads=1, max_steps=300)

    found, fitted = (
        load_signatures(tmp_path / "fit/signatures.h5ad", ""),
        anndata.read_h5ad(tmp_path / "fit/velocity.h5ad"),
    )
    assert found.genes.iloc[-1].tolist() == ["ID78", "Gene78"]
    fitted = fitted[:, fitted.var_names != "Gene39"]  # Its twin has no counts.
    used = ~found.modules["spare"].to_numpy()
    twins = [f"Gene{int(name.removeprefix('Gene')) + 40}" for name in fitted.var_names]
    extended = pd.DataFrame(found.molecules[used], columns=found.genes["gene_symbol"])[twins].to_numpy()
    expected = fitted.varm["signature"].T[used] * fitted.var["detection_spliced"].to_numpy()
    assert np.corrcoef(extended.ravel(), expected.ravel())[0, 1] > 0.9
    assert extended.sum() == pytest.approx(expected.sum(), rel=0.2)
    assert found.modules["time"][used].is_monotonic_increasing
