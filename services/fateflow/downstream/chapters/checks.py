"""Checks on the fit: its training, its technical terms, and what simpler methods see in the same cells."""

import numpy as np
import pandas as pd

from fateflow.downstream.findings import Findings
from fateflow.downstream.inputs.study import Study
from fateflow.downstream.plots.scene import Scene
from fateflow.model.ensemble import Model
from fateflow.modules.activity import Modules
from fateflow.modules.comparison import leiden_agreement, loading_correlations
from fateflow.modules.mofa import mofa_factors
from fateflow.pl import _checks as plots
from fateflow.posterior.file import SavedFit


def record_comparison(
    study: Study,
    model: Model,
    modules: Modules,
    distinct: list[int],
    leiden: dict[float, np.ndarray],
    scene: Scene,
    findings: Findings,
) -> None:
    findings.record("leiden", leiden_agreement(leiden, modules.cell_shares))
    findings.cells |= {f"leiden_{key}": pd.Categorical(labels.astype(str)) for key, labels in leiden.items()}
    factors = mofa_factors(study.fitted, study.settings.seed) if study.settings.mofa else None
    plots.comparison(scene, modules.normalised, distinct, leiden, factors)
    if factors is None:
        findings.skipped["mofa"] = "MOFA factors were not asked for (--mofa)."
        return
    numbers = 1 + np.arange(factors.values.shape[1])
    values = pd.DataFrame(factors.values, study.fitted.obs.index[factors.cells], [f"factor_{n}" for n in numbers])
    findings.write("mofa_factors", values.reset_index(names="cell"))
    correlations = loading_correlations(factors.loadings, model.mean.signature.numpy())[distinct]
    table = pd.DataFrame(correlations, pd.Index(distinct, name="module"), pd.Index(numbers, name="factor"))
    rows = table.stack().reset_index(name="pearson_r")
    findings.record("mofa", rows, rows.loc[rows["pearson_r"].abs().groupby(rows["module"]).idxmax()])


def record_quality(fit: SavedFit, findings: Findings) -> None:
    *_, before, last = (part.mean() for part in np.array_split(fit.loss, 8))
    findings.summary["last_change_of_loss"] = float(abs(last / before - 1))
    plots.loss(findings.folder, fit.loss)
    plots.technical_terms(findings.folder, fit)
