"""The fit, and what the options and files ask of it, read and checked before any slow work."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.cell_sample import OTHER_GENES
from fateflow.core.fit_view import FitView, numbered_repeats
from fateflow.core.genes import GeneNames
from fateflow.core.labels import find_steps
from fateflow.core.written import describes_columns
from fateflow.errors import InputError
from fateflow.flow.age import read_ages
from fateflow.io.gene_lists import read_gene_list, read_gene_sets, read_orthologues
from fateflow.io.h5ad import open_anndata
from fateflow.io.motifs import read_jaspar, read_probound
from fateflow.io.promoters import read_promoters
from fateflow.modules.choices import find_genes, find_lists, find_motifs, find_promoters, find_sets, no_match
from fateflow.modules.design import Design, read_design
from fateflow.modules.mofa import require_mofa
from fateflow.modules.motifs import Motif
from fateflow.rpc.job import Input, Job
from fateflow.settings.downstream import DownstreamSettings
from fateflow.settings.spelling import flag
from fateflow.tl._analysis import Analysis
from fateflow.tl._fates import end_cells

REQUIRED = (
    *("uns/fit/time_origin", "uns/direction/verdict", "uns/direction/transitions", "uns/modules"),
    *("obs/time", "obs/time_sd", "obs/lineage", "obs/detection", "layers/spliced", "layers/unspliced"),
)
AS_WRITTEN = "Give the folder as 'fateflow fit' wrote it."


@dataclass
class Requests:
    """Genes are indices into the fitted ones. An analysis with nothing to work on has its reason in `skipped`."""

    names: GeneNames
    all_names: GeneNames  # With the genes that were not fitted, which come after the others.
    transitions: list[tuple[str, str]]
    terminal: pd.Categorical
    plotted_genes: list[int]
    age_key: str | None
    design: Design | None = None
    factors: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    all_factors: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    gene_sets: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)  # By file and name.
    risk_genes: dict[str, np.ndarray] = field(default_factory=dict)  # By file.
    motifs: dict[int, list[Motif]] = field(default_factory=dict)  # By factor.
    promoters: dict[int, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


@contextmanager
def open_fit(file: Input, settings: DownstreamSettings) -> Iterator[FitView]:
    """A `velocity.h5ad`, whose cells x genes layers stay on the disk."""
    with open_anndata(file.path, file.name) as stored:
        if missing := [key for key in REQUIRED if key not in stored]:
            raise InputError(f"{file.name} has no {missing[0]}. {AS_WRITTEN}")
        uns = {key: stored.uns[key] for key in stored.uns if describes_columns(key)}
        uns |= {
            key: stored.uns[key]
            for key in ("fit", "direction", "modules", "projection", "neighbors", OTHER_GENES)
            if key in stored.uns
        }
        obsp = {key: stored.obsp[key] for key in ("distances",) if key in stored.obsp}
        with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
            adata = AnnData(obs=stored.obs, var=stored.var, obsm=dict(stored.obsm), obsp=obsp, uns=uns)
        view = FitView(adata, name=file.name, layers=stored.layers, threads=settings.thread_count)
        paths = np.setdiff1d(np.arange(len(uns["modules"])), uns["modules"]["follows"])
        if not (
            np.isfinite(view.time).all()
            and adata.obs["lineage"].astype(str).isin(np.arange(len(paths)).astype(str)).all()
        ):
            raise InputError(f"{file.name}: some cells have lost their time or their lineage. {AS_WRITTEN}")
        if not view.lacks_umap(settings.basis):
            view.embedding(settings.basis)
        yield view


def read_requests(job: Job, view: FitView, settings: DownstreamSettings) -> Requests:
    if settings.mofa:
        require_mofa()
    Analysis(view, settings, job).name_states()
    pairs = []
    if table := job.inputs.get("orthologues"):
        pairs = read_orthologues(table.path, GeneNames(view.var), table.name)
    labels = list(view.clusters.categories)
    requests = Requests(
        GeneNames(view.var, pairs),
        GeneNames(view.expression.var, pairs),
        find_steps(settings.transitions, labels, "--transitions", view.name),
        end_cells(view, settings.end_states),
        find_genes(settings.plot_genes, GeneNames(view.expression.var), "--plot-genes", job.warn),
        settings.age_key or view.record.get("time_key"),
    )
    if requests.age_key:
        read_ages(view, requests.age_key)
    else:
        requests.skipped["age"] = "No real age was given (--age-key)."
    if not requests.transitions:
        requests.skipped["cbdir"] = "No known transitions were given (--transitions)."
    if not settings.mofa:
        requests.skipped["mofa"] = "MOFA factors were not asked for (--mofa)."
    if isinstance(design := read_design(view.adata.obs, settings, view.name, job.warn), str):
        requests.skipped["conditions"] = design
    else:
        requests.design = design
    _add_lists(requests, job)
    _add_motifs(requests, job, view)
    if settings.cbdir_neighbours != DownstreamSettings().cbdir_neighbours and not requests.transitions:
        job.warn("--cbdir-neighbours was not used, as there are no --transitions to score.")
    if settings.phase_genes and np.isnan(view.cycle_phase).all():
        job.warn("--phase-genes was not used, as the fit found no cycle.")
    if settings.draws < DownstreamSettings().draws and settings.graph == "mean":
        job.warn("--draws was not used, as '--graph mean' takes the mean velocity.")
    return requests


def _add_lists(requests: Requests, job: Job) -> None:
    def genes_in(file: Input) -> tuple[np.ndarray, np.ndarray]:
        """The fitted ones, and all."""
        listed = read_gene_list(file.path, requests.all_names, file.name, job.warn)
        fitted = find_lists({file.name: listed}, requests.names, job.warn).get(file.name, np.zeros(0, int))
        return fitted, requests.all_names.find_all(listed)

    if file := job.inputs.get("tfs"):
        requests.factors, requests.all_factors = genes_in(file)
    for title, file in _titled(job.repeated_input("gene_sets")):
        sets = read_gene_sets(file.path, file.name)
        with _warning_only(job):
            requests.gene_sets |= {
                (title, name): each for name, each in find_sets(sets, requests.names, file.name).items()
            }
    for title, file in _titled(job.repeated_input("risk_genes")):
        if len(genes := genes_in(file)[0]):
            requests.risk_genes[title] = genes
    for analysis, role, what, found in (
        ("factors", "tfs", "list of transcription factors", len(requests.factors)),
        ("enrichment", "gene_sets", "file of gene sets", requests.gene_sets),
        ("risk_genes", "risk_genes", "list of risk genes", requests.risk_genes),
    ):
        if not found:
            given = role in job.inputs or job.repeated_input(role)
            requests.skipped[analysis] = no_match(f"The {what}") if given else f"No {what} was given ({flag(role)})."


def _add_motifs(requests: Requests, job: Job, view: FitView) -> None:
    files = [(read_jaspar, file) for file in job.repeated_input("motifs")]
    files += [(read_probound, file) for file in job.repeated_input("probound")]
    genome = [job.inputs[role] for role in ("fasta", "gtf") if role in job.inputs]
    if not files:
        requests.skipped["binding"] = "No binding models were given (--motifs or --probound, with --fasta and --gtf)."
        for file in genome:
            job.warn(f"{file.name} was not used, as there are no --motifs or --probound to score promoters with.")
        return
    if len(genome) < 2:
        raise InputError(f"{files[0][1].name} needs promoters to score. Give --fasta and --gtf too.")
    for read, file in files:
        motifs = read(file.path, file.name)
        with _warning_only(job):
            for factor, models in find_motifs(motifs, requests.names, file.name).items():
                requests.motifs.setdefault(factor, []).extend(models)
    if requests.motifs:
        fasta, gtf = genome
        promoters = read_promoters(fasta.path, gtf.path, view.var, names=(fasta.name, gtf.name), warn=job.warn)
        with _warning_only(job):
            requests.promoters = find_promoters(promoters, view.genes)
    if not requests.promoters:
        requests.skipped["binding"] = job.warnings[-1]
    elif "tfs" not in job.inputs:  # Whatever has a binding model is a factor.
        requests.factors = requests.all_factors = np.array(sorted(requests.motifs))
        del requests.skipped["factors"]


@contextmanager
def _warning_only(job: Job) -> Iterator[None]:
    """A sound file that fits none of the genes costs only its own analysis."""
    try:
        yield
    except InputError as error:
        job.warn(str(error))


def _titled(files: list[Input]) -> Iterator[tuple[str, Input]]:
    return zip(numbered_repeats([PurePath(file.name.removesuffix(".gz")).stem for file in files]), files, strict=True)
