"""Telling what holds an AnnData. It is quick to import, so that a client can refuse a folder before any upload."""

from pathlib import Path

from fateflow.errors import InputError

ANNDATA_SUFFIXES = (".h5ad", ".h5mu")


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in (".zgroup", "zarr.json"))


def refuse_zarr(path: Path) -> None:
    if is_zarr(path):
        raise InputError(
            f"{path} is a zarr store, and this step takes one file. 'fateflow prepare' reads the store and writes an "
            "h5ad. So does anndata.read_zarr(STORE).write_h5ad(FILE)."
        )
