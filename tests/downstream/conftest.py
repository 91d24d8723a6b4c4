import pandas as pd
import pytest
from fateflow.downstream.inputs.fitted import read_fitted
from fateflow.downstream.inputs.names import GeneNames

from fateflow.model.ensemble import Model
from fateflow.posterior.file import load_fit
from fateflow.rpc.job import Input


@pytest.fixture(scope="session")
def fitted(planted):
    return read_fitted(planted.folder / "fit/velocity.h5ad", "velocity.h5ad")


@pytest.fixture(scope="session")
def model(planted, fitted):
    return Model(load_fit(planted.folder / "fit").posterior, 100, 0, fitted.time_origin)


@pytest.fixture
def upload(tmp_path):
    """A file as a service sees it: under another path than its name."""

    def write(name, content):
        path = tmp_path / f"digest{len(list(tmp_path.iterdir()))}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Input(path, name, "")

    return write


@pytest.fixture
def names():
    symbols = ["Sox9", "Trp53", "Ins1", "Ins2", "Cat"]
    return GeneNames(pd.DataFrame({"gene_id": [f"ENSMUSG{i:011}.4" for i in range(5)]}, index=symbols))
