"""The jobs of the fit service. The input is checked before torch is imported, so that a refusal takes no time."""

import logging
import shutil
from typing import TYPE_CHECKING

import numpy as np

from fateflow.core.dataset import Dataset, without_empty
from fateflow.core.limits import has_layers
from fateflow.core.progress import Quiet
from fateflow.errors import InputError
from fateflow.fit.read import AS_WRITTEN, open_dataset, read_direction, read_reference
from fateflow.fit.shards import SHARD_FILE, read_shards, save_shard
from fateflow.io.checkpoint import CheckpointFile
from fateflow.io.signatures import load_signatures
from fateflow.lineage.course import Course
from fateflow.lineage.layout import lay_out
from fateflow.lineage.problem import FitProblem
from fateflow.model.project.problem import ProjectionProblem
from fateflow.model.project.sketch import sketched, training_sketch
from fateflow.rpc.job import Job
from fateflow.settings.fit import FitSettings
from fateflow.settings.project import PlaceSettings, ProjectSettings
from fateflow.settings.spelling import flag

if TYPE_CHECKING:
    from fateflow.model.saved import SavedFit

logger = logging.getLogger(__name__)

LIBRARIES = ("anndata", "numpy", "scipy", "torch")


def run(job: Job, settings: FitSettings) -> None:
    source, saved, shards = job.inputs["counts"], None, []
    if "posterior" in job.inputs:
        saved = _saved_fit(job)
        settings = _as_trained(saved, settings, job)
        shards = read_shards(job.repeated_input("placed"), job.inputs["posterior"])
    with open_dataset(source.path, source.name, _batch_key(saved) if saved else settings.batch_key, job) as dataset:
        chosen = None if saved else training_sketch(dataset, settings, job)
        sketch = chosen.cells if chosen else _sketch_of(saved)
        problem = FitProblem.checked(_trained_cells(dataset, sketch, saved, job), settings, job)

        from fateflow.core.devices import require_device
        from fateflow.fit.write import training_of, write_fit
        from fateflow.model.project.atlas import Atlas, place_shard, with_sketch
        from fateflow.model.project.stream import joined
        from fateflow.model.results import summarise
        from fateflow.posterior.file import POSTERIOR_FILE, save_fit

        require_device(settings.device)
        counts, path = problem.dataset.counts, job.folder / POSTERIOR_FILE
        logger.info("Testing the direction on %s cells and %s genes.", f"{counts.cells:,}", f"{counts.genes:,}")
        course = problem.course()
        fit = saved or _train(job, problem, course)
        if chosen:
            fit = with_sketch(fit, chosen, problem)
        if settings.train_only:
            save_fit(fit, path)
            job.summarise("fit", settings, LIBRARIES, {"training": training_of(fit)})
        elif sketch is None:
            shutil.copyfile(job.inputs["posterior"].path, path) if saved else save_fit(fit, path)
            job.publish()
            results = summarise(problem, course, fit, job)
            job.summarise("fit", settings, LIBRARIES, write_fit(job, problem, problem.whole, fit, results))
        else:
            placement = joined(shards) or place_shard(fit, dataset, 1, 1, job, settings.thread_count)
            atlas = Atlas.of(fit, dataset, placement, job, keep_empty=False)
            save_fit(atlas.fit, path)
            job.publish()
            results = atlas.results(problem, course, job)
            summary = write_fit(job, problem, atlas.dataset, atlas.fit, results)
            summary["sketch"] = {"cells": len(sketch), "has_layers": has_layers(summary["cells"], settings.all_layers)}
            job.summarise("fit", settings, LIBRARIES, summary)
    CheckpointFile(job.checkpoint).remove()
    if not settings.train_only:
        for row in results.direction["transitions"]:
            logger.info("  %s -> %s: z = %.1f, %s", row["from"], row["to"], row["z"], row["verdict"])
        logger.info("Direction: %s. %s", results.direction["verdict"], results.direction["message"])


def project(job: Job, settings: ProjectSettings) -> None:
    source, posterior, stored = (job.inputs[role] for role in ("counts", "posterior", "signatures"))
    reference, direction = read_reference(job.inputs["velocity"]), read_direction(job.inputs["summary"])
    signatures = load_signatures(stored.path, stored.name)
    with open_dataset(source.path, source.name, settings.batch_key, job) as dataset:
        problem = ProjectionProblem.checked(dataset, reference, settings, job)

        from fateflow.fit.write import write_projection
        from fateflow.model.project.projection import project_cells
        from fateflow.posterior.file import POSTERIOR_FILE, load_fit, save_fit

        known = load_fit(posterior.path, name=posterior.name)
        if (known.cells, known.genes) != (list(map(str, reference.adata.obs_names)), list(reference.genes)):
            raise InputError(f"{posterior.name} and {reference.name} are not of one fit. {AS_WRITTEN}")
        placed = project_cells(problem, known, job, keep_empty=False)
        save_fit(placed.fit, job.folder / POSTERIOR_FILE)
        job.summarise("project", settings, LIBRARIES, write_projection(job, problem, placed, signatures, direction))
    logger.info("%s", placed.differences["message"])


def place(job: Job, settings: PlaceSettings) -> None:
    from fateflow.model.project.atlas import place_shard

    source, saved = job.inputs["counts"], _saved_fit(job)
    with open_dataset(source.path, source.name, _batch_key(saved), Quiet()) as dataset:  # The gathering warns, once.
        placement = place_shard(saved, dataset, settings.shard, settings.shards, job, settings.thread_count)
    save_shard(placement, settings.shard, settings.shards, job.inputs["posterior"], job.folder / SHARD_FILE)
    job.summarise("place", settings, LIBRARIES, {"cells": len(placement.get("misfit", ()))})


def _train(job: Job, problem: FitProblem, course: Course) -> "SavedFit":
    from fateflow.model.fitting import fit_model

    settings = problem.settings
    layout = lay_out(course, settings.modules, not settings.no_branches, job)
    fit = fit_model(problem, layout, course.steps, job, CheckpointFile(job.checkpoint))
    fit.record["counts_sha256"] = job.inputs["counts"].digest
    fit.record["settings"]["train_only"] = False  # It is no property of the fit.
    return fit


def _trained_cells(dataset: Dataset, sketch: np.ndarray | None, saved: "SavedFit | None", job: Job) -> Dataset:
    if sketch is not None:
        return sketched(dataset, sketch)
    dataset = dataset.loaded()
    if saved and len(saved.cells) == len(dataset.obs):  # Format 1 kept the empty cells.
        return dataset
    return without_empty(dataset, dataset.is_empty, job)


def _saved_fit(job: Job) -> "SavedFit":
    from fateflow.posterior.file import load_fit

    saved, source = job.inputs["posterior"], job.inputs["counts"]
    fit = load_fit(saved.path, name=saved.name)
    if fit.record.get("counts_sha256") != source.digest:
        raise InputError(f"{saved.name} is not a fit of {source.name}. Give the counts that it was trained on.")
    return fit


def _as_trained(fit: "SavedFit", given: FitSettings, job: Job) -> FitSettings:
    """A saved fit's settings, but for those that say only how to run and what to write."""
    own = {"threads": given.threads, "device": "cpu"} | ({"all_layers": True} if given.all_layers else {})
    settings = FitSettings.checked(fit.record["settings"] | own)
    changed = [name for name, value in given if value not in (getattr(settings, name), getattr(FitSettings(), name))]
    if ignored := [flag(name) for name in changed if name != "device"]:
        job.warn(f"A saved posterior keeps its own settings, so {', '.join(ignored)} had no effect.")
    return settings


def _batch_key(fit: "SavedFit") -> str | None:
    return fit.record["settings"]["batch_key"] or ("none" if fit.batches == ["all"] else None)


def _sketch_of(fit: "SavedFit | None") -> np.ndarray | None:
    return np.array(fit.record["sketch"]["cells"]) if fit and "sketch" in fit.record else None
