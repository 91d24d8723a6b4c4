"""The options of `fateflow downstream`, and the files that it takes beside the fit."""

from typing import Literal

from pydantic import Field, field_validator

from fateflow.settings.base import ComputeSettings

ANNOTATION_FILES = {
    "tfs": "List of transcription factors, to rank for each module.",
    "gene_sets": "GMT file of gene sets, to test each module's markers against.",
    "orthologues": "Table that pairs your genes with those of another species' lists, sets and motifs.",
    "risk_genes": "List of genes, such as a disease's, to look for among the markers.",
    "motifs": "Count matrices in JASPAR format, to score promoters with.",
    "probound": "ProBound affinity models as JSON, to score promoters with.",
}
GENOME_FILES = {"fasta": "Genome sequence, for the promoters.", "gtf": "Gene annotation, for the promoters."}
REPEATED_FILES = ("gene_sets", "risk_genes", "motifs", "probound")


class DownstreamSettings(ComputeSettings):
    draws: int = Field(100, ge=1, le=1000, description="Posterior draws that the velocity graph is averaged over.")
    graph: Literal["draws", "mean"] = Field(
        "draws", description="Average the velocity graph over the draws, or take scVelo's graph of the mean velocity."
    )
    basis: str = Field("umap", description="Embedding to draw on, as in obsm['X_umap']. A missing UMAP is made.")
    transitions: tuple[str, ...] = Field(
        (), description="Known transitions to score with CBDir, as 'A -> B', with commas between them."
    )
    cbdir_neighbours: int = Field(30, ge=1, le=5000, description="Neighbours that CBDir looks at.")
    end_states: tuple[str, ...] = Field(
        (), description="Clusters in which the process ends, with commas between them. Unset: the lineage's ends."
    )
    age_key: str | None = Field(None, description="Column with the cells' real age. Unset: the fit's capture times.")
    condition_key: str | None = Field(
        None, description="Column with the conditions to compare. Unset: 'condition', where there is one."
    )
    replicate_key: str | None = Field(
        None, description="Column with the replicates, such as animals. Unset: 'sample', where there is one."
    )
    control: str | None = Field(
        None, description="Condition that the others are compared with. Unset: one named like a control, or the first."
    )
    plot_genes: tuple[str, ...] = Field(
        (), description="Genes to draw, with commas between them. Unset: some top drivers and markers."
    )
    phase_genes: tuple[str, ...] = Field(
        (), description="A phase of the cycle and its genes, as 'S=Pcna,Mcm5'. Unset: the human S and G2/M genes."
    )
    mofa: bool = Field(False, description="Also compare the modules with MOFA factors. Needs the extra 'mofa'.")

    @field_validator("phase_genes")
    @classmethod
    def _named(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(all(map(str.strip, phase.partition("="))) for text in texts for phase in text.split(";")):
            raise ValueError("write a phase's name and its genes, as 'S=Pcna,Mcm5', with ';' between phases")
        return texts

    @property
    def phases(self) -> dict[str, list[str]] | None:
        parts = (phase.partition("=") for text in self.phase_genes for phase in text.split(";"))
        return {name.strip(): genes.replace(",", " ").split() for name, _, genes in parts} or None

    @field_validator("basis")
    @classmethod
    def _without_prefix(cls, name: str) -> str:
        return name.removeprefix("X_")
