"""A fit saved in each released format must open, and mean what it meant. Never rewrite the files in `stored/`.

Each folder is `fateflow fit` of `fateflow simulate --cells 60 --genes 20 --samples 2`, less its CSV tables.
"""

from pathlib import Path

import anndata
import numpy as np
import pytest

from fateflow.core.fit_view import FitView
from fateflow.io.signatures import load_signatures
from fateflow.model.summaries import Summaries
from fateflow.posterior.file import FORMAT_VERSION, load_fit, save_fit
from fateflow.report import report


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request):
    return Path(__file__).parent / "stored" / f"format_{request.param}"


def test_the_posterior_gives_the_results_that_were_saved_with_it(stored):
    """With fresh draws, so to within their noise."""
    then, now = anndata.read_h5ad(stored / "velocity.h5ad"), Summaries(load_fit(stored).posterior, seed=1)
    usual = then.obs["time_sd"].median()
    assert (np.abs(now.cells["time"].to_numpy() - then.obs["time"]) < then.obs["time_sd"].clip(lower=usual)).all()
    for rate in ("splicing_rate", "degradation_rate"):
        assert (np.abs(now.genes[rate].to_numpy() - then.var[rate]) < then.var[f"{rate}_sd"]).all()
    velocity = np.hstack([tile.layers["velocity"] for tile in now.layers(threads=1)])
    assert (np.abs(velocity - then.layers["velocity"]) < then.layers["velocity_sd"]).all()


def test_a_seed_still_gives_the_draws_that_it_gave(stored, tmp_path):
    """Also once the fit has been saved again, which keeps its format."""
    save_fit(load_fit(stored), tmp_path / "again.h5")
    then = anndata.read_h5ad(stored / "velocity.h5ad")
    for path in (stored, tmp_path / "again.h5"):
        draws = list(load_fit(path).posterior.draws(seed=0))
        time = np.mean([draw.time for draw in draws], axis=0) - then.uns["fit"]["time_origin"]
        np.testing.assert_allclose(time.clip(0), then.obs["time"], atol=1e-3)
        degradation = np.mean([draw.kinetics.degradation for draw in draws], axis=0)
        np.testing.assert_allclose(degradation, then.var["degradation_rate"], rtol=1e-4)


def test_the_later_steps_read_the_folder(stored, tmp_path):
    assert FitView(anndata.read_h5ad(stored / "velocity.h5ad")).neighbours[0].shape[0] == 60
    names = load_signatures(stored / "signatures.h5ad", "fit").modules.index
    assert names.str.startswith("module_").sum() == load_fit(stored).posterior.tree.modules
    assert "60 cells" in report(stored, out=tmp_path).read_text()
