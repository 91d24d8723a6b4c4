"""The functions on an AnnData, as a whole: their examples, their signatures, and what they leave alone."""

import doctest
import inspect
import random
import subprocess
import sys
import warnings

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from scipy import sparse
from threadpoolctl import threadpool_info

import fateflow as ff
from benchmarks.fits import fit_here
from fateflow.errors import InputError
from fateflow.model.stored import fit_of
from fateflow.settings.fit import FitSettings
from fateflow.simulate.counts import simulate_counts

FUNCTIONS = [f"{space}.{name}" for space in ("pp", "tl", "pl") for name in getattr(ff, space).__all__]


def function(name):
    space, _, own = name.partition(".")
    return getattr(getattr(ff, space), own)


@pytest.fixture(scope="module")
def counts():
    cells = simulate_counts(200, 60, seed=1)
    cells.obsm["X_umap"] = np.column_stack([cells.obs["true_time"], np.random.default_rng(0).normal(size=200)])
    return cells


@pytest.fixture(scope="module")
def fitted(counts):
    return ff.tl.velocity(counts, threads=1, copy=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_an_example_that_runs(fitted, name):
    test = doctest.DocTestParser().get_doctest(
        function(name).__doc__, {"ff": ff, "adata": fitted.copy()}, name, None, 0
    )
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
    pyplot.close("all")
    assert (results.attempted > 0, results.failed) == (True, 0)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_typed_arguments_and_scanpys_habits(name):
    signature = inspect.signature(function(name))
    assert all(each.annotation is not each.empty for each in signature.parameters.values())
    if name.startswith("tl."):
        assert "copy" in signature.parameters


@pytest.mark.parametrize("name", ["tl.lineage", "tl.velocity"])
def test_the_defaults_are_those_of_the_command(name):
    defaults = {key: each.default for key, each in inspect.signature(function(name)).parameters.items()}
    shared = defaults.keys() & FitSettings.model_fields.keys() - {"prior"}
    assert {key: defaults[key] for key in shared} == {key: getattr(FitSettings(), key) for key in shared}


def test_the_function_and_the_job_give_the_same_numbers(counts, fitted):
    theirs = fit_here(counts).cells
    ours = fitted[:, theirs.var_names]
    pd.testing.assert_frame_equal(ours.obs, theirs.obs, check_categorical=False, check_index_type=False)
    for name in ("velocity", "velocity_sd", "Ms", "Mu"):
        np.testing.assert_array_equal(ours.layers[name], theirs.layers[name])
    np.testing.assert_array_equal(ours.var["splicing_rate"], theirs.var["splicing_rate"])


def test_the_posterior_survives_a_file_and_follows_a_subset(fitted, tmp_path):
    fitted.write_h5ad(tmp_path / "cells.h5ad")
    read = anndata.read_h5ad(tmp_path / "cells.h5ad")
    whole, part = (fit_of(cells).posterior.centre().time for cells in (fitted, read[::-3]))
    np.testing.assert_array_equal(part, whole.numpy()[::-3])


def test_a_fit_leaves_the_users_data_and_the_process_as_they_were(counts):
    def state():
        generators = torch.random.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002
        pools = [pool["num_threads"] for pool in threadpool_info()]
        return torch.get_num_threads(), pools, generators, dict(matplotlib.rcParams.copy()), list(warnings.filters)

    cells = counts.copy()
    cells.X = np.log1p(cells.X.toarray())
    cells.obs["time"], cells.obsp["distances"] = "mine", sparse.identity(200, format="csr")
    given = cells.copy()
    with warnings.catch_warnings(record=True, action="always") as heard:
        before = state()
        ff.tl.velocity(cells, genes=40, threads=2)
        assert state() == before
    assert any("'time' is now 'time_input'" in str(warning.message) for warning in heard)
    np.testing.assert_array_equal(cells.X, given.X)
    assert (cells.obsp["distances"] != given.obsp["distances"]).nnz == 0
    assert (cells.n_vars, set(cells.obs["time_input"])) == (60, {"mine"})
    np.testing.assert_array_equal(np.isnan(cells.layers["velocity"]).all(0), cells.var["splicing_rate"].isna())
    assert not cells.var["velocity_genes"][cells.var["splicing_rate"].isna()].any()


def test_another_key_keeps_the_first_fit_and_subset_drops_the_unfitted_genes(fitted):
    cells = ff.tl.velocity(fitted, genes=30, key_added="few", copy=True, threads=1)
    np.testing.assert_array_equal(cells.layers["velocity"], fitted.layers["velocity"])
    assert (np.isfinite(cells.layers["few"]).all(0).sum(), "few_time" in cells.obs) == (30, True)
    assert ff.tl.velocity(fitted, genes=30, subset=True, copy=True, threads=1).n_vars == 30


def test_messages_name_keywords_and_not_flags(counts):
    with pytest.raises(InputError, match="`root`: the AnnData has no cluster 'x'"):
        ff.tl.velocity(counts, root="x", copy=True)
    for prior in ({"speed": 2}, "speed=2"):
        with pytest.raises(InputError, match=r"`prior`.*no prior 'speed'"):
            ff.tl.velocity(counts, prior=prior, copy=True)
    with pytest.raises(InputError, match="Read the file first"):
        ff.tl.velocity("counts.h5ad")


def test_importing_the_package_loads_no_numerics():
    code = "import sys, fateflow; fateflow.tl; print({'numpy', 'torch', 'anndata'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
