"""All that training changes. Everything is a logarithm, unless it is marked."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fateflow.model.coordinates import SharedVector, as_sites, unpack_genes
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.sites import module_duration

EFFECT, AMBIENT = 0, 1  # The last axis of what belongs to a batch.


@dataclass(frozen=True)
class Estimate:
    shared: Tensor  # The shared vector, in float64.
    genes: Tensor  # (genes, M + 3)
    by_batch: Tensor  # (genes, 2, batches, 2) the batch's effect, and its ambient RNA as it is captured
    count_cv: Tensor  # (genes, 2)
    own_ratios: Tensor  # (genes, bystanders) of unspliced to spliced, as they are captured
    batch_detection: Tensor  # (batches,)
    place_shares: Tensor  # (places,)
    # These two are no logarithms, and are empty if there is no cycle.
    cycle_harmonics: Tensor  # (terms, 2, genes)
    cycling_shares: Tensor  # (places,)
    # The priors that are learned. A likeness is the precision of a normal prior on logarithms.
    rate_likeness: Tensor  # (3,)
    speed_likeness: Tensor  # ()
    batch_centre: Tensor  # (2, batches, 2) of `by_batch`
    batch_likeness: Tensor  # (2, 2)
    count_evenness: Tensor  # (2,)
    intron_shape: Tensor  # ()

    def coordinates(self, tree: ModuleTree) -> dict[str, Tensor]:
        """By the model's sites, and in their shapes."""
        cycle = {"cycle_harmonics": self.cycle_harmonics, "cycling_shares": self.cycling_shares}
        return (
            SharedVector(tree).unpack(self.shared)
            | unpack_genes(self.genes)
            | (cycle if len(self.cycling_shares) else {})
            | ({"own_ratios": self.own_ratios.T} if tree.bystanders else {})
            | {
                "batch_effect": self.by_batch[..., EFFECT].permute(2, 1, 0),
                "detected_ambient": self.by_batch[..., AMBIENT].permute(2, 1, 0),
                "count_cv": self.count_cv.T,
                "batch_detection": self.batch_detection,
                "place_shares": self.place_shares,
                "rate_likeness": self.rate_likeness,
                "speed_likeness": self.speed_likeness,
                "batch_intron_capture": self.batch_centre[0, :, EFFECT],
                "ambient_level": self.batch_centre[..., AMBIENT].T[..., None],
                "batch_likeness": self.batch_likeness[:, EFFECT, None],
                "ambient_likeness": self.batch_likeness[:, AMBIENT, None],
                "count_evenness": self.count_evenness[:, None],
                "intron_shape": self.intron_shape,
            }
        )

    def sites(self, tree: ModuleTree) -> dict[str, Tensor]:
        sites = as_sites(self.coordinates(tree))
        return sites | {"module_duration": module_duration(sites, tree)}

    def is_finite(self) -> bool:
        return bool(torch.cat([values.flatten().float() for values in vars(self).values()]).isfinite().all())
