"""The options of `fateflow fit`."""

from typing import Literal

from pydantic import Field, ValidationError, field_validator

from fateflow.settings.base import MIN_SHARED_COUNTS, ComputeSettings
from fateflow.settings.priors import Priors

LEAST_SKETCH = 200
ALL_LAYERS = "Write the dense layers and the neighbours even above 50,000 cells, at 16 bytes for each cell and gene."


class FitSettings(ComputeSettings):
    cluster_key: str | None = Field(
        None,
        description="Column with the cells' clusters, which only name things. Unset: 'clusters', or else our own.",
    )
    batch_key: str | None = Field(
        None,
        description="Column with the cells' samples or batches. Unset: 'sample', 'batch' or the like.",
    )
    root: tuple[str, ...] = Field(
        (), description="Cluster in which the process starts. It orients the fit, and is checked against the counts."
    )
    time_key: str | None = Field(
        None, description="Column with capture times. They orient the fit, and are checked against the counts."
    )
    lineage: tuple[str, ...] = Field(
        (), description="The lineage, as 'A -> B -> C, D'. The fit follows it, and it is checked against the counts."
    )
    use_rep: str | None = Field(
        None, description="Key of obsm with your own corrected embedding, for the lineage and the neighbours."
    )
    modules: int | None = Field(None, ge=2, le=100, description="Number of modules. Unset: follows the data.")
    genes: int = Field(3000, ge=10, le=100_000, description="Most genes to fit: the most variable ones.")
    min_shared_counts: int = Field(
        MIN_SHARED_COUNTS,
        ge=0,
        lt=2**31,
        description="Counts that a gene needs, in cells that have both its layers, to be worth fitting.",
    )
    no_branches: bool = Field(False, description="Put sister fates one after another, as the published model does.")
    prior: tuple[str, ...] = Field(
        (), description="Change priors, as name=number. Repeat it, or separate them with commas."
    )
    seeds: int = Field(1, ge=1, le=50, description="Fit this many seeds, keep the best, and report how they agree.")
    max_steps: int | None = Field(
        None,
        ge=2,
        le=10**7,
        description="Training steps after which the fit ends. Unset: 200.",
    )
    sketch_cells: int | None = Field(
        None,
        ge=0,
        lt=2**31,
        description="Train on about this many cells, and place the others. 0 trains on all. "
        "Unset: all, or 15,000 if there are over 50,000.",
    )
    all_layers: bool = Field(False, description=ALL_LAYERS)
    train_only: bool = Field(False, description="Write only the posterior, for 'fateflow place' and --posterior.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="'auto' takes a GPU where there is one.")

    @field_validator("sketch_cells")
    @classmethod
    def _enough_to_learn_from(cls, cells: int | None) -> int | None:
        if cells and cells < LEAST_SKETCH:
            raise ValueError(f"give at least {LEAST_SKETCH}, or 0 for all cells.")
        return cells

    @field_validator("prior")
    @classmethod
    def _known_priors(cls, changes: tuple[str, ...]) -> tuple[str, ...]:
        _priors(changes)
        return changes

    @property
    def priors(self) -> Priors:
        return _priors(self.prior)


def _priors(changes: tuple[str, ...]) -> Priors:
    pairs = [change.partition("=") for option in changes for change in option.split(",")]
    try:
        return Priors.model_validate({name.strip(): number.strip() for name, _, number in pairs})
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        if name in Priors.model_fields:
            raise ValueError(f"write {name}=NUMBER, with a number above 0.") from None
        raise ValueError(f"there is no prior '{name}'. Choose from {', '.join(Priors.model_fields)}.") from None
