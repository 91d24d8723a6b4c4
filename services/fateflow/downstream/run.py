"""The downstream analyses, in order."""

import logging

import numpy as np

from fateflow.core.columns import moved_columns
from fateflow.core.neighbours import leiden_clusters, umap_layout
from fateflow.downstream.chapters import checks, flow, modules, samples
from fateflow.downstream.export import ANALYSIS_FILE, write_analysis
from fateflow.downstream.findings import Findings
from fateflow.downstream.inputs.fitted import Fitted
from fateflow.downstream.inputs.study import Study
from fateflow.downstream.plots.scene import Scene
from fateflow.errors import InputError
from fateflow.flow.lineages import Lineages
from fateflow.model.ensemble import Model
from fateflow.model.posterior import DRAWS
from fateflow.modules.activity import describe_modules
from fateflow.modules.comparison import PUBLISHED_RESOLUTION, RESOLUTIONS
from fateflow.pl.maps import CellMap
from fateflow.posterior.file import SavedFit, load_fit
from fateflow.rpc.job import Job

logger = logging.getLogger(__name__)

LIBRARIES = ("anndata", "biopython", "cellrank", "igraph", "matplotlib", "numpy", "scipy", "torch")
NEAR_NEIGHBOURS = 15  # For Leiden and UMAP.
TIME_TOLERANCE = 0.01  # Of the span of the times.


def analyse(job: Job, study: Study) -> None:
    settings, fitted = study.settings, study.fitted
    fit = load_fit(job.inputs["posterior"].path, name=job.inputs["posterior"].name)
    # The fit's own seed gives the very draws that its layers are the means of.
    model = Model(fit.posterior, max(settings.draws, DRAWS), fit.record["settings"]["seed"], fitted.time_origin)
    _require_one_fit(fit, model, fitted, job.inputs["posterior"].name)
    lineages = Lineages.of(model, fitted.clusters)
    near = fitted.neighbours[:, :NEAR_NEIGHBOURS], fitted.distances[:, :NEAR_NEIGHBOURS]
    embedding = umap_layout(fitted.components, *near, settings.seed) if study.embedding is None else study.embedding
    scene = Scene(job.folder, fitted.direction["verdict"], CellMap(embedding), fitted.clusters, fitted.time, lineages)
    findings = Findings(job.folder, study.skipped, {"verdict": scene.verdict, "lineages": lineages.names})
    if study.embedding is None:
        findings.elements["obsm/X_umap"] = embedding

    space = flow.Space.of(fitted, model)
    graph = flow.record_flow(study, model, space, scene, findings, job)
    activity = describe_modules(model, space.basis)
    table = modules.record_modules(study, model, activity, space, scene, findings, job)
    distinct = table["module"][table["status"] == "distinct"].tolist()
    logger.info("Comparing samples, and checking the fit.")
    leiden = {resolution: leiden_clusters(near[0], resolution, settings.seed) for resolution in RESOLUTIONS}
    samples.record_age(study, leiden[PUBLISHED_RESOLUTION], scene, findings)
    samples.record_conditions(study, activity, distinct, scene, findings)
    checks.record_comparison(study, model, activity, distinct, leiden, scene, findings)
    checks.record_quality(fit, findings)

    _write_cells(fitted, findings, job)
    write_analysis(fitted.path, job.folder / ANALYSIS_FILE, findings.elements, graph)
    job.summarise(
        "downstream",
        settings,
        [*LIBRARIES, *["mofapy2"] * settings.mofa],
        findings.summary | {"skipped": findings.skipped},
    )
    logger.info("%d of %d modules are distinct.", len(distinct), len(table))


def _require_one_fit(fit: SavedFit, model: Model, fitted: Fitted, name: str) -> None:
    time = model.times[:DRAWS].mean(0).numpy() - model.origin
    same_names = fit.cells == list(map(str, fitted.obs.index)) and fit.genes == list(fitted.genes)
    if not same_names or np.abs(time - fitted.time).max() > TIME_TOLERANCE * np.ptp(fitted.time):
        raise InputError(f"{name} and {fitted.name} are not of one fit. Give the folder as 'fateflow fit' wrote it.")


def _write_cells(fitted: Fitted, findings: Findings, job: Job) -> None:
    moved = moved_columns(fitted.obs, findings.cells)
    for name, kept in moved.items():
        job.warn(f"The input's column '{name}' is '{kept}' in {ANALYSIS_FILE}, which has its own.")
    obs = findings.elements["obs"] = fitted.obs.rename(columns=moved).assign(**findings.cells)
    cluster_key = findings.elements["uns/fit/cluster_key"] = moved.get(fitted.cluster_key, fitted.cluster_key)
    cells = obs[list(dict.fromkeys([cluster_key, "time", "time_sd", *findings.cells]))]
    findings.write("cells", cells.reset_index(names="cell" if cluster_key != "cell" else "barcode"))
