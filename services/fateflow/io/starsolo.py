"""Reading STARsolo's folders of counts. Barcodes with no count are dropped: a raw folder can list 7 million."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.core.matrices import as_raw_counts
from fateflow.errors import InputError
from fateflow.io.mtx import read_labels, read_mtx, require_file

VELOCYTO_LAYERS = ("spliced", "unspliced", "ambiguous")


def read_velocyto(folder: Path, names: Iterable[str] = VELOCYTO_LAYERS) -> AnnData:
    """Read `Velocyto/raw` or `Velocyto/filtered` as barcodes x gene ids, with these layers and no X."""
    obs, var, layers = _read_folder(folder, names)
    return AnnData(obs=obs, var=var, layers=layers)


def read_matrix(folder: Path) -> AnnData:
    """Read a folder with one `matrix.mtx` (Gene, GeneFull, or Cell Ranger's) as barcodes x gene ids, into X."""
    obs, var, matrices = _read_folder(folder, ["matrix"])
    return AnnData(matrices["matrix"], obs=obs, var=var)


def _read_folder(folder: Path, names: Iterable[str]) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, sparse.csr_matrix]]:
    paths = {name: require_file(folder, f"{name}.mtx") for name in names}
    features = read_labels(require_file(folder, "features.tsv", "genes.tsv"))
    barcodes = read_labels(require_file(folder, "barcodes.tsv"))[0].to_numpy()
    matrices = {
        name: as_raw_counts(read_mtx(path, (len(features), len(barcodes))).T, name, str(folder))
        for name, path in paths.items()
    }
    counted = np.flatnonzero(sum(matrix.getnnz(axis=1) for matrix in matrices.values()))
    obs = pd.DataFrame(index=barcodes[counted])
    symbols = features[1 if features.shape[1] > 1 else 0]
    var = pd.DataFrame({"gene_symbol": symbols.to_numpy()}, index=features[0].to_numpy())
    for kind, labels in (("barcode", obs.index), ("gene id", var.index)):
        if labels.has_duplicates:
            raise InputError(
                f"{folder} lists the {kind} '{labels[labels.duplicated()][0]}' twice. "
                "Give the folder as it was written, one for each sample."
            )
    return obs, var, {name: matrix[counted] for name, matrix in matrices.items()}
