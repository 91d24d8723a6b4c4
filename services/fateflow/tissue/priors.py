"""cell2location's Pyro model, loaded from its one file and without the rest of the package.

Importing the package would change, for the whole process, how torch constrains positive parameters. It would also
import umap, which compiles kernels for a minute.
"""

import warnings
from importlib import metadata, util
from typing import Any

MODEL_FILE = "cell2location/models/_cell2location_module.py"


def _load_model() -> Any:
    path = str(metadata.distribution("cell2location").locate_file(MODEL_FILE))
    spec: Any = util.spec_from_file_location("cell2location_model", path)
    module = util.module_from_spec(spec)
    with warnings.catch_warnings():  # What it imports adds filters.
        spec.loader.exec_module(module)
    return module.LocationModelLinearDependentWMultiExperimentLocationBackgroundNormLevelGeneAlphaPyroModel


Cell2location = _load_model()
