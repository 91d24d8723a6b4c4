"""The posterior that training starts from, read off an ordering of the cells."""

import math

import numpy as np
import torch

from fateflow.core.counts import Counts, group_sums
from fateflow.lineage.layout import Layout
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.posterior import Posterior
from fateflow.settings.priors import Priors

HOURS_PER_MODULE = 2.0  # Long enough, at rates near 1/h, for a module to leave its mark on the spliced counts.
TRAIL = 0.6  # Spliced RNA trails transcription by about this many modules.
START_SCALE = 0.05
BATCH_DETECTION = 0.5  # Of the deepest batch: the mean of its prior.


def starting_posterior(counts: Counts, layout: Layout, priors: Priors) -> Posterior:
    """Each module starts with the mean counts of its stretch of the layout."""
    depth = np.maximum(counts.layer_totals.sum(0), 1)
    batch_depth = np.array([np.median(depth[counts.batch == batch]) for batch in range(counts.batches)])
    batch_detection = BATCH_DETECTION * batch_depth / batch_depth.max()

    tree, stretch, modules = ModuleTree(layout.parents), layout.module, len(layout.parents)
    place = tree.depth.numpy()[stretch] + layout.progress + TRAIL
    # A stretch can differ from the rest in size for biological reasons, so detection is taken within it.
    relative = depth / batch_depth[counts.batch]
    cells = np.maximum(np.bincount(stretch, minlength=modules), 1)
    relative /= (np.bincount(stretch, relative, modules) / cells)[stretch]
    detection = relative * batch_detection[counts.batch]

    unspliced, spliced = (group_sums(layer, stretch, modules) for layer in (counts.unspliced, counts.spliced))
    overall = (spliced.sum(0) + 1) / detection.sum()
    signature = (spliced + overall) / (np.bincount(stretch, detection, modules)[:, None] + 1) + 0.01 * overall
    ratio = (unspliced.sum(0) + 1) / (spliced.sum(0) + 1)

    measured = counts.empty_droplet / batch_detection[:, None, None]
    ambient = np.where(np.isnan(measured), priors.ambient_level, measured)
    genes, batches = counts.genes, counts.batches
    hyperpriors = ("splicing_rate", "splicing_likeness", "degradation_rate", "degradation_likeness", "switch_speed")
    values = {name: getattr(priors, name) for name in (*hyperpriors, "switch_speed_sd")} | {
        "splicing": priors.splicing_rate / np.sqrt(ratio).clip(1 / 3, 3),
        "degradation": ratio,
        "gene_level": signature.mean(0),
        "signature": signature,
        "module_speed": np.full(modules, priors.switch_speed),
        "rise_and_fall": np.full((2, modules), priors.switch_speed),
        "time_scale": HOURS_PER_MODULE * modules / math.sqrt(priors.splicing_rate * priors.degradation_rate),
        "time_centre": place.mean() / modules,
        "time_spread": place.std() / modules,
        "switch_gap": np.full(modules, 1 / modules),
        "module_duration": np.where(tree.is_last.numpy(), 2, 1),
        "batch_detection": batch_detection / (1 - batch_detection),
        "layer_detection": np.ones((2, 1)),
        "gene_detection": np.ones((2, genes)),
        "ambient_evenness": np.full((2, 1), priors.ambient_evenness),
        "ambient_cv": np.ones((batches, 2, 1)),
        "ambient_level": ambient.mean(2, keepdims=True),
        "ambient": ambient,
        "count_evenness": np.full((2, 1), priors.count_evenness),
        "count_cv": np.full((2, genes), 1 / priors.count_evenness),
    }
    loc = {name: torch.tensor(np.log(value), dtype=torch.float32) for name, value in values.items()}
    cell_loc = torch.tensor(np.stack([place, np.log(relative)]), dtype=torch.float32)
    return Posterior(
        loc=loc,
        scale={
            name: torch.full_like(value, START_SCALE if value.numel() >= genes else 0.01) for name, value in loc.items()
        },
        cell_loc=cell_loc,
        cell_scale=torch.full_like(cell_loc, START_SCALE),
        batch=torch.from_numpy(counts.batch).long(),
        lineage=tree.first_lineage[stretch],
        tree=tree,
    )
