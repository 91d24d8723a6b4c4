"""The figures of `fateflow.pl`, as files."""

from collections.abc import Callable
from functools import partial

from fateflow.core.fit_view import FitView
from fateflow.model.saved import SavedFit
from fateflow.modules.markers import Markers
from fateflow.pl import _checks, _flow, _modules, _samples
from fateflow.pl.canvas import FigureFolder
from fateflow.rpc.job import Job


def save_figures(view: FitView, fit: SavedFit, basis: str, job: Job) -> None:
    adata, tables, distinct = view.adata, view.analyses, Markers.of(view).distinct
    portraits = _modules.Portraits(view, basis, distinct)
    plots: dict[str, Callable[[], object]] = {
        "streamlines": partial(_flow.streamlines, adata, basis=basis),
        "arrows": partial(_flow.arrows, adata, basis=basis),
        "time": partial(_flow.time, adata, basis=basis),
        "module_timeline": partial(_modules.module_timeline, adata),
        "transcription": partial(_modules.transcription, adata),
        "comparison": partial(_checks.comparison, adata),
        "loss": partial(_checks.loss, fit),
        "technical_terms": partial(_checks.technical_terms, fit),
        **{f"module_{module}": partial(portraits.draw, module) for module in distinct},
    }
    for name, has_data, plot in (
        ("transition_times", tables["transitions"]["same_lineage"].any(), partial(_flow.transitions, adata)),
        ("cbdir", "cbdir" in tables, partial(_flow.cbdir, adata)),
        ("fates", "macrostates" in tables, partial(_flow.fates, adata, basis=basis)),
        ("age", "age" in tables, partial(_samples.age, adata)),
        ("conditions", "conditions" in tables, partial(_samples.conditions, adata)),
    ):
        if has_data:
            plots[name] = plot
    figures = FigureFolder(job.folder, job.warn)
    for done, (name, draw) in enumerate(plots.items(), start=1):
        with figures.saving(name):
            draw()
        job.progress("Drawing", done, len(plots))
