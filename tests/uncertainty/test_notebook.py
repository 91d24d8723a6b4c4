"""`ff.tl.uncertainty` and its plots. test_command.py holds their numbers against the command's."""

import inspect

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import fateflow as ff
from benchmarks.uncertainty_support import bump, planted_fit
from fateflow.errors import InputError
from fateflow.settings.uncertainty import UncertaintySettings

PLOTS = ["landscape", "tree", "profiles", "genes", "correlates", "network", "lag"]


@pytest.fixture(scope="module")
def reread(course, tmp_path_factory):
    """With a fit that lacks five genes and ten cells' labels, after a round through a file."""
    data, genes = planted_fit(course, bump(course.obs["true_time"].to_numpy(), 0.35)), course.var_names
    data.layers["velocity"][:, :5] = np.nan
    data.obs["stage"] = data.obs["stage"].replace("s2", "a/b $").mask(np.arange(500) < 10)
    links = pd.DataFrame({"protein1": genes[3:], "protein2": genes[:-3], "combined_score": 900})
    ff.tl.uncertainty(data, data_type="droplet", string_links=links, string_info=pd.DataFrame({"a": genes, "b": genes}))
    data.write_h5ad(path := tmp_path_factory.mktemp("notebook") / "cells.h5ad")
    return anndata.read_h5ad(path)


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    pyplot.close("all")


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_file_keeps_the_results_and_cells_left_out_have_none(reread, course):
    assert reread.obs["uncertainty"].isna().tolist() == [True] * 10 + [False] * 490
    assert list(reread.obs["uncertainty_cluster"][10:]) == list(reread.obs["stage"][10:])
    assert reread.obs["uncertainty_pseudotime"].corr(reread.obs["true_time"]) > 0.95
    found = reread.uns["uncertainty"]
    assert set(found["genes"]["gene"]) == set(course.var_names[5:])
    assert found["paths"][["clusters", "hill"]].to_numpy().tolist() == [["s0, s1, a/b $, s3, s4", True]]
    assert list(found["lags"]["verdict"]) == ["velocity_leads"]


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_gives_its_figure_or_draws_on_the_callers_axes(reread, name):
    plot = getattr(ff.pl, f"uncertainty_{name}")
    assert isinstance(plot(reread), Figure)
    ax = pyplot.figure().add_subplot(projection="3d" if name == "landscape" else None)
    assert plot(reread[::2], ax=ax) is ax
    assert ax.has_data()
    with pytest.raises(InputError, match=r"Run ff\.tl\.uncertainty"):
        plot(reread, key="other")


def test_a_profile_shows_the_stored_curve(reread):
    (line,) = ff.pl.uncertainty_profiles(reread, panel="controlled").lines
    curve = reread.uns["uncertainty"]["profiles"].query("measure == 'controlled'")
    np.testing.assert_array_equal(line.get_xydata(), curve[["pseudotime", "value"]])


def test_a_matrix_with_two_index_types_is_read(course, monkeypatch):
    monkeypatch.setattr("fateflow.landscape.data_types.SAMPLED_CELLS", 100)
    data = course.copy()
    data.X.indptr = data.X.indptr.astype(np.int64)
    ff.tl.uncertainty(data, data_type="droplet", cluster_key="stage", root="s0")
    assert data.obs["uncertainty"].notna().all()


def test_the_users_values_and_columns_stay(course):
    data = anndata.AnnData(course.X.log1p(), course.obs.assign(u=1, u_cluster="mine"), course.var)
    options = {"data_type": "droplet", "cluster_key": "stage", "time_key": "day", "key_added": "u"}
    with pytest.warns(UserWarning, match="'u_cluster' is now 'u_cluster_input'"):
        result = ff.tl.uncertainty(data, copy=True, **options)
    assert (list(data.uns), list(data.obsm)) == ([], [])
    assert ff.tl.uncertainty(result, **options) is None
    assert (course.X.log1p() != result.X).nnz == 0
    assert [name for name in result.obs if "input" in name] == ["u_input", "u_cluster_input"]
    with pytest.raises(InputError, match="needs a fit: `velocity`"):
        ff.pl.uncertainty_lag(result, key="u")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give capture times .`time_key`"),
        ({"velocity": "other"}, "no fit of fateflow under 'other'"),
        ({"root": "a", "root_cell": "b"}, "`root` and `root_cell` decide"),
        ({"string_links": "links.txt"}, "each as a DataFrame"),
        ({"key_added": "mine"}, "of its own"),
    ],
)
def test_a_refusal_names_keywords_and_writes_nothing(course, options, message):
    data = anndata.AnnData(course.X, course.obs.copy(), course.var, uns={"mine": 1})
    with pytest.raises(InputError, match=message):
        ff.tl.uncertainty(data, data_type="droplet", **options)
    assert (list(data.obs), list(data.uns)) == (list(course.obs), ["mine"])


def test_every_setting_but_those_of_files_is_a_keyword_with_its_default():
    keywords, fields = inspect.signature(ff.tl.uncertainty).parameters, UncertaintySettings.model_fields
    names = fields.keys() - {"sheet", "genes_in_rows", "data_type"}
    assert {name: keywords[name].default for name in names} == {name: fields[name].default for name in names}
