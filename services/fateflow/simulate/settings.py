"""The options of `fateflow simulate`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from fateflow.counting.chemistry import AUTO, CHEMISTRIES, protocol_named
from fateflow.settings.base import ComputeSettings


def _chemistry_named(text: str) -> str:
    if text.casefold() == AUTO:
        raise ValueError("name a chemistry")
    return protocol_named(text)


class SimulateSettings(ComputeSettings):
    cells: int = Field(600, ge=10, description="Cells, over all samples.")
    genes: int = Field(100, ge=2, description="Genes.")
    samples: int = Field(1, ge=1, le=10, description="Samples, each with its own ambient RNA.")
    depth: float = Field(1.0, gt=0, le=1000, description="At depth 1 a cell has about two spliced counts a gene.")
    delay: float = Field(
        0.0, ge=0, le=10, description="Hours, of 24, by which the 'treated' samples lag. Every second one is treated."
    )
    fates: int = Field(1, ge=1, le=8, description="Fates into which the cells fork halfway.")
    cycling: float = Field(
        0.0, ge=0, le=1, description="Share of the cells that are dividing progenitors. 1: a cell line."
    )
    reads: bool = Field(False, description="Also write whitelists, a samplesheet and FASTQs.")
    lanes: int = Field(1, ge=1, le=8, description="With --reads: lanes a sample.")
    protocol: tuple[Annotated[str, AfterValidator(_chemistry_named)], ...] = Field(
        (),
        description=f"With --reads: one of {', '.join(CHEMISTRIES)}. Repeat it to give the samples different ones, "
        "in turn. Unset: 10XV3.",
    )
    barcode_read_length: int = Field(
        0, ge=0, le=150, description="With --reads: sequence read 1 past the UMI, into the primer, to this length."
    )
