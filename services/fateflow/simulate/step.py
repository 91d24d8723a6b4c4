"""Writing a simulated experiment to a folder."""

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fateflow.io.outputs import step_output
from fateflow.io.provenance import write_summary
from fateflow.io.safe_hdf5 import write_h5ad
from fateflow.io.step_files import SIMULATED_READS
from fateflow.simulate.annotations import write_annotations
from fateflow.simulate.conditions import conditions_of
from fateflow.simulate.counts import simulate_counts
from fateflow.simulate.genome import draw_genes, write_reference
from fateflow.simulate.run import simulate_run
from fateflow.simulate.settings import SimulateSettings
from fateflow.simulate.slide import write_slide


def simulate(out: Path, settings: SimulateSettings) -> None:
    """Write `counts.h5ad` with the truth, a slide, an annotated genome and, with `settings.reads`, the reads."""
    reads = SIMULATED_READS if settings.reads else ()
    with step_output(out, "simulate", also=reads) as folder, threadpool_limits(settings.thread_count):
        truth = simulate_counts(
            settings.cells,
            settings.genes,
            settings.seed,
            settings.samples,
            settings.depth,
            settings.delay,
            settings.fates,
            settings.cycling,
        )
        if settings.samples > 1:
            truth.obs["condition"] = conditions_of(truth.obs["sample"])
        rng = np.random.default_rng([settings.seed, 2])
        upstream = write_annotations(truth, folder, rng)
        write_slide(truth, folder, np.random.default_rng([settings.seed, 3]))
        results = {}
        if settings.reads:
            truth, results["samples"] = simulate_run(truth, upstream, folder, settings)
        else:
            write_reference(draw_genes(truth.n_vars, rng), upstream, list(truth.var_names), folder, rng)
        write_h5ad(truth, folder / "counts.h5ad")
        write_summary(
            folder, step="simulate", settings=settings, inputs={}, libraries=["numpy"], warnings=[], results=results
        )
