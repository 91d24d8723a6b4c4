"""Reading slides."""

from collections.abc import Iterator, Sequence

import numpy as np

from fateflow.errors import InputError
from fateflow.io.slide_files import kind_of
from fateflow.io.slide_h5ad import read_h5ad
from fateflow.io.space_ranger import read_space_ranger
from fateflow.rpc.job import Input
from fateflow.tissue.slide import Slide


def read_slides(files: Sequence[Input]) -> Iterator[Slide]:
    groups: list[dict[str, Input]] = []
    for file in files:
        if (kind := kind_of(file.name)) == "counts":
            groups.append({})
        elif not groups:
            raise InputError(f"{file.name} holds no counts. Give the slide's whole folder, or an h5ad.")
        groups[-1][kind] = file
    for group in groups:
        yield _checked(read_space_ranger(group) if len(group) > 1 else read_h5ad(group["counts"]))


def _checked(slide: Slide) -> Slide:
    if not slide.counts.nnz:
        raise InputError(f"{slide.source} has no counts in any spot on the tissue. Check the run that made it.")
    if slide.barcodes.has_duplicates:
        twin = slide.barcodes[slide.barcodes.duplicated()][0]
        raise InputError(f"{slide.source} has the barcode '{twin}' twice. Give each slide as a file of its own.")
    if (lost := ~np.isfinite(slide.points).all(1)).any():
        raise InputError(
            f"{slide.source}: {lost.sum():,} spots have no coordinates, such as '{slide.barcodes[lost][0]}'. "
            "Fill them in, or drop those spots."
        )
    return slide
