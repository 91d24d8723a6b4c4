"""The options of `fateflow spatial`."""

from typing import Literal

from pydantic import Field

from fateflow.errors import InputError
from fateflow.settings.base import ComputeSettings

LEAST_GENES = 50  # Fewer cannot tell a handful of modules apart.


class SpatialSettings(ComputeSettings):
    name: tuple[str, ...] = Field((), description="A slide's name. Repeat it, in the slides' order. Unset: its path's.")
    cells_per_spot: float = Field(30.0, ge=0.1, le=1000, description="Cells that a spot is expected to hold.")
    detection_shape: float = Field(
        20.0, ge=1, le=1000, description="How evenly a slide detects RNA. Take 200 for a very even one."
    )
    map_genes: int = Field(2000, ge=LEAST_GENES, description="Most genes to use: the best at telling modules apart.")
    exclude_genes: tuple[str, ...] = Field(
        (), description="Symbols or ids to leave out, separated by commas, such as the markers to check a map with."
    )
    block_spots: int = Field(6000, ge=100, description="Most spots to train at once. Memory grows with it.")
    map_steps: int = Field(30_000, ge=200, description="Steps after which training ends, settled or not.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where to train. 'auto' takes a GPU if any.")


def require_usable_name(name: str, where: str) -> None:
    """It becomes a key in the h5ad."""
    if "/" in name or not name.strip(". ") or not name.isprintable():
        raise InputError(f"{where}: {name!r} cannot name a slide. Use some letters or digits, and no slash.")
