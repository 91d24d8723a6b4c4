from types import SimpleNamespace

import pandas as pd
import pytest
from fateflow.downstream.findings import Findings

from fateflow.downstream.run import _write_cells


@pytest.mark.parametrize(("key", "kept"), [("leiden_0.75", "leiden_0.75_input"), ("cell", "cell")])
def test_clusters_under_one_of_our_names_are_kept(tmp_path, key, kept):
    obs = pd.DataFrame({key: ["alpha", "beta"], "time": 0.0, "time_sd": 1.0}, ["c1", "c2"])
    findings = Findings(tmp_path, {}, cells={"leiden_0.75": pd.Categorical(["1", "0"])})
    _write_cells(SimpleNamespace(obs=obs, cluster_key=key), findings, SimpleNamespace(warn=print))
    table = pd.read_csv(tmp_path / "cells.csv", index_col=0, dtype=str)
    assert findings.elements["uns/fit/cluster_key"] == kept
    for cells in (table, findings.elements["obs"]):
        assert cells.loc["c1", [kept, "leiden_0.75"]].tolist() == ["alpha", "1"]
