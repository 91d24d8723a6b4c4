"""Each cell's likelihood at every time on the grid. Gradient steps only nudge a cell; this lets it jump."""

import torch
from torch import Tensor

from fateflow.core.threads import map_in_threads
from fateflow.model.coordinates import cell_sites, shared_sites, time_coordinate
from fateflow.model.guide import Guide
from fateflow.model.model import VelocityModel
from fateflow.model.sites import kinetics_of, measurement_of

SEARCH_ROWS = 192
PAST_THE_END = 3  # Gaps after a lineage's last module went on. By then nothing changes any more.
# Cells whose log depth rounds to the same multiple of this share one table of means.
DEPTH_BIN = 0.3
MOST_DETECTION_SHIFT = 0.3  # How far, in log detection, the quadratic expansion is trusted.
# A cell jumps only for a gain of this many nats, so that it does not flit between equally good times.
JUMP_GAIN = 2.0
CELLS_PER_TASK, CELLS_PER_PRODUCT = 2048, 256


@torch.no_grad()
def move_cells_to_best_times(model: VelocityModel, guide: Guide) -> None:
    search = _Search(model, guide)
    group = search.depth_bin * len(search.ambient) + guide.deck.batch
    alike = group.argsort(stable=True).split(group.unique(return_counts=True)[1].tolist())
    tasks = sorted((cells for members in alike for cells in members.split(CELLS_PER_TASK)), key=len, reverse=True)
    map_in_threads(search.move, tasks, model.likelihood.threads if model.likelihood.fused else 1)


class _Search:
    def __init__(self, model: VelocityModel, guide: Guide) -> None:
        self.deck, self.loc, self.lineage = guide.deck, guide.cells[0], guide.lineage
        grid, tree = model.likelihood.grid, model.likelihood.tree
        sites, _ = shared_sites(guide.unpack(guide.shared[0]))
        own, _ = cell_sites(self.loc, self.deck.batch, self.lineage, sites, tree)

        # Lineages agree until they fork, so each row is tried only in the first lineage that has it.
        rows = torch.arange(tree.lineages * grid.rows, device=self.loc.device)
        lineages, shares = rows // grid.rows, rows % grid.rows * (grid.step / sites["time_scale"])
        places = time_coordinate(shares, lineages, sites["switch_gap"], tree)
        modules = tree.module_at(places, lineages)
        tried = (tree.first_lineage[modules] == lineages) & (places - tree.depth[modules] < PAST_THE_END)
        tried = tried.nonzero()[:, 0]
        tried = tried[:: -(-len(tried) // SEARCH_ROWS)]
        self.places, self.lineages = places[tried], lineages[tried]
        self.time_prior = -(((shares[tried] - sites["time_centre"]) / sites["time_spread"]) ** 2) / 2
        off_path = torch.where(tree.paths[:, modules[tried]], 0, torch.inf)
        nearest = torch.stack([((shares[tried] - shares[: grid.rows, None]).abs() + off).argmin(1) for off in off_path])
        row, fraction = grid.locate(sites["time_scale"] * own["cell_time"], self.lineage)
        self.here = nearest.flatten()[row + (fraction > 0.5)]

        measurement = measurement_of(sites)
        self.molecules = model.likelihood.table(kinetics_of(sites, tree))[:, tried].transpose(0, 1).flatten(1)
        self.theta, self.ambient = measurement.dispersion.flatten(), measurement.ambient.flatten(1)
        self.gain = measurement.gene_detection.flatten() / self.theta
        self.batch_detection, self.shape = sites["batch_detection"], model.priors.cell_detection_shape
        # An overdispersed gene says less about detection than its counts suggest.
        weight = self.gain * self.theta / (1 + self.gain * own["cell_detection"].mean() * self.molecules.amax(0))
        self.size = self.molecules @ weight + self.ambient.mean(0) @ weight
        self.depth_bin = ((own["cell_detection"] * self.size[self.here]).log() / DEPTH_BIN).round().long()

    def move(self, cells: Tensor) -> None:
        """`cells` share a batch and a bin of depth."""
        (score, log_detection), here = self._profiles(cells), self.here[cells]
        top, best = score.max(1)
        jump = (top - score.gather(1, here[:, None])[:, 0] > JUMP_GAIN) & ((best - here).abs() > 1)
        relative = log_detection.gather(1, best[:, None])[:, 0] - self.batch_detection.log()[self.deck.batch[cells]]
        self.loc[:, cells[jump]] = torch.stack([self.places[best], relative])[:, jump]
        self.lineage[cells[jump]] = self.lineages[best[jump]]

    def _profiles(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """(cells, times) the log posterior at each time and its best detection, and the log of that detection.

        The likelihood and its slope by log detection are matrix products. Each row is scaled to the cells' depth first,
        so the best detection is a short step away.
        """
        batch, centre = self.deck.batch[cells[0]], self.depth_bin[cells[0]] * DEPTH_BIN - self.size.log()
        odds = (self.molecules + self.ambient[batch]).mul_(self.gain).mul_(centre.exp()[:, None])
        factors = odds.new_empty((2, *odds.shape))
        share = torch.mul(odds, torch.add(odds, 1, out=factors[1]).reciprocal_(), out=factors[0])
        expected = share @ self.theta
        share.log_()
        parts = cells.to(self.deck.counts.device).split(CELLS_PER_PRODUCT)
        products = [
            self.deck.counts.index_select(0, part).flatten(1).to(odds) @ factors.flatten(0, 1).T for part in parts
        ]
        by_share, by_rest = torch.cat(products).chunk(2, dim=1)

        prior_pull = self.shape * centre.exp() / self.batch_detection[batch]
        value = by_share - odds.log1p_() @ self.theta + self.shape * centre - prior_pull + self.time_prior
        slope, curvature = by_rest - expected + self.shape - prior_pull, expected + prior_pull
        shift = (slope / curvature).clamp(-MOST_DETECTION_SHIFT, MOST_DETECTION_SHIFT)
        return value + shift * (slope - curvature * shift / 2), centre + shift
