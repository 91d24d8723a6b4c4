"""The whole mapping, as the job and `tl.spatial` both call it."""

import functools
import logging
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch

from fateflow.core.checkpoint import Checkpoint
from fateflow.core.devices import on_device
from fateflow.core.progress import Listener
from fateflow.settings.spatial import SpatialSettings
from fateflow.settings.spelling import option
from fateflow.tissue.adequacy import CAUTIONS, explained_share, verdict_on
from fateflow.tissue.alignment import Alignment
from fateflow.tissue.confusion import confused_groups, pair_table, split_sds
from fateflow.tissue.guide import describe
from fateflow.tissue.model import Tissue
from fateflow.tissue.results import TissueMap
from fateflow.tissue.train import SETTLED_CHANGE, train

logger = logging.getLogger(__name__)

VALUES_PER_THREAD = 4_000_000  # On fewer, threads mostly wait for each other.


def map_modules(
    alignment: Alignment, settings: SpatialSettings, listener: Listener, checkpoint: Checkpoint
) -> TissueMap:
    filled, (spots, genes) = alignment.depth > 0, alignment.counts.shape
    logger.info("Mapping %d modules onto %s spots, with %s genes.", len(alignment.modules), f"{spots:,}", f"{genes:,}")
    counts, slide = alignment.counts[filled], alignment.slide[filled]
    tissue = Tissue(counts, slide, alignment.signatures, settings.cells_per_spot, settings.detection_shape)
    threads = min(settings.thread_count, math.ceil(spots * genes / VALUES_PER_THREAD))
    progress = functools.partial(listener.progress, "Mapping")
    with _torch_for_training(threads):
        device, trained = on_device(
            settings.device, lambda place: (place, train(tissue, settings, place, checkpoint, progress)), listener.warn
        )
    if not trained.settled:
        listener.warn(f"The map had not settled after {settings.map_steps:,} steps. Raise {option('map_steps')}.")

    statistics = {}
    for name, values in describe(*trained.abundance).items():
        statistics[name] = np.zeros((spots, len(alignment.modules)))
        statistics[name][filled] = values
    explained, pairs = _checks(alignment, statistics["mean"], settings.seed)
    for name, share in explained.items():
        finding = f"The signatures explain {share:.0%} of the pattern on the slide '{name}'."
        if caution := CAUTIONS.get(verdict_on(share)):
            listener.warn(f"{finding} {caution}")
        else:
            logger.info("%s", finding)
        if groups := confused_groups(pairs[name], alignment.modules.index):
            listed = "; nor ".join(", ".join(group).replace("_", " ") for group in groups)
            logger.info("The slide '%s' cannot tell apart %s.", name, listed)
    training = {"steps": len(trained.loss), "blocks": trained.blocks, "settled": trained.settled, "device": device.type}
    course = {"loss": trained.loss, "change": trained.change, "settled_below": SETTLED_CHANGE}
    return TissueMap(alignment, statistics, explained, pairs, training, course)


@contextmanager
def _torch_for_training(threads: int) -> Iterator[None]:
    """Denormal numbers become 0, since a CPU is a hundred times slower on them. The caller's state comes back."""
    flushed, before = sys.float_info.min / 2 == 0, torch.get_num_threads()
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(flushed)


def _checks(alignment: Alignment, abundance: np.ndarray, seed: int) -> tuple[dict[str, float], dict[str, pd.DataFrame]]:
    """For each slide, the share that the signatures explain, and how well it tells them apart."""
    shares, pairs, rng = {}, {}, np.random.default_rng(seed)
    for name in alignment.slides:
        rows = alignment.rows_of(name)[alignment.depth[alignment.rows_of(name)] > 0]
        shares[name] = explained_share(alignment.counts[rows], alignment.signatures, abundance[rows].mean(0), rng)
        sds = split_sds(alignment.counts[rows], alignment.signatures, abundance[rows], rng)
        pairs[name] = pair_table(sds, pd.DataFrame(abundance[rows], columns=alignment.modules.index))
    return shares, pairs
