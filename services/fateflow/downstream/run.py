"""The downstream analyses, in order. They are those of `fateflow.tl`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fateflow.core.fit_view import FitView
from fateflow.downstream.browser import BROWSER_FILE, write_browser
from fateflow.downstream.figures import save_figures
from fateflow.downstream.inputs import AS_WRITTEN, Requests
from fateflow.downstream.write import ANALYSIS_FILE, summary_of, write_analysis, write_tables
from fateflow.errors import InputError
from fateflow.model.posterior import DRAWS
from fateflow.model.saved import SavedFit
from fateflow.modules.comparison import PUBLISHED_RESOLUTION, RESOLUTIONS
from fateflow.posterior.file import load_fit
from fateflow.rpc.job import Job
from fateflow.settings.downstream import DownstreamSettings
from fateflow.tl._analysis import Analysis
from fateflow.tl._fates import add_fates
from fateflow.tl._flow import add_graph, add_transitions
from fateflow.tl._gene_tests import add_binding, add_enrichment, add_risk_genes
from fateflow.tl._genes import add_cycle, add_drivers, add_phase_curves, add_trends
from fateflow.tl._modules import add_modules, add_transcription
from fateflow.tl._samples import add_age, add_comparison, add_conditions, leiden

logger = logging.getLogger(__name__)

LIBRARIES = ("anndata", "biopython", "igraph", "matplotlib", "numpy", "scipy", "torch")
TIME_TOLERANCE = 0.01  # Of the span of the times.


def analyse(job: Job, view: FitView, settings: DownstreamSettings, requests: Requests) -> None:
    @contextmanager
    def unless_nothing_is_found(name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            requests.skipped[name] = str(error)
            job.warn(str(error))

    fit = load_fit(job.inputs["posterior"].path, name=job.inputs["posterior"].name)
    analysis = Analysis(view, settings, job, fit)
    if not _are_of_one_fit(fit, analysis):
        raise InputError(f"{job.inputs['posterior'].name} and {view.name} are not of one fit. {AS_WRITTEN}")

    add_graph(analysis)
    add_transitions(analysis, requests.transitions)
    with unless_nothing_is_found("fates"):
        add_fates(analysis, requests.terminal)
        add_drivers(analysis, requests.all_factors)
    if np.isfinite(view.cycle_phase).any():
        add_cycle(analysis, settings.phases, requests.all_names)
    add_trends(analysis, requests.plotted_genes)
    add_phase_curves(analysis)
    add_modules(analysis, requests.names, requests.factors)
    plotted = [gene for gene in requests.plotted_genes if gene < len(view.genes)]
    add_transcription(analysis, plotted)
    if requests.gene_sets:
        add_enrichment(analysis, requests.gene_sets)
    if requests.risk_genes:
        add_risk_genes(analysis, requests.risk_genes)
    if requests.promoters:
        add_binding(analysis, requests.motifs, requests.promoters)
    logger.info("Comparing samples, and checking the fit.")
    clusters = leiden(analysis, RESOLUTIONS)
    if requests.age_key:
        with unless_nothing_is_found("age"):
            add_age(analysis, requests.age_key, clusters[PUBLISHED_RESOLUTION])
    if requests.design:
        with unless_nothing_is_found("conditions"):
            add_conditions(analysis, requests.design)
    add_comparison(analysis, clusters)

    write_tables(view, job.folder)
    write_analysis(view, job.inputs["velocity"].path, job.folder / ANALYSIS_FILE)
    write_browser(view, settings.basis, job.folder / BROWSER_FILE)
    summary = summary_of(view, fit.loss) | {"skipped": requests.skipped}
    save_figures(view, fit, settings.basis, plotted, job)
    job.summarise("downstream", settings, [*LIBRARIES, *["mofapy2"] * settings.mofa], summary)
    statuses = view.analyses["modules"]["status"]
    logger.info("%d of %d modules are distinct.", (statuses == "distinct").sum(), len(statuses))


def _are_of_one_fit(fit: SavedFit, analysis: Analysis) -> bool:
    view, parents = analysis.view, analysis.view.of_fit("uns", "modules")["follows"].tolist()
    if (fit.cells, fit.genes) != (list(map(str, view.adata.obs_names)), list(view.genes)):
        return False
    if parents != fit.posterior.tree.parents or (view.lineage != fit.posterior.lineage.numpy()).any():
        return False
    model, cells = analysis.sampled.ensemble, analysis.sketch.cells
    time = model.times[:DRAWS].mean(0).numpy() - model.origin
    # The draws of a part of the cells are not those of the whole, and a large fit's own come a part at a time.
    reach = TIME_TOLERANCE * np.ptp(view.time) + view.time_sd[cells]
    # An outlier may lie before time zero, and be reported at it.
    return bool((np.abs(time.clip(0) - view.time[cells].clip(0)) <= reach).all())
