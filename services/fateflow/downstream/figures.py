"""The figures of `fateflow.pl`, as files."""

from collections.abc import Callable
from functools import partial

from fateflow.core.fit_view import FitView
from fateflow.model.saved import SavedFit
from fateflow.modules.markers import Markers
from fateflow.pl import _checks, _cycle, _flow, _genes, _modules, _samples
from fateflow.pl.canvas import FigureFolder
from fateflow.rpc.job import Job

# Those that go into papers. A second drawing more than doubles a figure's cost, and `fateflow.pl` gives any as vectors.
VECTOR_FIGURES = ("streamlines", "arrows", "fates", "module_timeline", "cbdir", "age", "conditions")


def save_figures(view: FitView, fit: SavedFit, basis: str, genes: list[int], job: Job) -> None:
    """`genes` are the fitted ones to draw."""
    adata, tables, distinct = view.adata, view.analyses, Markers.of(view).distinct
    portraits = _modules.Portraits(view, basis, distinct)
    plots: dict[str, Callable[[], object]] = {
        "streamlines": partial(_flow.streamlines, adata, basis=basis),
        "arrows": partial(_flow.arrows, adata, basis=basis),
        "time": partial(_flow.time, adata, basis=basis),
        "module_timeline": partial(_modules.module_timeline, adata),
        "transcription": partial(_modules.transcription, adata),
        "comparison": partial(_checks.comparison, adata),
        "speed": partial(_flow.speed, adata, basis=basis),
        "trends": partial(_genes.trends, adata),
        "cascade": partial(_genes.cascade, adata),
        "phase_portraits": partial(_genes.draw_portraits, view, genes),
        "loss": partial(_checks.loss, fit),
        "technical_terms": partial(_checks.technical_terms, fit),
        **{f"module_{module}": partial(portraits.draw, module) for module in distinct},
    }
    for name, has_data, plot in (
        ("transition_times", tables["transitions"]["same_lineage"].any(), partial(_flow.transitions, adata)),
        ("cbdir", "cbdir" in tables, partial(_flow.cbdir, adata)),
        ("fates", "macrostates" in tables, partial(_flow.fates, adata, basis=basis)),
        ("commitment", "macrostates" in tables, partial(_flow.commitment, adata, basis=basis)),
        ("cycle", "cycle_phases" in tables, partial(_cycle.cycle, adata, basis=basis)),
        ("age", "age" in tables, partial(_samples.age, adata)),
        ("conditions", "conditions" in tables, partial(_samples.conditions, adata)),
    ):
        if has_data:
            plots[name] = plot
    figures = FigureFolder(job.folder, job.warn)
    for done, (name, draw) in enumerate(plots.items(), start=1):
        with figures.saving(name, vector=name in VECTOR_FIGURES):
            draw()
        job.progress("Drawing", done, len(plots))
