"""A small Visium slide on which the modules lie in layers, the earliest innermost, as Space Ranger would write it."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from anndata import AnnData
from PIL import Image
from scipy import sparse

from fateflow.io.safe_csv import write_table

SLIDE_FOLDER, TRUTH_FILE = "slide", "slide_truth.csv"
ROWS, SPOTS_PER_ROW = 24, 21
PITCH = 100.0  # Full-resolution pixels between neighbouring spots.
IMAGE_SCALE = 0.2
CELLS_PER_SPOT = 30
DETECTION = 0.03  # Of a spot's molecules.
LAYER_WIDTH = 0.6  # Standard deviation, in layers.


def write_slide(truth: AnnData, folder: Path, rng: np.random.Generator) -> None:
    """`truth` has the modules' steady states in `varm["true_signature"]`."""
    signatures, positions = truth.varm["true_signature"].T, _hexagonal_grid()
    x, y = positions[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy().T
    width, height = x.max() + PITCH, y.max() + PITCH
    radius = _radius(x / width, y / height)
    positions.insert(1, "in_tissue", (radius < 1).astype(int))
    barcodes = positions["barcode"][radius < 1]
    abundance = _layers(radius[radius < 1], len(signatures), rng)
    counts = draw_spots(abundance, signatures, rng)

    matrix, spatial = folder / SLIDE_FOLDER / "filtered_feature_bc_matrix", folder / SLIDE_FOLDER / "spatial"
    for made in (matrix, spatial):
        made.mkdir(parents=True)
    with gzip.GzipFile(matrix / "matrix.mtx.gz", "wb", mtime=0) as file:  # No time stamp: one seed gives one file.
        scipy.io.mmwrite(file, sparse.coo_matrix(counts.T))
    features = [f"{gene}\t{gene}\tGene Expression" for gene in truth.var_names]
    for name, lines in {"features": features, "barcodes": barcodes}.items():
        (matrix / f"{name}.tsv.gz").write_bytes(gzip.compress("".join(f"{x}\n" for x in lines).encode(), mtime=0))
    write_table(positions, spatial / "tissue_positions.csv")
    scales = {"tissue_lowres_scalef": IMAGE_SCALE, "spot_diameter_fullres": 0.65 * PITCH}
    (spatial / "scalefactors_json.json").write_text(json.dumps(scales))
    image = _stain(int(width * IMAGE_SCALE), int(height * IMAGE_SCALE), len(signatures))
    image.save(spatial / "tissue_lowres_image.png")
    write_table(pd.DataFrame(abundance, barcodes).add_prefix("module_").reset_index(), folder / TRUTH_FILE)


def draw_spots(abundance: np.ndarray, signatures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(spots, genes) counts. A slide detects each gene a little differently from droplets, and has a background."""
    spots, genes = len(abundance), signatures.shape[1]
    molecules = abundance @ signatures * rng.gamma(10, 1 / 10, genes)
    mean = rng.gamma(40, DETECTION / 40, (spots, 1)) * (molecules + 0.02 * molecules.mean(0))
    theta = rng.uniform(0.1, 0.4, genes) ** -2
    return rng.poisson(rng.gamma(theta, mean / theta))


def _hexagonal_grid() -> pd.DataFrame:
    row, place = np.divmod(np.arange(ROWS * SPOTS_PER_ROW), SPOTS_PER_ROW)
    column = 2 * place + row % 2
    return pd.DataFrame(
        {
            "barcode": [f"SPOT{number + 1}-1" for number in range(len(row))],
            "array_row": row,
            "array_col": column,
            "pxl_row_in_fullres": np.rint(PITCH * (1 + row * np.sqrt(3) / 2)).astype(int),
            "pxl_col_in_fullres": np.rint(PITCH * (1 + column / 2)).astype(int),
        }
    )


def _radius(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From 0 at the niche, which is off centre, to 1 at the tissue's edge. `x` and `y` run from 0 to 1."""
    return np.hypot((x - 0.35) / np.where(x < 0.35, 0.32, 0.62), (y - 0.45) / np.where(y < 0.45, 0.42, 0.52))


def _layers(radius: np.ndarray, modules: int, rng: np.random.Generator) -> np.ndarray:
    """(spots, modules) cells. The layers have equal areas."""
    shares = np.exp(-0.5 * ((radius[:, None] ** 2 * modules - 0.5 - np.arange(modules)) / LAYER_WIDTH) ** 2) + 0.01
    cells = rng.gamma(CELLS_PER_SPOT, 1, (len(radius), 1))
    return cells * shares / shares.sum(1, keepdims=True) * rng.gamma(20, 1 / 20, shares.shape)


def _stain(width: int, height: int, modules: int) -> Image.Image:
    radius = _radius(*np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height)))
    darkness = (radius < 1) * (0.8 + 0.2 * np.cos(2 * np.pi * modules * radius**2))
    return Image.fromarray((245 - darkness[..., None] * [45, 110, 60]).astype(np.uint8))
