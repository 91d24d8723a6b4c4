"""What cells are compared with, from a saved fit of either format."""

import numpy as np
import torch
from torch import Tensor

from fateflow.model.fixed import GENE_FACTORS, module_and_progress
from fateflow.model.introns import FIRST_SHAPE
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.places import Places
from fateflow.model.placing import Reference
from fateflow.model.posterior import Posterior
from fateflow.model.saved import SavedFit
from fateflow.model.train import TRAINING_PLACES
from fateflow.settings.fit import FitSettings


@one_torch_thread()
def reference_of(fit: SavedFit, places_per_module: int) -> Reference:
    posterior, priors = fit.posterior, FitSettings(prior=fit.record["settings"]["prior"]).priors
    sites = dict(posterior.centre().sites)
    if posterior.format_version == 1:
        unspliced, spliced = sites["capture"]
        sites["signature"] = sites["signature"] * spliced * (posterior.scale["signature"].square() / 2).exp()
        sites["intron_capture"], sites["detected_ambient"] = unspliced / spliced, sites["ambient"] * sites["capture"]
        sites["place_shares"], sites["intron_shape"] = _shares_of_cells(posterior), torch.tensor(FIRST_SHAPE)
    else:  # The centre is a signature's median, and counts follow its mean.
        variance = sum(posterior.factors[name][:, : posterior.tree.modules].square().sum(2) for name in GENE_FACTORS)
        sites["signature"] = sites["signature"] * torch.exp(torch.as_tensor(variance).T / 2)
    return Reference.of(sites, Places(posterior.tree, places_per_module), priors.cell_detection_shape)


def training_places(posterior: Posterior) -> np.ndarray:
    """(cells,) the nearest of the places for which a fit holds the shares of its cells."""
    module, progress = map(torch.from_numpy, module_and_progress(posterior))
    return Places(posterior.tree, TRAINING_PLACES).nearest(module, progress).numpy()


def _shares_of_cells(posterior: Posterior) -> Tensor:
    cells = np.bincount(training_places(posterior), minlength=posterior.tree.modules * TRAINING_PLACES) + 1
    return torch.from_numpy(cells / cells.sum()).float()
