"""`signatures.h5ad`: what each module of a fit expresses, over all expressed genes. docs/fit.md has the layout."""

from pathlib import Path

import anndata
import pandas as pd

from fateflow.core.signatures import Signatures
from fateflow.errors import InputError
from fateflow.io.h5ad import open_anndata
from fateflow.io.safe_hdf5 import write_h5ad

SIGNATURES_FILE = "signatures.h5ad"


def save_signatures(signatures: Signatures, path: Path) -> None:
    stored = anndata.AnnData(
        signatures.molecules,
        obs=signatures.modules,
        var=signatures.genes.reset_index(drop=True).rename(index=str),
        obsm={"cluster_shares": signatures.cluster_shares.to_numpy()},
        # Not as the columns of a table, whose names cannot hold a slash.
        uns={"clusters": signatures.cluster_shares.columns.to_numpy(object), "verdict": signatures.verdict},
    )
    write_h5ad(stored, path)


def load_signatures(path: Path, name: str) -> Signatures:
    with open_anndata(path, name) as file:
        if file.X is None or not all(key in file for key in ("obsm/cluster_shares", "uns/clusters", "uns/verdict")):
            raise InputError(f"{name} holds no module signatures. Give the folder as 'fateflow fit' wrote it.")
        molecules, modules, genes, shares = file.X[:], file.obs, file.var, file.obsm["cluster_shares"]
        clusters, verdict = file.uns["clusters"], file.uns["verdict"]
    return Signatures(molecules, modules, genes.astype(str), pd.DataFrame(shares, modules.index, clusters), verdict)
