"""The files of a slide. They travel as one list, in which each slide's counts come first and its other files follow."""

import logging
from collections.abc import Sequence
from pathlib import Path, PurePath

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.containers import is_zarr
from fateflow.io.mtx import find_file, require_file

logger = logging.getLogger(__name__)

MATRICES = ("filtered_feature_bc_matrix", "raw_feature_bc_matrix")
# Space Ranger's names, the preferred one first.
COMPANIONS = {
    "features": ("features.tsv", "genes.tsv"),
    "barcodes": ("barcodes.tsv",),
    "positions": ("tissue_positions.csv", "tissue_positions_list.csv", "tissue_positions.parquet"),
    "scales": ("scalefactors_json.json",),
    "image": ("tissue_hires_image.png", "tissue_lowres_image.png"),
}


def slide_files(slide: Path) -> list[Path]:
    """The files of an h5ad or a Space Ranger folder."""
    if not slide.exists():
        raise InputError(f"{slide} does not exist. Give a Space Ranger folder or an h5ad.")
    if slide.name.removesuffix(".h5").endswith(MATRICES) and not (slide / "spatial").is_dir():
        raise InputError(f"{slide} is only a part of a slide. Give Space Ranger's whole folder, with its spatial/.")
    if slide.is_file():
        return [slide]
    if is_zarr(slide):
        raise InputError(
            f"{slide} is a zarr store. Save its table as an h5ad, with the spots' coordinates in obsm['spatial']."
        )
    folder = _chosen_bins(slide / "outs" if (slide / "outs").is_dir() else slide)
    counts, spatial = _count_files(folder), folder / "spatial"
    positions = require_file(spatial, *COMPANIONS["positions"])
    optional = (find_file(spatial, *COMPANIONS[kind]) for kind in ("scales", "image"))
    return [*counts, positions, *filter(None, optional)]


def kind_of(name: str) -> str:
    plain = PurePath(name).name.removesuffix(".gz")
    return next((kind for kind, names in COMPANIONS.items() if plain in names), "counts")


def default_names(slides: Sequence[Path]) -> list[str]:
    """Each path's last part, or as many parts as it takes to tell the slides apart."""
    parts = [
        [part for part in slide.absolute().parts[1:] if part not in ("outs", "binned_outputs")] for slide in slides
    ]
    for depth in range(1, max(map(len, parts)) + 2):
        names = ["_".join(own[-depth:]).removesuffix(".h5ad") for own in parts]
        if len(set(names)) == len(names):
            return names
    raise InputError(f"A slide is given twice among {', '.join(map(str, slides))}. Give each once.")


def _chosen_bins(folder: Path) -> Path:
    """Of Visium HD, the largest bins: they are the closest to a spot, have the most counts, and map the soonest."""
    found = [*folder.glob("square_*um"), *folder.glob("binned_outputs/square_*um")]
    sizes = {
        int(size): path
        for path in found
        if (size := path.name[len("square_") : -len("um")]).isdecimal() and path.is_dir()
    }
    if not sizes:
        return folder
    if others := [path.name for size, path in sorted(sizes.items()) if size < max(sizes)]:
        logger.warning(
            "Of %s, the %d um bins are mapped. For %s, give that folder.", folder, max(sizes), listing(others)
        )
    return sizes[max(sizes)]


def _count_files(folder: Path) -> list[Path]:
    for matrix in MATRICES:
        # 10x's downloads and GEO put the sample's name in front.
        if len(found := sorted(folder.glob(f"[!.]*{matrix}.h5")) + sorted(folder.glob(f"{matrix}.h5"))) > 1:
            raise InputError(
                f"{folder} holds both {found[0].name} and {found[1].name}. Give each slide its own folder."
            )
        if found:
            return found
        if (folder / matrix).is_dir():
            lists = ("matrix.mtx",), COMPANIONS["features"], COMPANIONS["barcodes"]
            return [require_file(folder / matrix, *names) for names in lists]
    found_names = ", ".join(sorted(path.name for path in folder.iterdir())[:8]) or "nothing"
    raise InputError(
        f"{folder} has no {MATRICES[0]}.h5 or {MATRICES[0]}/ (found: {found_names}). "
        "Give the 'outs' folder of Space Ranger, or an h5ad."
    )
