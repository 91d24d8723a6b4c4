"""The options of `fateflow prepare`."""

from typing import Literal

from pydantic import Field

from fateflow.settings.base import MIN_SHARED_COUNTS, ComputeSettings

RESOLUTION = 0.75


class PrepareSettings(ComputeSettings):
    sample_name: tuple[str, ...] = Field(
        (), description="Name of a sample; give it once for each input, in order. Unset: taken from the input."
    )
    sample_key: str | None = Field(
        None,
        description="Column that says which sample a cell is from. Unset: 'sample', 'batch' or another usual name.",
    )
    spliced_layer: str | None = Field(
        None, description="Layer of an h5ad or loom with the spliced counts, or X. Unset: 'spliced' or 'mature'."
    )
    unspliced_layer: str | None = Field(
        None, description="Layer of an h5ad or loom with the unspliced counts. Unset: 'unspliced' or 'nascent'."
    )
    ambiguous: Literal["drop", "spliced", "unspliced"] | None = Field(
        None,
        description="Leave ambiguous counts out, or add them to a layer: spliced suits whole cells, unspliced nuclei. "
        "Unset: spliced for kb-python, and otherwise drop.",
    )
    round_fractions: bool = Field(
        False, description="Round fractional counts in an h5ad or loom that came straight from a quantifier."
    )
    skip_cell_calling: bool = Field(False, description="Take every barcode for a cell, even among empty droplets.")
    expected_cells: int | None = Field(
        None, ge=1, description="Rough number of cells per sample in a raw matrix. Unset: found from the totals."
    )
    min_counts: int | None = Field(None, ge=0, description="Fewest counts in a cell. Unset: follows each sample.")
    min_genes: int | None = Field(None, ge=0, description="Fewest genes in a cell. Unset: follows each sample.")
    max_mito_share: float | None = Field(
        None, ge=0, le=1, description="Largest mitochondrial share of a cell, 0 to 1. Unset: follows each sample."
    )
    keep_doublets: bool = Field(False, description="Do not look for doublets, as suits data from plates.")
    cluster_key: str | None = Field(
        None, description="Column with your own clusters. Unset: 'clusters' or another usual name, where there is one."
    )
    resolution: float = Field(
        RESOLUTION, gt=0, description="Leiden resolution, if you give no clusters. Higher gives more of them."
    )
    keep_clusters: tuple[str, ...] = Field(
        (), description="Keep only these clusters. Repeat it, or separate them with commas."
    )
    keep_genes: tuple[str, ...] = Field(
        (), description="Symbols or ids of genes that the fit must keep. Repeat it, or separate them with commas."
    )
    min_shared_counts: int = Field(
        MIN_SHARED_COUNTS,
        ge=0,
        description="Counts that a gene needs, in cells that have both its layers, to be worth fitting.",
    )
