"""What the modules are: their cells, markers, factors, gene sets and promoters."""

import numpy as np
import pandas as pd

from fateflow.downstream.chapters.flow import Space
from fateflow.downstream.findings import Findings
from fateflow.downstream.inputs.study import Study
from fateflow.downstream.plots.scene import Scene
from fateflow.flow.graph import separate_arrows
from fateflow.model.ensemble import Model
from fateflow.modules.activity import STATES, Modules
from fateflow.modules.binding import promoter_binding
from fateflow.modules.flags import CYCLE_GENES, flag_modules
from fateflow.modules.overlap import enrichment, risk_overlap
from fateflow.modules.transcription import transcription_rates
from fateflow.pl import _modules as plots
from fateflow.rpc.job import Job

NAMED_GENES, NAMED_SETS = 10, 5
BINDING_FACTORS = 20
NEAR_PEAK = 0.8
DEFAULT_PLOTTED_GENES = 6

Rankings = dict[int, np.ndarray]  # Genes by module, best first.


def record_modules(
    study: Study, model: Model, modules: Modules, space: Space, scene: Scene, findings: Findings, job: Job
) -> pd.DataFrame:
    """Returns the table of modules. Only the distinct ones are tested and drawn."""
    genes, table = study.fitted.genes, _module_table(study, model, modules, scene)
    rankings = {module: modules.ranking[module] for module in table["module"][table["status"] == "distinct"]}
    listed = {module: ranking[np.isin(ranking, study.factors)] for module, ranking in rankings.items()}
    # The top of a short list would include factors that the module hardly makes.
    factors = {m: ranked[modules.scores[m, ranked] > modules.scores[m].mean()] for m, ranked in listed.items()}
    named = {
        kind: [genes[ranked.get(module, [])[:NAMED_GENES]].tolist() for module in table["module"]]
        for kind, ranked in (("markers", rankings), ("factors", factors))
    }
    findings.record(
        "modules", table.assign(**{k: list(map(", ".join, v)) for k, v in named.items()}), table.assign(**named)
    )
    findings.write("markers", _ranked(rankings, modules, genes))
    if len(study.factors):
        findings.write("factors", _ranked(listed, modules, genes))
    _record_gene_tests(study, modules, rankings, factors, findings)

    arrows = _module_arrows(modules, space, scene)
    _record_cells(study, modules, arrows, findings)
    plots.timeline(scene, modules, list(rankings), study.ages)
    best = list(dict.fromkeys(ranking[0] for ranking in rankings.values()))
    plotted = study.plotted_genes or [part[0] for part in np.array_split(best, min(len(best), DEFAULT_PLOTTED_GENES))]
    rates = transcription_rates(model, scene.lineages, plotted, genes)
    findings.write("transcription", rates)
    plots.transcription(scene, rates)
    _draw_modules(study, modules, rankings, factors, arrows, scene, job)
    return table


def _module_table(study: Study, model: Model, modules: Modules, scene: Scene) -> pd.DataFrame:
    cycle_genes = study.names.find_all(CYCLE_GENES.split())
    flags = flag_modules(modules, model.mean.signature.numpy(), cycle_genes, study.fitted.genes)
    near_peak = modules.activation >= NEAR_PEAK * modules.activation.max(0)
    places = {
        "module": range(modules.count),
        "follows": pd.array([parent if parent >= 0 else None for parent in model.tree.parents], "Int64"),
        "lineages": ["; ".join(np.array(scene.lineages.names)[passes]) for passes in scene.lineages.paths.T],
        "switch_on": model.mean.switch_on.numpy() - model.origin,
        "switch_off": model.mean.switch_off.numpy() - model.origin,
        "peak_cluster": pd.DataFrame(near_peak).groupby(scene.clusters, observed=True).sum().idxmax(),
        "share_of_rna": modules.shares,
    }
    return pd.DataFrame(places).join(flags)


def _ranked(rankings: Rankings, modules: Modules, genes: np.ndarray) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            {"module": m, "rank": 1 + np.arange(len(own)), "gene": genes[own], "score": modules.scores[m, own]}
        )
        for m, own in rankings.items()
    )


def _record_gene_tests(
    study: Study, modules: Modules, rankings: Rankings, factors: Rankings, findings: Findings
) -> None:
    genes = study.fitted.genes
    if study.gene_sets:
        table = enrichment(rankings, modules.count, study.gene_sets, genes)
        findings.record("enrichment", table, table.groupby("module").head(NAMED_SETS))
    if study.risk_genes:
        findings.record("risk_genes", risk_overlap(rankings, study.risk_genes, genes))
    if "binding" not in findings.skipped:
        top = {module: ranked[:BINDING_FACTORS] for module, ranked in factors.items()}
        binding = promoter_binding(rankings, top, study.motifs, study.promoters, genes)
        findings.record("binding", binding.factors)
        findings.record("module_binding", binding.modules)


def _module_arrows(modules: Modules, space: Space, scene: Scene) -> np.ndarray:
    """(cells, M, 2). A cosine knows no length, so each arrow fades with its module's speed in that cell."""
    speed = np.column_stack([field.speed for field in modules.headings])
    strength = speed / speed.max(0).clip(1e-30)
    return separate_arrows(space.links, space.places, modules.headings, scene.map.points) * strength[:, :, None]


def _record_cells(study: Study, modules: Modules, arrows: np.ndarray, findings: Findings) -> None:
    for module in range(modules.count):
        findings.cells |= {
            f"module_{module}_activation": modules.activation[:, module],
            f"module_{module}_normalised": modules.normalised[:, module],
            f"module_{module}_state": pd.Categorical.from_codes(modules.states[:, module], STATES),
        }
        findings.elements[f"obsm/module_{module}_velocity_{study.settings.basis}"] = arrows[:, module]
    findings.elements["varm/marker_score"] = modules.scores.T.astype(np.float32)


def _draw_modules(
    study: Study, modules: Modules, rankings: Rankings, factors: Rankings, arrows: np.ndarray, scene: Scene, job: Job
) -> None:
    shown = {}
    for module, (best, second, *_) in rankings.items():
        factor = [gene for gene in factors[module][:2] if gene != best]
        shown[module] = {"marker": best} | ({"factor": factor[0]} if factor else {"second marker": second})
    wanted = sorted({gene for roles in shown.values() for gene in roles.values()})
    counts = dict(zip(wanted, study.fitted.relative_counts(wanted).T, strict=True))
    for done, (module, roles) in enumerate(shown.items(), start=1):
        panels = {f"{study.fitted.genes[gene]} ({role}), log counts": counts[gene] for role, gene in roles.items()}
        plots.portrait(scene, modules, module, arrows[:, module], panels)
        job.progress("Drawing modules", done, len(shown))
