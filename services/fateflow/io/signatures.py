"""`signatures.h5ad`: what each module of a fit expresses, over all expressed genes. docs/fit.md has the layout."""

from pathlib import Path

import anndata
import pandas as pd
from anndata.io import read_elem

from fateflow.core.signatures import Signatures
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5

SIGNATURES_FILE = "signatures.h5ad"


def save_signatures(signatures: Signatures, path: Path) -> None:
    anndata.AnnData(
        signatures.molecules,
        obs=signatures.modules,
        var=signatures.genes.reset_index(drop=True).rename(index=str),
        obsm={"cluster_shares": signatures.cluster_shares.to_numpy()},
        # Not as the columns of a table, whose names cannot hold a slash.
        uns={"clusters": signatures.cluster_shares.columns.to_numpy(object), "verdict": signatures.verdict},
    ).write_h5ad(path)


def load_signatures(path: Path, name: str) -> Signatures:
    with open_hdf5(path, "h5ad", name) as file:
        if "obsm/cluster_shares" not in file:
            raise InputError(f"{name} holds no module signatures. Give the folder as 'fateflow fit' wrote it.")
        molecules, modules, genes, shares, clusters, verdict = (
            read_elem(file[key]) for key in ("X", "obs", "var", "obsm/cluster_shares", "uns/clusters", "uns/verdict")
        )
    return Signatures(molecules, modules, genes.astype(str), pd.DataFrame(shares, modules.index, clusters), verdict)
