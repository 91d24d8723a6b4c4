"""`prepare` on files: read the inputs, run the steps of `qc`, and write the results."""

import logging
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from anndata import AnnData

from fateflow.core.packed import in_memory
from fateflow.core.progress import Quiet
from fateflow.core.startup import writable_caches
from fateflow.errors import InputError
from fateflow.io.annotations import read_annotations
from fateflow.io.count_sources import Source, digests_of
from fateflow.io.outputs import step_output
from fateflow.io.paths import PathLike, distinct_names
from fateflow.io.provenance import write_summary
from fateflow.io.safe_csv import write_table
from fateflow.io.safe_hdf5 import write_h5ad
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import LAYERS
from fateflow.qc.samples import Input
from fateflow.qc.steps import prepare_cells
from fateflow.settings.prepare import PrepareSettings

logger = logging.getLogger(__name__)

COUNTS_FILE = "counts.h5ad"
LIBRARIES = ("anndata", "igraph", "numpy", "pandas", "scipy")


class _Logged(Quiet):
    def warn(self, text: str) -> None:
        logger.warning("Warning: %s", text)
        super().warn(text)


def prepare(
    counts: PathLike | Iterable[PathLike], out: PathLike, *, annotations: PathLike | None = None, **options: Any
) -> AnnData:
    """Turn one or more inputs of counts into clean, clustered cells, write them to `out`, and return them.

    Parameters
    ----------
    counts
        h5ad, h5mu or loom files, zarr stores, or folders written by STARsolo, alevin-fry, kb-python or dnbc4tools.
    out
        Folder for `counts.h5ad`, `summary.json`, `markers.csv`, `dropped_cells.csv` and `dropped_genes.csv`.
    annotations
        An annotated h5ad, or a table with a row per cell. Cells that it does not list are dropped.
    options
        Fields of `PrepareSettings`, such as `keep_clusters=["Ductal", "Beta"]`.
    """
    if isinstance(counts, AnnData):
        raise InputError("This function takes paths. For an AnnData, call fateflow.pp.prepare.")
    cells = write_prepared(counts, Path(out), annotations, PrepareSettings.checked(options))
    cells.X = in_memory(cells.X)
    for layer in LAYERS:
        cells.layers[layer] = in_memory(cells.layers[layer])
    return cells


def write_prepared(
    counts: PathLike | Iterable[PathLike], out: Path, annotations: PathLike | None, settings: PrepareSettings
) -> AnnData:
    """The cells that are returned hold `PackedCounts`."""
    listener = _Logged()
    log = DropLog(listener)
    sources = [Source.locate(Path(path)) for path in ([counts] if isinstance(counts, str | os.PathLike) else counts)]
    inputs = _inputs(sources, settings, log)
    paths = [source.path for source in sources] + ([Path(annotations)] if annotations else [])
    with step_output(out, "prepare", paths) as folder, writable_caches():
        annotated = read_annotations(Path(annotations), settings, log.warn) if annotations else None
        prepared = prepare_cells(inputs, annotated, settings, log)
        digests = digests_of(paths)
        write_h5ad(prepared.cells, folder / COUNTS_FILE)
        write_table(prepared.markers, folder / "markers.csv")
        write_table(log.dropped_cells(), folder / "dropped_cells.csv")
        write_table(log.dropped_genes(), folder / "dropped_genes.csv")
        write_summary(
            folder,
            step="prepare",
            settings=settings,
            inputs=digests,
            libraries=LIBRARIES,
            warnings=listener.warnings,
            results=prepared.summary,
        )
    cells = prepared.cells
    logger.info(
        "Kept %s cells in %d clusters, and %s genes: %s",
        *(f"{cells.n_obs:,}", len(prepared.summary["clusters"]), f"{cells.n_vars:,}", out / COUNTS_FILE),
    )
    return cells


def _inputs(sources: Sequence[Source], settings: PrepareSettings, log: DropLog) -> list[Input]:
    samples = settings.sample_name or [source.sample_name for source in sources]
    if len(samples) != len(sources):
        raise InputError(f"{len(sources)} inputs but {len(samples)} --sample-name. Give one for each input, in order.")
    places = [source.path.resolve() for source in sources]
    if twice := [source.given for source, place in zip(sources, places, strict=True) if places.count(place) > 1]:
        raise InputError(f"{twice[0]} and {twice[1]} are the same counts. Give each input once.")
    given = [str(source.given.absolute()) for source in sources]
    names = distinct_names(given)
    return [
        Input(names[path], partial(source.read, names[path], settings, log), sample, bool(settings.sample_name))
        for source, path, sample in zip(sources, given, samples, strict=True)
    ]
