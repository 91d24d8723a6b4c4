"""From a job's files to checked input."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack

from fateflow.errors import InputError
from fateflow.io.expression import read_expression
from fateflow.io.h5ad import open_anndata
from fateflow.io.string_db import read_string
from fateflow.landscape.experiment import Experiment, checked_experiment
from fateflow.landscape.velocity import VelocityFit
from fateflow.rpc.job import Input
from fateflow.settings.uncertainty import UncertaintySettings


def read_experiment(
    inputs: Mapping[str, Input], settings: UncertaintySettings, warn: Callable[[str], None]
) -> Experiment:
    if ("string_links" in inputs) != ("string_info" in inputs):
        raise InputError("The network needs both of STRING's files. Give --string-links and --string-info.")
    string = read_string(inputs["string_links"], inputs["string_info"]) if "string_links" in inputs else None
    source, fit = read_expression(inputs["expression"].path, inputs["expression"].name, settings, warn), None
    with ExitStack() as files:
        if file := inputs.get("velocity"):
            fit = VelocityFit.of(files.enter_context(open_anndata(file.path, file.name)), file.name, settings.embedding)
        return checked_experiment(source, fit, string, settings, warn)
