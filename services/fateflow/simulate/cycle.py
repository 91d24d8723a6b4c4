"""A cell cycle with known truth. Its RNA adds to the lineage's, which is not how the fit describes it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fateflow.model.kinetics.exact import Kinetics

PERIOD = 16.0  # h
CYCLING_GENES = 0.3  # of all genes
MEAN_MOLECULES = 8.0  # Spliced, of a cycling gene, over the cycle.


@dataclass(frozen=True)
class PlantedCycle:
    """A gene's transcription is 1 + cos(phase - peak) times its mean. Cells leave at phase 0, and it then stops."""

    phase: np.ndarray  # (cells,) radians, or NaN for a cell that has left
    hours_left: np.ndarray  # (cells,) since it did
    molecules: np.ndarray  # (genes,) mean spliced molecules, 0 for most genes
    peak: np.ndarray  # (genes,) the phase at which transcription does

    @classmethod
    def drawn(cls, cycles: np.ndarray, hours_left: np.ndarray, genes: int, rng: np.random.Generator) -> Self:
        phase = np.where(cycles, rng.uniform(0, 2 * np.pi, len(cycles)), np.nan)
        molecules = (rng.permutation(genes) < CYCLING_GENES * genes) * rng.gamma(4, MEAN_MOLECULES / 4, genes)
        return cls(phase, np.where(cycles, 0, hours_left), molecules, rng.uniform(0, 2 * np.pi, genes))

    def of_cells(self, kinetics: Kinetics, cells: slice) -> tuple[np.ndarray, np.ndarray]:
        """(cells, genes) unspliced and spliced molecules."""
        beta, gamma, hours = kinetics.splicing.numpy(), kinetics.degradation.numpy(), self.hours_left[cells, None]
        turn = np.exp(1j * np.nan_to_num(self.phase[cells, None]))
        unspliced, spliced = (self.molecules * (1 + (turn * wave).real) for wave in self._waves(kinetics))
        unspliced = unspliced * gamma / beta
        in_transit = (np.exp(-gamma * hours) - np.exp(-beta * hours)) / (beta - gamma)
        return unspliced * np.exp(-beta * hours), spliced * np.exp(-gamma * hours) + beta * unspliced * in_transit

    def spliced_peak(self, kinetics: Kinetics) -> np.ndarray:
        """(genes,) NaN for a gene that does not cycle."""
        return np.where(self.molecules > 0, -np.angle(self._waves(kinetics)[1]) % (2 * np.pi), np.nan)

    def _waves(self, kinetics: Kinetics) -> tuple[np.ndarray, np.ndarray]:
        """Each layer's complex amplitude: transcription's, through one first-order filter and then through both."""
        first, second = (1 + 2j * np.pi / PERIOD / rate.numpy() for rate in (kinetics.splicing, kinetics.degradation))
        return np.exp(-1j * self.peak) / first, np.exp(-1j * self.peak) / (first * second)
