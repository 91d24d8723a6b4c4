"""The options of the counting commands."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from fateflow.counting.chemistry import AUTO, PROTOCOLS, protocol_named
from fateflow.settings.base import Settings, available_cores


class SheetSettings(Settings):
    protocol: Annotated[str, AfterValidator(protocol_named)] = Field(
        AUTO, description=f"Library chemistry, unless the samplesheet gives one: {', '.join(PROTOCOLS)}."
    )


class ThreadedSettings(Settings):
    threads: int = Field(available_cores(), ge=1, le=1024, description="Threads to use.")


class SampleSettings(ThreadedSettings):
    sample: str = Field(min_length=1, description="Name of the sample.")


class InspectSettings(SheetSettings, SampleSettings):
    pass


class IndexSettings(ThreadedSettings):
    memory_gb: int | None = Field(None, ge=1, description="Memory that STAR may use. Unset: STAR's own limit, 31 GB.")
    star_args: str = Field("", description="More STAR options, as one string. They replace ours of the same name.")


class CountSettings(SampleSettings):
    star_args: str = Field("", description="More STARsolo options, as one string. They replace ours of the same name.")


class CellSettings(SampleSettings):
    expected_cells: int | None = Field(None, ge=1, description="Rough number of cells. Unset: read from the data.")
    skip_cellbender: bool = Field(False, description="Call cells from their total counts, without CellBender.")
    cellbender_preset: Literal["standard", "quick"] = Field(
        "standard",
        description="'standard' is CellBender's own network and 150 epochs. 'quick' is a small network, 10 epochs "
        "and no HTML report: for demos and trials.",
    )
    cellbender_args: str = Field(
        "", description="More CellBender options, as one string. They replace ours of the same name."
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where CellBender runs.")
