"""The files that each step may write, as glob patterns. With them a step refuses a folder before it starts work."""


def _named(suffix: str, stems: str) -> tuple[str, ...]:
    return tuple(stem + suffix for stem in stems.split())


def _figures(stems: str) -> tuple[str, ...]:
    return _named(".png", stems) + _named(".pdf", stems)


_FIT_FILES = ("velocity.h5ad", "signatures.h5ad", "posterior.h5", *_named(".csv", "cells genes transitions"))
# Every step here also writes `summary.json`, which lists what that run did write.
STEP_FILES = {
    "prepare": ("counts.h5ad", *_named(".csv", "markers dropped_cells dropped_genes")),
    "fit": _FIT_FILES,
    "project": _FIT_FILES,
    "place": ("placed.h5",),
    "downstream": (
        "analysis.h5ad",
        "gene_browser.npz",
        *_named(".csv", "drivers trends cascade states cycle_phases"),
        *_figures("speed commitment trends cascade phase_portraits cycle"),
        *_named(".csv", "cells transitions cbdir macrostates fates cluster_fates modules markers factors"),
        *_named(".csv", "transcription enrichment risk_genes binding module_binding leiden mofa mofa_factors"),
        *_named(".csv", "age age_clusters conditions condition_samples condition_means"),
        *_figures("streamlines arrows time transition_times cbdir fates module_timeline module_[0-9]*"),
        *_figures("transcription loss technical_terms comparison age conditions"),
    ),
    "uncertainty": (
        *_named(".csv", "cells genes landscape transition_genes profiles network_genes network_edges"),
        *_named(".csv", "gene_lags lag_curves lineage_genes gene_profiles"),
        *_figures("landscape lineage profiles correlates network lag gene_profiles"),
    ),
    "spatial": (
        "spatial.h5ad",
        *_named(".csv", "abundance abundance_intervals spots genes module_pairs"),
        *_figures("slide[0-9]*_abundance slide[0-9]*_time training"),
    ),
    "simulate": (
        *("counts.h5ad", "genome.fa", "genes.gtf", "tfs.txt", "gene_sets.gmt", "risk_genes.txt", "motifs.jaspar"),
        *("slide_truth.csv", "slide/spatial/tissue_positions.csv", "slide/spatial/scalefactors_json.json"),
        "slide/spatial/tissue_lowres_image.png",
        *(f"slide/filtered_feature_bc_matrix/{name}.gz" for name in ("matrix.mtx", "features.tsv", "barcodes.tsv")),
    ),
    "index": (
        *("Genome", "SA", "SAindex", "Log.out", "sjdbList.out.tab", "sjdbList.fromGTF.out.tab"),
        *_named(".txt", "genomeParameters chrLength chrName chrNameLength chrStart sjdbInfo"),
        *_named(".tab", "exonGeTrInfo exonInfo geneInfo transcriptInfo"),
    ),
    "inspect-reads": ("whitelist.txt",),
    "count": ("counts.h5ad", "Log.final.out"),
    "call-cells": (
        "cells.h5ad",
        "cellbender.log",
        "cellbender.pdf",
        "cellbender_metrics.csv",
        "cellbender_report.html",
    ),
    "check-samplesheet": (),
    "check-slides": (),
}
SIMULATED_READS = (
    "samplesheet.csv",
    "fastq/sample*_S*_L*_R[12]_001.fastq.gz",
    "whitelists/10X*V[0-9].txt",
    "whitelists/multiome.txt",
)
