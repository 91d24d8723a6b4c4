"""The whole analysis, as the job and `tl.uncertainty` both call it."""

from fateflow.core.progress import Listener
from fateflow.landscape.analysis import analyse
from fateflow.landscape.experiment import Experiment
from fateflow.landscape.stored import Landscape
from fateflow.landscape.structure import find_structure
from fateflow.landscape.summary import cautions, summarise
from fateflow.landscape.tables import tabulate


def measure_landscape(experiment: Experiment, listener: Listener) -> Landscape:
    analysis = analyse(experiment, find_structure(experiment, listener), listener)
    summary = summarise(analysis)
    for caution in cautions(summary):
        listener.warn(caution)
    return Landscape(tabulate(analysis), summary)
