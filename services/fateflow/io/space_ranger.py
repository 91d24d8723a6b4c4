"""A slide as Space Ranger wrote it, in the layouts of its versions 1 to 3."""

import json
import math
import warnings
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from fateflow.core.matrices import as_raw_counts
from fateflow.errors import InputError
from fateflow.io.elements import require_stored
from fateflow.io.hdf5 import open_hdf5, reading
from fateflow.io.mtx import read_labels, read_mtx
from fateflow.io.tables import NamedFile, open_bytes, open_text, text_rows
from fateflow.tissue.slide import Slide, TissueImage

POSITION_COLUMNS = ["barcode", "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]
RNA = "Gene Expression"  # CytAssist can also count antibodies, under the symbols of their genes.
MOST_PIXELS = 64_000_000  # Space Ranger's largest image has 6,000 a side.


def read_space_ranger(files: Mapping[str, NamedFile], warn: Callable[[str], None]) -> Slide:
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
    scales = _read_scales(files["scales"]) if "scales" in files else {}
    if "image" in files and "scales" not in files:
        warn(f"{files['image'].name} is not drawn, since it came without its scalefactors_json.json.")
    image = _read_image(files["image"], scales, files["scales"].name) if files.keys() >= {"image", "scales"} else None
    return Slide(source, counts, barcodes[inside], features[genes], points, image, scales.get("bin_size_um"))


def _read_h5(source: NamedFile) -> tuple[sparse.spmatrix, pd.Index, pd.DataFrame]:
    with open_hdf5(source.path, "a 10x matrix", source.name) as file:
        matrix = file["matrix"]
        require_stored(matrix)
        columns = {"gene_id": "id", "gene_symbol": "name", "kind": "feature_type"}
        features = pd.DataFrame({name: matrix["features"][key].asstr()[()] for name, key in columns.items()})
        barcodes = pd.Index(matrix["barcodes"].asstr()[()])
        if (shape := tuple(matrix["shape"][()].tolist())) != (len(features), len(barcodes)):
            raise ValueError(f"its shape is {shape}, for {len(features):,} genes and {len(barcodes):,} barcodes")
        counts = sparse.csc_matrix(tuple(matrix[key][()] for key in ("data", "indices", "indptr")), shape)
        counts.check_format(full_check=True)  # Or a stray index would end the process.
        return counts, barcodes, features


def _read_mtx(files: Mapping[str, NamedFile]) -> tuple[sparse.spmatrix, pd.Index, pd.DataFrame]:
    barcodes, listed = (read_labels(files[kind].path, files[kind].name) for kind in ("barcodes", "features"))
    features = pd.DataFrame({"gene_id": listed[0], "gene_symbol": listed.get(1, listed[0]), "kind": listed.get(2, RNA)})
    matrix = read_mtx(files["counts"].path, (len(features), len(barcodes)), files["counts"].name)
    return matrix, pd.Index(barcodes[0].to_numpy()), features


def _read_positions(source: NamedFile) -> pd.DataFrame:
    """Version 1 writes no header, and Visium HD writes Parquet."""
    try:
        if source.name.endswith(".parquet"):
            with reading("Parquet", source.name):
                table = pd.read_parquet(source.path, columns=POSITION_COLUMNS)
        else:
            rows = [cells for _, cells in text_rows(source.path, source.name)]
            # Under a header, the columns may stand in any order.
            header = rows.pop(0) if rows and "barcode" in rows[0] else POSITION_COLUMNS
            table = pd.DataFrame(rows, columns=header)[POSITION_COLUMNS]
        if table["barcode"].duplicated().any():
            raise ValueError("a barcode has two rows")
        return table.set_index("barcode").astype(float)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{source.name} is not a table of {', '.join(POSITION_COLUMNS)} ({str(error)[:120]}). "
            "Give it as Space Ranger wrote it."
        ) from None


def _read_scales(source: NamedFile) -> dict[str, float]:
    """The entries that are numbers above 0."""
    try:
        with open_text(source.path, source.name) as text:
            entries = dict(json.loads(text.read(2**20)))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{source.name} is not a JSON object. Give it as Space Ranger wrote it.") from None
    return {key: float(size) for key, size in entries.items() if isinstance(size, int | float) and 0 < size < 1e9}


def _read_image(image: NamedFile, scales: Mapping[str, float], scales_name: str) -> TissueImage:
    kind = "hires" if "tissue_hires_image" in image.name.rpartition("/")[2] else "lowres"
    if (key := f"tissue_{kind}_scalef") not in scales:
        raise InputError(f"{scales_name} gives no {key}. Give it as Space Ranger wrote it.")
    with open_bytes(image.path, image.name) as file, warnings.catch_warnings(action="ignore"):
        try:
            # Left to guess, Pillow would run Ghostscript on a PostScript file.
            picture = Image.open(file, formats=("PNG", "JPEG", "TIFF"))
            if math.prod(picture.size) > MOST_PIXELS:
                raise Image.DecompressionBombError
            return TissueImage(np.asarray(picture.convert("RGB")), scales[key], kind)
        except Image.DecompressionBombError:
            raise InputError(
                f"{image.name} has over {MOST_PIXELS:,} pixels. Give Space Ranger's own, or none."
            ) from None
        except (OSError, SyntaxError, ValueError):
            raise InputError(f"{image.name} is truncated or not an image. Copy it again, or remove it.") from None
