"""The job of the spatial service. The input is checked before cell2location is imported, which takes many seconds."""

import importlib
import sys
from types import ModuleType

from fateflow.io.checkpoint import CheckpointFile
from fateflow.io.signatures import load_signatures
from fateflow.io.slides import read_slides
from fateflow.rpc.job import Job
from fateflow.settings.spatial import SpatialSettings
from fateflow.tissue.alignment import Alignment

LIBRARIES = ("anndata", "cell2location", "numpy", "pyro-ppl", "torch")


def run(job: Job, settings: SpatialSettings) -> None:
    signatures, checkpoint = job.inputs["signatures"], CheckpointFile(job.checkpoint)
    fit = load_signatures(signatures.path, signatures.name)
    alignment = Alignment.checked(
        fit, list(read_slides(job.repeated_input("slide_files"), job.warn)), settings, job.warn
    )

    import_cell2location_without_umap()
    from fateflow.spatial.write import write_map
    from fateflow.tissue.mapping import map_modules

    summary = write_map(map_modules(alignment, settings, job, checkpoint), job.folder, job.warn)
    job.summarise("spatial", settings, LIBRARIES, summary)
    checkpoint.remove()


def import_cell2location_without_umap() -> None:
    """It imports one function of umap, which compiles kernels for over a minute wherever numba's cache is cold.

    The tool that needs that function then no longer works, so this is only for a process of our own.
    """
    stand_in = ModuleType("umap.umap_")
    vars(stand_in)["fuzzy_simplicial_set"] = None
    sys.modules.setdefault(stand_in.__name__, stand_in)
    try:
        importlib.import_module("cell2location")
    finally:
        if sys.modules[stand_in.__name__] is stand_in:
            del sys.modules[stand_in.__name__]
