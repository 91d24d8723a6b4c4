"""The options of `fateflow uncertainty`."""

from collections.abc import Callable, Iterable
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from fateflow.settings.base import ComputeSettings
from fateflow.settings.spelling import option

DataType = Literal["ct", "molecules", "logged", "plate", "droplet"]
ROOT_OPTIONS = ("root", "root_cell", "early_marker", "late_marker")
MOST_CLUSTERS = 100


class UncertaintySettings(ComputeSettings):
    data_type: DataType = Field(
        description="What the values are. ct: qPCR cycles. molecules: qPCR molecule numbers. logged: RNA-seq on a log "
        "scale. plate: TPM, FPKM or plate counts. droplet: droplet UMI counts."
    )
    skip_type_check: bool = Field(False, description="Go on even if the values look like another data type.")
    ct_limit: float | None = Field(
        None, gt=0, le=50, description="Ct from which a value counts as not detected. Unset: the table's own code."
    )
    layer: str | None = Field(
        None, description="Layer of an h5ad to analyse. Unset: X, or for droplets 'counts' where there is one."
    )
    sheet: str | None = Field(None, description="Sheet of a workbook that has several.")
    genes_in_rows: bool = Field(False, description="The table has a row per gene, where its labels do not show that.")
    ignore: tuple[str, ...] = Field((), description="Columns or genes to leave out, with commas between.")
    time_key: str | None = Field(
        None,
        description="Column with capture times or stages. Unset, and with no root: a table's column of a name such as "
        "time, day or h.",
    )
    root: str | None = Field(None, description="Without times: the one of your own clusters where the process starts.")
    root_cell: str | None = Field(None, description="Without times: a cell at the start.")
    early_marker: str | None = Field(None, description="Without times: a gene that is highest at the start.")
    late_marker: str | None = Field(None, description="Without times: a gene that is lowest at the start.")
    cluster_key: str | None = Field(
        None, description="Column with the cells' clusters. Unset: the fit's, or 'clusters', or else our own."
    )
    clusters: int | None = Field(
        None, ge=1, le=MOST_CLUSTERS, description="Number of clusters to find. Unset: the eigengap suggests one."
    )
    clustering: Literal["steadied", "consensus", "best-run"] | None = Field(
        None,
        description="How the runs become clusters. steadied: their consensus, or a likelier run that is nearly the "
        "same. Unset: steadied, or best-run for droplets.",
    )
    clustering_runs: int | None = Field(None, ge=1, le=200, description="Greedy runs. Unset: 50, or 20 for droplets.")
    clustering_seeds: int = Field(
        5, ge=1, le=50, description="Cluster with this many seeds, keep the first, and report how the others agree."
    )
    edge: tuple[str, ...] = Field((), description="An edge that the lineage must have, as FROM:TO. Commas give more.")
    ignore_fit_edges: bool = Field(False, description="Join a fit's clusters by distance, and not as the fit does.")
    max_silent_per_cell: float | None = Field(
        None, gt=0, le=1, description="Drop a cell once this share of its genes is silent. Unset: by the data type."
    )
    max_silent_per_gene: float | None = Field(
        None, gt=0, le=1, description="Drop a gene once it is silent in this share of cells. Unset: by the data type."
    )
    top_genes: float | None = Field(
        None, gt=0, le=5000, description="Most variable genes to keep; up to 1, a share. Unset: 300, or 500 with a fit."
    )
    dropout: Literal["auto", "on", "off"] = Field("auto", description="Model dropout. 'auto' does for droplets.")
    threshold_sds: float = Field(
        1.0, ge=0, le=100, description="A gene is uncertain in a cell this many SDs above the mean NLL."
    )
    threshold_scope: Literal["gene", "all"] = Field(
        "gene", description="Take that mean and SD for each gene, or over all genes."
    )
    embedding: str | None = Field(
        None, description="Entry of obsm to draw the landscape over, such as X_umap. Unset: two principal components."
    )

    @field_validator("root", "root_cell", mode="before")
    @classmethod
    def _label(cls, value: object) -> object:
        return str(value) if isinstance(value, int) else value

    @model_validator(mode="after")
    def _no_rivals(self) -> Self:
        for rivals in (ROOT_OPTIONS, ("clusters", "cluster_key")):
            if len(given := [option(name) for name in rivals if getattr(self, name) is not None]) > 1:
                raise ValueError(f"{' and '.join(given)} decide the same thing. Give one of them.")
        if self.ct_limit is not None and self.data_type != "ct":
            raise ValueError(f"{option('ct_limit')} goes only with {option('data_type')} ct.")
        return self

    def warn_of_idle(self, names: Iterable[str], reason: str, warn: Callable[[str], None]) -> None:
        """Say which of these options were given, though for the `reason` they have nothing to act on."""
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].default:
                warn(f"{option(name)} has no effect, since {reason}.")

    @property
    def droplet(self) -> bool:
        return self.data_type == "droplet"

    @property
    def names_a_root(self) -> bool:
        return any(getattr(self, name) is not None for name in ROOT_OPTIONS)

    @property
    def marker(self) -> str | None:
        return self.early_marker or self.late_marker
