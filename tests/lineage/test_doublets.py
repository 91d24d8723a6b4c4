"""Doublets join nothing, and cells in transit are not taken for them."""

import anndata
import numpy as np
import pytest

from benchmarks import trees


def rough(shape, seed, cells=150):
    return trees.planted(trees.SHAPES[shape], seed, cells=cells, changing=0.5, dispersion=10)


def with_doublets(cells, share, seed):
    first, second = np.random.default_rng(seed).integers(cells.n_obs, size=(2, int(share * cells.n_obs)))
    layers = {name: cells.layers[name][first] + cells.layers[name][second] for name in ("spliced", "unspliced")}
    obs = cells.obs.iloc[first].set_axis([f"doublet{at}" for at in range(len(first))])
    sums = anndata.AnnData(layers["spliced"], obs=obs, var=cells.var, layers=layers)
    return anndata.concat([cells, sums])


@pytest.mark.parametrize(("share", "seed"), [(0.01, 0), (0.03, 1), (0.1, 2)])
def test_doublets_do_not_join_two_lineages(direction, share, seed):
    found = direction(with_doublets(rough("two lineages", seed), share, seed))
    assert found["stretches"]["group"].nunique() == 2
    assert (sorted(found["roots"]), sorted(found["ends"])) == (["ab", "ef"], ["cd", "gh"])


@pytest.mark.parametrize("share", [0, 0.05])
def test_a_few_cells_in_transit_still_join_two_states(found, share):
    cells = rough("line", 2, cells=400)
    time = cells.obs["true_time"].to_numpy()
    in_transit = (time > 0.3) & (time < 2.8)
    is_kept = ~in_transit | (np.arange(cells.n_obs) % 80 == 0)
    assert found(cells[~in_transit].copy()).uns["direction"]["stretches"]["group"].nunique() == 2
    result = found(with_doublets(cells[is_kept].copy(), share, 0))
    assert (result.uns["direction"]["roots"], result.uns["direction"]["ends"]) == (["ab"], ["cd"])
    assert result.obs["stretch"][cells.obs_names[is_kept & in_transit]].notna().mean() > 0.8


def test_the_pancreas_keeps_its_ring_among_doublets(found, pancreas):
    obs = found(with_doublets(pancreas, 0.05, 4)).obs.loc[pancreas.obs_names]
    cycling = obs["cycle_phase"].notna().groupby(obs["clusters"], observed=True).mean()
    assert cycling["Ductal"] > 0.8
    assert not cycling[["Pre-endocrine", "Alpha", "Beta", "Delta", "Epsilon"]].any()
