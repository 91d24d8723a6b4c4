"""Reading the folders of Matrix Market files that STARsolo, dnbc4tools, alevin-fry and kb-python write."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.errors import InputError
from fateflow.io.mtx import find_file, read_labels, read_mtx, require_file
from fateflow.io.starsolo import read_velocyto
from fateflow.qc.layers import round_counts


def read_starsolo(folder: Path, seed: int) -> AnnData:
    """dnbc4tools has the same layout, with `spanning` in place of `ambiguous`."""
    others = [name for name in ("ambiguous", "spanning") if find_file(folder, f"{name}.mtx")]
    return read_velocyto(folder, ["spliced", "unspliced", *others])


def read_alevin_fry(folder: Path, seed: int) -> AnnData:
    """USA mode: the columns are every gene's spliced counts, then the unspliced (`-U`), then the ambiguous (`-A`)."""
    barcodes, columns = _names(folder, "quants_mat_rows.txt"), _names(folder, "quants_mat_cols.txt")
    ids = columns[: len(columns) // 3]
    if list(columns) != [*ids, *(ids + "-U"), *(ids + "-A")]:
        raise InputError(
            f"{folder} was not counted in USA mode: quants_mat_cols.txt does not list the genes again with -U and -A. "
            "Run alevin-fry with a spliced and intronic index, and a three-column transcript-to-gene map."
        )
    matrix = read_mtx(require_file(folder, "quants_mat.mtx"), (len(barcodes), len(columns))).tocsc()
    layers = {
        layer: matrix[:, i * len(ids) : (i + 1) * len(ids)]
        for i, layer in enumerate(("spliced", "unspliced", "ambiguous"))
    }
    symbols = ids
    if path := find_file(folder.resolve().parent, "gene_id_to_name.tsv"):  # simpleaf writes it.
        table = read_labels(path)
        symbols = ids.map(dict(zip(table[0], table.iloc[:, -1], strict=True)))
    return _assemble(folder, barcodes, ids, symbols, layers, seed)


def read_kb_nac(folder: Path, seed: int) -> AnnData:
    barcodes = _names(folder, "cells_x_genes.barcodes.txt")
    ids, symbols = _kb_genes(folder, "cells_x_genes")
    layers = {
        layer: read_mtx(require_file(folder, f"cells_x_genes.{layer}.mtx"), (len(barcodes), len(ids)))
        for layer in ("mature", "nascent", "ambiguous")
    }
    return _assemble(folder, barcodes, ids, symbols, layers, seed)


def read_kb_lamanno(folder: Path, seed: int) -> AnnData:
    """Each layer lists only the barcodes that have a count in it."""
    ids, symbols = _kb_genes(folder, "spliced")
    if not ids.equals(_names(folder, "unspliced.genes.txt")):
        raise InputError(f"{folder}: spliced.genes.txt and unspliced.genes.txt differ. Give the files of one run.")
    listed = {layer: _names(folder, f"{layer}.barcodes.txt") for layer in ("spliced", "unspliced")}
    barcodes = listed["spliced"].append(listed["unspliced"]).unique()
    layers = {}
    for layer, own in listed.items():
        matrix = read_mtx(require_file(folder, f"{layer}.mtx"), (len(own), len(ids)))
        rows = barcodes.get_indexer(own)[matrix.row]
        layers[layer] = sparse.coo_matrix((matrix.data, (rows, matrix.col)), shape=(len(barcodes), len(ids)))
    return _assemble(folder, barcodes, ids, symbols, layers, seed)


def _names(folder: Path, file: str) -> pd.Index:
    return pd.Index(read_labels(require_file(folder, file))[0].to_numpy())


def _kb_genes(folder: Path, prefix: str) -> tuple[pd.Index, pd.Index]:
    ids = _names(folder, f"{prefix}.genes.txt")
    symbols = _names(folder, f"{prefix}.genes.names.txt") if find_file(folder, f"{prefix}.genes.names.txt") else ids
    if len(symbols) != len(ids):
        raise InputError(f"{folder} lists {len(ids):,} gene ids but {len(symbols):,} names. Give the files of one run.")
    return ids, symbols


def _assemble(
    folder: Path,
    barcodes: pd.Index,
    ids: pd.Index,
    symbols: pd.Index,
    layers: Mapping[str, sparse.spmatrix],
    seed: int,
) -> AnnData:
    return AnnData(
        obs=pd.DataFrame(index=barcodes),
        var=pd.DataFrame({"gene_symbol": np.asarray(symbols)}, index=ids),
        layers={layer: round_counts(matrix, layer, str(folder), seed) for layer, matrix in layers.items()},
    )
