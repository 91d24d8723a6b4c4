"""The job of the spatial service. The input is checked before torch is imported, which takes seconds."""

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

    from fateflow.spatial.write import write_map
    from fateflow.tissue.mapping import map_modules

    summary = write_map(map_modules(alignment, settings, job, checkpoint), job.folder, job.warn)
    job.summarise("spatial", settings, LIBRARIES, summary)
    checkpoint.remove()
