"""A slide, and how an AnnData holds one: under the names that scanpy and squidpy give its coordinates and image."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.spatial import KDTree

from fateflow.core.columns import SAMPLE_COLUMNS, as_labels
from fateflow.core.genes import with_ids_and_symbols
from fateflow.core.matrices import as_points, as_raw_counts
from fateflow.core.messages import listing
from fateflow.errors import InputError

COORDINATES = ("spatial", "X_spatial")
COORDINATE_COLUMNS = (["x", "y"], ["pxl_col_in_fullres", "pxl_row_in_fullres"], ["imagecol", "imagerow"])
FARTHEST_POINT = 1e12  # A kilometre in nanometres.
OFF_TISSUE = ("0", "0.0", "false")


class TissueImage(NamedTuple):
    pixels: np.ndarray  # (height, width, colours)
    scale: float  # Its pixels in one unit of the coordinates.
    kind: str  # "hires" or "lowres"


@dataclass(frozen=True)
class Slide:
    source: str  # What the user calls it.
    counts: sparse.csr_matrix  # (spots, genes)
    barcodes: pd.Index
    genes: pd.DataFrame  # `gene_id` and `gene_symbol`
    points: np.ndarray  # (spots, 2) x to the right and y down, as in an image
    image: TissueImage | None
    bin_um: float | None = None  # The side of a bin of Visium HD.

    def __post_init__(self) -> None:
        if not self.counts.nnz:
            raise InputError(f"{self.source} has no counts in any spot on the tissue. Check the run that made it.")
        if self.barcodes.has_duplicates:
            twin = self.barcodes[self.barcodes.duplicated()][0]
            raise InputError(f"{self.source} has the barcode '{twin}' twice. Give each slide on its own.")
        if (lost := ~(np.abs(self.points) < FARTHEST_POINT).all(1)).any():
            raise InputError(
                f"{self.source}: {lost.sum():,} spots have no coordinates, such as '{self.barcodes[lost][0]}'. "
                "Fill them in, or drop those spots."
            )


def slide_of(data: Any, name: str, warn: Callable[[str], None]) -> Slide:
    """The spots on the tissue, from an AnnData in memory or in its file."""
    points, image, kept = points_of(data, name), image_of(data, name), on_tissue(data.obs)
    counts, var = _raw_counts(data, name)
    if "feature_types" in var and (is_rna := (var["feature_types"] == "Gene Expression").to_numpy(bool)).any():
        counts, var = (counts, var) if is_rna.all() else (counts[:, is_rna], var[is_rna])
    if mixed := [key for key in SAMPLE_COLUMNS if key in data.obs and len(as_labels(data.obs[key]).categories) > 1]:
        warn(f"{name} is mapped as one slide, though '{mixed[0]}' has several values. Give each slide on its own.")
    return Slide(name, counts[kept], data.obs.index[kept].astype(str), with_ids_and_symbols(var), points[kept], image)


def on_tissue(obs: pd.DataFrame) -> np.ndarray:
    """The positions of those spots."""
    if "in_tissue" not in obs:
        return np.arange(len(obs))
    return np.flatnonzero(~obs["in_tissue"].astype(str).str.casefold().isin(OFF_TISSUE))


def points_of(data: Any, name: str) -> np.ndarray:
    """(spots, 2), NaN where one has no place."""
    entries = [data.obsm[key] for key in COORDINATES if key in data.obsm]
    for entry in (*entries, data.obs):
        named = [pair for pair in COORDINATE_COLUMNS if isinstance(entry, pd.DataFrame) and set(pair) <= set(entry)]
        if named:
            return entry[named[0]].astype(object).apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        if entry is not data.obs and (points := _numbers(entry)) is not None and points.shape[1] >= 2:
            return points[:, :2].astype(float)
    raise InputError(
        f"{name} has no coordinates (obsm holds: {listing(data.obsm)}). Put each spot's x and y in obsm['spatial']."
    )


def image_of(data: Any, name: str, library: str | None = None) -> TissueImage | None:
    """`library` chooses among several slides."""
    held = data.uns.get("spatial")
    libraries = (
        {key: each for key, each in held.items() if isinstance(each, Mapping)} if isinstance(held, Mapping) else {}
    )
    if library not in libraries and len(libraries) > 1:
        raise InputError(f"{name} holds {len(libraries)} slides in uns['spatial']. Give each on its own.")
    entry = libraries.get(library) or next(iter(libraries.values()), {})
    for kind in ("hires", "lowres"):
        try:
            pixels, scale = np.asarray(entry["images"][kind]), entry["scalefactors"][f"tissue_{kind}_scalef"]
            scale = float(np.asarray(scale).item())
        except (LookupError, TypeError, ValueError):
            continue
        is_picture = pixels.dtype.kind in "fiu" and (pixels.ndim == 2 or pixels.shape[2:] in ((3,), (4,)))
        if not (is_picture and 0 < scale < FARTHEST_POINT):
            raise InputError(f"{name}: the {kind} image in uns['spatial'] or its scale is damaged. Remove it.")
        return TissueImage(pixels, scale, kind)
    return None


def spot_pitch(points: np.ndarray) -> float:
    """The usual distance between neighbouring spots."""
    distinct = np.unique(points, axis=0)
    return float(np.median(KDTree(distinct).query(distinct, k=2)[0][:, 1])) if len(distinct) > 1 else 1.0


def _numbers(entry: Any) -> np.ndarray | None:
    if (points := as_points(entry)) is None and np.ndim(entry) == 2:  # GEO's files often hold them as text.
        return pd.DataFrame(entry).apply(pd.to_numeric, errors="coerce").to_numpy(float)
    return points


def _raw_counts(data: Any, name: str) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    """The first of the layer `counts`, `X` and `raw` that holds them, and its genes."""
    raw = data.raw and (data.raw.X, data.raw.var) if isinstance(data, AnnData) else data.raw()
    held = {"counts": (data.layers.get("counts"), data.var), "X": (data.X, data.var), "raw/X": raw or (None, None)}
    refusals = []
    for key, (matrix, var) in held.items():
        try:
            if matrix is not None:
                return as_raw_counts(matrix, key, name), var
        except InputError as refusal:
            if "does not hold raw counts" not in str(refusal):  # Damage is not to be passed over.
                raise
            refusals.append(refusal)
    raise refusals[0] if refusals else InputError(f"{name} has no X and no layer 'counts'. Put the raw counts in one.")
