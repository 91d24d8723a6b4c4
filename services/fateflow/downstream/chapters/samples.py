"""The fit against what the user knows of the samples: their age and their condition."""

import numpy as np

from fateflow.downstream.findings import Findings
from fateflow.downstream.inputs.study import Study
from fateflow.downstream.plots.scene import Scene
from fateflow.flow.age import LEAST_CLUSTERS, time_against_age
from fateflow.modules.activity import Modules
from fateflow.modules.conditions import Measure, compare_conditions
from fateflow.pl import _samples as plots


def record_age(study: Study, leiden: np.ndarray, scene: Scene, findings: Findings) -> None:
    if study.ages is None:
        return
    clusters, correlations = time_against_age(scene.time, study.ages, leiden, scene.lineages)
    if correlations["pearson_r"].isna().all():
        findings.skipped["age"] = f"No lineage has {LEAST_CLUSTERS} Leiden clusters that differ in '{study.age_key}'."
        return
    findings.write("age_clusters", clusters)
    findings.record("age", correlations)
    findings.summary["age_key"] = study.age_key
    plots.age(scene, clusters, correlations, str(study.age_key))


def record_conditions(study: Study, modules: Modules, distinct: list[int], scene: Scene, findings: Findings) -> None:
    if study.design is None:
        return
    times = [
        Measure("time", name, np.where(scene.lineages.members(lineage), scene.time, np.nan))
        for lineage, name in enumerate(scene.lineages.names)
    ]
    activations = [Measure("activation", f"module {m}", modules.normalised[:, m].astype(float)) for m in distinct]
    comparison = compare_conditions([*times, *activations], study.design)
    if comparison.contrasts.empty:
        findings.skipped["conditions"] = f"The control and the other values of '{study.design.key}' have too few cells."
        return
    findings.write("condition_samples", comparison.samples)
    findings.write("condition_means", comparison.means)
    findings.record("conditions", comparison.contrasts)
    findings.summary["condition_key"] = study.design.key
    plots.conditions(scene, comparison, list(study.design.conditions.categories))
