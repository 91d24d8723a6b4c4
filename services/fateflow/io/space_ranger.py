"""A slide as Space Ranger wrote it, in the layouts of its versions 1 to 3."""

import gzip
import io
import json
import zlib
from collections.abc import Mapping

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from fateflow.core.matrices import as_raw_counts
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.io.mtx import read_labels, read_mtx
from fateflow.io.tables import open_text, read_rows
from fateflow.rpc.job import Input
from fateflow.tissue.slide import Slide, TissueImage

POSITION_COLUMNS = ["barcode", "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]
RNA = "Gene Expression"  # CytAssist can also count antibodies, under the symbols of their genes.


def read_space_ranger(files: Mapping[str, Input]) -> Slide:
    source = files["counts"].name
    needed = {"positions"} if source.endswith(".h5") else {"positions", "features", "barcodes"}
    for kind in sorted(needed - files.keys()):
        raise InputError(f"{source} came without its {kind} file. Give the slide's whole folder.")
    matrix, barcodes, features = _read_h5(files["counts"]) if source.endswith(".h5") else _read_mtx(files)
    positions = _read_positions(files["positions"])
    if len(unplaced := barcodes.difference(positions.index)):
        raise InputError(
            f"{files['positions'].name} has no place for {len(unplaced):,} of the {len(barcodes):,} barcodes in "
            f"{source}, such as '{unplaced[0]}'. Give the files of one run."
        )
    positions = positions.loc[barcodes]
    inside, genes = positions["in_tissue"].to_numpy() == 1, (features["kind"] == RNA).to_numpy()
    counts = as_raw_counts(matrix.T, RNA, source)[inside][:, genes]
    points = positions[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy(float)[inside]
    return Slide(source, counts, barcodes[inside], features[genes], points, _read_image(files))


def _read_h5(source: Input) -> tuple[sparse.spmatrix, pd.Index, pd.DataFrame]:
    with open_hdf5(source.path, "a 10x matrix", source.name) as file:
        matrix = file["matrix"]
        counts = sparse.csc_matrix(tuple(matrix[key][()] for key in ("data", "indices", "indptr")), matrix["shape"][()])
        columns = {"gene_id": "id", "gene_symbol": "name", "kind": "feature_type"}
        features = pd.DataFrame({name: matrix["features"][key].asstr()[()] for name, key in columns.items()})
        return counts, pd.Index(matrix["barcodes"].asstr()[()]), features


def _read_mtx(files: Mapping[str, Input]) -> tuple[sparse.spmatrix, pd.Index, pd.DataFrame]:
    barcodes, listed = (read_labels(files[kind].path, files[kind].name) for kind in ("barcodes", "features"))
    features = pd.DataFrame({"gene_id": listed[0], "gene_symbol": listed.get(1, listed[0]), "kind": listed.get(2, RNA)})
    matrix = read_mtx(files["counts"].path, (len(features), len(barcodes)), files["counts"].name)
    return matrix, pd.Index(barcodes[0].to_numpy()), features


def _read_positions(source: Input) -> pd.DataFrame:
    """Version 1 writes no header, and Visium HD writes Parquet."""
    try:
        if source.name.endswith(".parquet"):
            table = pd.read_parquet(source.path, columns=POSITION_COLUMNS)
        else:
            rows = [cells for _, cells in read_rows(source.path, source.name) if cells[0] != "barcode"]
            table = pd.DataFrame(rows, columns=POSITION_COLUMNS)
        return table.set_index("barcode", verify_integrity=True).astype(float)
    except (ValueError, OSError) as error:
        raise InputError(
            f"{source.name} is not a table of {', '.join(POSITION_COLUMNS)} ({str(error)[:120]}). "
            "Give it as Space Ranger wrote it."
        ) from None


def _read_image(files: Mapping[str, Input]) -> TissueImage | None:
    if "image" not in files or "scales" not in files:
        return None
    image, scales = files["image"], files["scales"]
    kind = "hires" if "tissue_hires_image" in image.name.rpartition("/")[2] else "lowres"
    try:
        with open_text(scales.path, scales.name) as text:
            scale = float(json.load(text)[f"tissue_{kind}_scalef"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{scales.name} gives no tissue_{kind}_scalef. Give it as Space Ranger wrote it.") from None
    try:
        content = gzip.decompress(image.path.read_bytes()) if image.name.endswith(".gz") else image.path.read_bytes()
        # Left to guess, Pillow would run Ghostscript on a PostScript file.
        pixels = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "TIFF")).convert("RGB")
        return TissueImage(np.asarray(pixels), scale, kind)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{image.name} is truncated or not an image. Copy it again, or remove it.") from None
