"""Cells that lie on no lineage still reach the slide."""

import anndata
import numpy as np
import pytest
from scipy import sparse

import fateflow as ff
from benchmarks.trees import SHAPES, planted
from fateflow.model.stored import signatures_of


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_few_foreign_cells_get_a_signature_of_their_own():
    line, rng = planted(SHAPES["line"], genes=80, cells=60), np.random.default_rng(0)
    glia, level = line[:8].copy(), rng.gamma(0.3, 10, 80)
    glia.obs_names, glia.obs["clusters"] = [f"glia{cell}" for cell in range(8)], "glia"
    for layer, share in (("spliced", 1), ("unspliced", 0.4)):
        glia.layers[layer] = sparse.csr_matrix(rng.poisson(share * level, (8, 80)))
    found = signatures_of(ff.tl.velocity(anndata.concat([line, glia]), threads=1, progress=False, copy=True))
    assert list(found.modules.index[found.modules["cluster"] == "glia"]) == ["island_0"]
    assert np.corrcoef(found.molecules[-1], level)[0, 1] > 0.95
