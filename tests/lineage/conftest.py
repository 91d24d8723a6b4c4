import warnings

import anndata
import pytest

import fateflow as ff
from benchmarks import cuts, trees


@pytest.fixture(scope="session")
def found():
    """A copy with the lineage in it."""

    def run(cells, **options):
        with warnings.catch_warnings(action="ignore"):  # The caveats, which the record holds too.
            return ff.tl.lineage(cells, threads=1, copy=True, **options)

    return run


@pytest.fixture(scope="session")
def direction(found):
    return lambda cells, **options: found(cells, **options).uns["direction"]


@pytest.fixture
def line():
    return trees.planted(["abcd"])


@pytest.fixture(scope="session")
def pancreas(data):
    return cuts.only(anndata.read_h5ad(data / "velocity/pancreas.h5ad"), cuts.TRUNK + cuts.FATES)
