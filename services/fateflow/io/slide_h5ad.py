"""A slide as an h5ad, under the names that scanpy and squidpy give its coordinates and image."""

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem
from scipy import sparse

from fateflow.core.genes import with_ids_and_symbols
from fateflow.core.matrices import as_raw_counts
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.rpc.job import Input
from fateflow.tissue.slide import Slide, TissueImage

COUNTS = ("layers/counts", "X", "raw/X")  # The first that holds raw counts is taken.
COORDINATES = ("obsm/spatial", "obsm/X_spatial")
COORDINATE_COLUMNS = (["x", "y"], ["pxl_col_in_fullres", "pxl_row_in_fullres"])


def read_h5ad(source: Input) -> Slide:
    with open_hdf5(source.path, "h5ad", source.name) as file:
        if not isinstance(file.get("obs"), h5py.Group):
            raise InputError(f"{source.name} is not an h5ad. For Space Ranger's output, give the whole folder.")
        obs = read_elem(file["obs"])
        points, image = _points(file, obs, source.name), _image(file, source.name)
        counts, var = _raw_counts(file, source.name)
    inside = ~obs["in_tissue"].astype(str).isin(["0", "0.0", "False"]) if "in_tissue" in obs else np.ones(len(obs))
    kept = np.flatnonzero(inside)
    return Slide(source.name, counts[kept], obs.index[kept], with_ids_and_symbols(var), points[kept], image)


def _raw_counts(file: h5py.File, name: str) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    refusals = []
    for key in filter(file.__contains__, COUNTS):
        try:
            counts = as_raw_counts(read_elem(file[key]), key.removeprefix("layers/"), name)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            return counts, read_elem(file["raw/var" if key == "raw/X" else "var"])
    raise refusals[0] if refusals else InputError(f"{name} has no X and no layer 'counts'. Put the raw counts in one.")


def _points(file: h5py.File, obs: pd.DataFrame, name: str) -> np.ndarray:
    tables = [pd.DataFrame(read_elem(file[key])) for key in COORDINATES if key in file]
    tables += [obs[columns] for columns in COORDINATE_COLUMNS if set(columns) <= set(obs)]
    if not tables or tables[0].shape[1] < 2:
        found = ", ".join(file.get("obsm", ())) or "nothing"
        raise InputError(
            f"{name} has no coordinates (obsm holds: {found}). Put each spot's x and y in obsm['spatial']."
        )
    return tables[0].iloc[:, :2].apply(pd.to_numeric, errors="coerce").to_numpy(float)


def _image(file: h5py.File, name: str) -> TissueImage | None:
    libraries = [each for each in file.get("uns/spatial", {}).values() if isinstance(each, h5py.Group)]
    if len(libraries) > 1:
        raise InputError(f"{name} holds {len(libraries)} slides in uns['spatial']. Give each as a file of its own.")
    for library in libraries:
        for kind in ("hires", "lowres"):
            if (pixels := f"images/{kind}") in library and (scale := f"scalefactors/tissue_{kind}_scalef") in library:
                return TissueImage(library[pixels][()], float(library[scale][()]), kind)
    return None
