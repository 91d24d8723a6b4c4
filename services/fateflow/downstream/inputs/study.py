"""Everything that the analyses start from, read and checked."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePath

import numpy as np

from fateflow.downstream.inputs import labels
from fateflow.downstream.inputs.fitted import Fitted, read_fitted
from fateflow.downstream.inputs.names import GeneNames
from fateflow.errors import InputError
from fateflow.io.gene_lists import read_gene_list, read_gene_sets, read_orthologues
from fateflow.io.motifs import Motif, read_jaspar, read_probound
from fateflow.io.promoters import read_promoters
from fateflow.rpc.job import Input, Job
from fateflow.settings.downstream import DownstreamSettings
from fateflow.settings.spelling import flag

LEAST_PROMOTERS = 30
NO_MATCH = "names none of the fitted genes. If it is of another species, give --orthologues."


@dataclass
class Study:
    """Genes are indices into the fitted ones. An analysis with nothing to work on has its reason in `skipped`."""

    settings: DownstreamSettings
    fitted: Fitted
    names: GeneNames
    embedding: np.ndarray | None
    transitions: list[tuple[str, str]]
    end_states: list[str]
    plotted_genes: list[int]
    age_key: str | None = None
    ages: np.ndarray | None = None
    design: labels.Design | None = None
    factors: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    gene_sets: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)  # By file and name.
    risk_genes: dict[str, np.ndarray] = field(default_factory=dict)  # By file.
    motifs: dict[int, list[Motif]] = field(default_factory=dict)  # By factor.
    promoters: dict[int, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def read_study(job: Job, settings: DownstreamSettings) -> Study:
    if settings.mofa and not importlib.util.find_spec("mofapy2"):
        raise InputError("--mofa needs mofapy2, which is not installed. Install fateflow with the extra 'mofa'.")
    fitted = read_fitted(job.inputs["velocity"].path, job.inputs["velocity"].name)
    names = own_names = GeneNames(fitted.var)
    if table := job.inputs.get("orthologues"):
        names = GeneNames(fitted.var, read_orthologues(table, own_names))
    study = Study(
        settings,
        fitted,
        names,
        fitted.embedding(settings.basis),
        labels.find_transitions(settings.transitions, fitted),
        labels.find_clusters(settings.end_states, fitted, "--end-states"),
        labels.find_genes(settings.plot_genes, own_names, job.warn),
    )
    _add_columns(study)
    _add_lists(study, job)
    _add_motifs(study, job, own_names)
    return study


def _add_columns(study: Study) -> None:
    if key := study.settings.age_key or study.fitted.time_key:
        study.age_key, study.ages = key, labels.read_ages(study.fitted, key)
    else:
        study.skipped["age"] = "No real age was given (--age-key)."
    design = labels.read_design(study.fitted, study.settings)
    if isinstance(design, str):
        study.skipped["conditions"] = design
    else:
        study.design = design


def _add_lists(study: Study, job: Job) -> None:
    def matches(file: Input, genes: int) -> bool:
        if not genes:
            job.warn(f"{file.name} {NO_MATCH}")
        return genes > 0

    if file := job.inputs.get("tfs"):
        study.factors = read_gene_list(file, study.names, job.warn)
        matches(file, len(study.factors))
    for title, file in _titled(job.repeated_input("gene_sets")):
        sets = {(title, name): genes for name, genes in read_gene_sets(file, study.names).items()}
        study.gene_sets |= sets if matches(file, sum(map(len, sets.values()))) else {}
    for title, file in _titled(job.repeated_input("risk_genes")):
        if matches(file, len(genes := read_gene_list(file, study.names, job.warn))):
            study.risk_genes[title] = genes
    for analysis, role, what, found in (
        ("factors", "tfs", "list of transcription factors", len(study.factors)),
        ("enrichment", "gene_sets", "file of gene sets", study.gene_sets),
        ("risk_genes", "risk_genes", "list of risk genes", study.risk_genes),
    ):
        if not found:
            given = role in job.inputs or job.repeated_input(role)
            study.skipped[analysis] = f"The {what} {NO_MATCH}" if given else f"No {what} was given ({flag(role)})."


def _add_motifs(study: Study, job: Job, own_names: GeneNames) -> None:
    jaspar, probound = job.repeated_input("motifs"), job.repeated_input("probound")
    if not (jaspar or probound):
        study.skipped["binding"] = "No binding models were given (--motifs or --probound, with --fasta and --gtf)."
        return
    if not {"fasta", "gtf"} <= job.inputs.keys():
        raise InputError(f"{(jaspar + probound)[0].name} needs promoters to score. Give --fasta and --gtf too.")
    for motif in chain(*map(read_jaspar, jaspar), *map(read_probound, probound)):
        for factor in study.names.find_all(motif.factors):
            study.motifs.setdefault(factor, []).append(motif)
    if not study.motifs:
        study.skipped["binding"] = "No binding model is named after a fitted gene."
    else:
        study.promoters = read_promoters(job.inputs["fasta"], job.inputs["gtf"], own_names)
        if (found := len(study.promoters)) < LEAST_PROMOTERS:
            study.skipped["binding"] = f"{found} fitted genes have a promoter, and a test needs {LEAST_PROMOTERS}."
        elif found < len(study.fitted.var) / 2:
            job.warn(f"Only {found:,} of {len(study.fitted.var):,} fitted genes are in {job.inputs['gtf'].name}.")
    if "binding" in study.skipped:
        job.warn(study.skipped["binding"])
    elif "tfs" not in job.inputs:  # Whatever has a binding model is a factor.
        study.factors = np.array(sorted(study.motifs))
        del study.skipped["factors"]


def _titled(files: list[Input]) -> Iterator[tuple[str, Input]]:
    return zip(
        labels.numbered_repeats([PurePath(file.name.removesuffix(".gz")).stem for file in files]), files, strict=True
    )
