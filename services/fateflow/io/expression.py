"""Expression for the uncertainty analysis, from a table or from an AnnData's file."""

from collections.abc import Callable
from pathlib import Path

import h5py

from fateflow.io.containers import ANNDATA_SUFFIXES
from fateflow.io.expression_table import read_table
from fateflow.io.h5ad import open_anndata
from fateflow.landscape.source import Source, source_of
from fateflow.settings.uncertainty import UncertaintySettings


def read_expression(path: Path, name: str, settings: UncertaintySettings, warn: Callable[[str], None]) -> Source:
    if not (name.lower().endswith(ANNDATA_SUFFIXES) or h5py.is_hdf5(path)):
        settings.warn_of_idle(("layer",), f"{name} is a table", warn)
        return read_table(path, name, settings, warn)
    settings.warn_of_idle(("sheet", "genes_in_rows"), f"{name} is no table", warn)
    with open_anndata(path, name) as data:
        return source_of(data, name, settings, borrowed=False)
