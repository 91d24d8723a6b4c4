import anndata
import pandas as pd
import pytest

from fateflow.core.fit_view import FitView
from fateflow.core.genes import GeneNames
from fateflow.model.ensemble import Ensemble
from fateflow.posterior.file import load_fit


@pytest.fixture(scope="session")
def fitted(planted):
    return FitView(anndata.read_h5ad(planted.folder / "fit/velocity.h5ad"))


@pytest.fixture(scope="session")
def model(planted, fitted):
    return Ensemble(load_fit(planted.folder / "fit").posterior, 100, 0, fitted.record["time_origin"])


@pytest.fixture
def saved(tmp_path):
    def write(name, content):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def var():
    symbols = ["Sox9", "Trp53", "Ins1", "Ins2", "Cat"]
    return pd.DataFrame({"gene_id": [f"ENSMUSG{i:011}.4" for i in range(5)]}, index=symbols)


@pytest.fixture
def names(var):
    return GeneNames(var)
