"""The options of `fateflow project` and `fateflow place`."""

from typing import Self

from pydantic import Field, model_validator

from fateflow.settings.base import ComputeSettings
from fateflow.settings.fit import ALL_LAYERS
from fateflow.settings.spelling import option

UNUSED_SEED = "It changes nothing here: the fit's own seed is used."


class ProjectSettings(ComputeSettings):
    seed: int = Field(0, ge=0, lt=2**31, description=UNUSED_SEED)
    cluster_key: str | None = Field(
        None, description="Column with clusters that later steps are to name cells by. Unset: the reference's."
    )
    batch_key: str | None = Field(
        None, description="Column with the cells' samples or batches. Unset: 'sample', 'batch' or the like."
    )
    all_layers: bool = Field(False, description=ALL_LAYERS)


class PlaceSettings(ComputeSettings):
    seed: int = Field(0, ge=0, lt=2**31, description=UNUSED_SEED)
    shard: int = Field(1, ge=1, description="Which shard of the cells to place, counted from 1.")
    shards: int = Field(1, ge=1, le=10_000, description="How many shards there are.")

    @model_validator(mode="after")
    def _is_one_of_them(self) -> Self:
        if self.shard > self.shards:
            raise ValueError(f"{option('shard')} {self.shard} is more than {option('shards')} {self.shards}.")
        return self
