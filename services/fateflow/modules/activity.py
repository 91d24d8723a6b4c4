"""What each module does in each cell, and which genes mark it (Aivazidis et al. 2025)."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fateflow.core.fit_view import FitView

if TYPE_CHECKING:  # The figures need no torch.
    from fateflow.model.ensemble import Ensemble

STATES = ("OFF", "Induction", "ON", "Repression")
OFF_BELOW, ON_ABOVE = 0.05, 0.95  # Of normalised activation.


@dataclass(frozen=True)
class Modules:
    activation: np.ndarray  # (cells, M) spliced molecules, over all genes
    normalised: np.ndarray  # (cells, M) as a share of the module's steady state
    states: np.ndarray  # (cells, M) index into STATES
    molecules: np.ndarray  # (M, G) spliced molecules, over all cells

    @property
    def count(self) -> int:
        return len(self.molecules)

    @cached_property
    def cell_shares(self) -> np.ndarray:
        return cell_shares(self.activation)

    @cached_property
    def scores(self) -> np.ndarray:
        """(M, G) the marker score: the part of each gene's spliced RNA that the module made."""
        return (self.molecules / self.molecules.sum(0).clip(1e-30)).astype(np.float32)

    @property
    def shares(self) -> np.ndarray:
        """(M,) the part of all spliced RNA."""
        return self.molecules.sum(1) / self.molecules.sum()

    @cached_property
    def ranking(self) -> np.ndarray:
        """(M, G) genes, best marker first."""
        return np.argsort(-self.scores, axis=1, kind="stable")


def cell_shares(activation: np.ndarray) -> np.ndarray:
    """(cells, M) the part of each cell's spliced RNA that each module made."""
    return activation / activation.sum(1, keepdims=True).clip(1e-30)


def module_columns(view: FitView, kind: str) -> np.ndarray:
    """(cells, M) the "activation" or the "normalised" one, as `tl.modules` wrote it."""
    modules = view.table("modules", "modules")["module"]
    return np.column_stack([view.result("obs", f"module_{module}_{kind}", "modules") for module in modules])


def describe_modules(model: "Ensemble") -> Modules:
    activations, molecules = [], []
    for spliced, _ in model.module_courses():
        rows = len(spliced.table)
        cells_per_row = np.bincount(spliced.row, 1 - spliced.fraction, rows)
        cells_per_row += np.bincount(spliced.row + 1, spliced.fraction, rows)
        activations.append(spliced.at_cells(spliced.table.sum(1)))
        molecules.append(cells_per_row @ spliced.table)
    activation = np.column_stack(activations)
    normalised = activation / model.mean.signature.sum(1).numpy()
    switches = model.mean.switch_on.numpy(), model.mean.switch_off.numpy()
    states = module_states(model.time.numpy(), normalised, *switches)
    return Modules(activation, normalised, states, np.array(molecules))


def module_states(time: np.ndarray, normalised: np.ndarray, on: np.ndarray, off: np.ndarray) -> np.ndarray:
    """(cells, M) the first rule that fits, for `time` (cells,) and the switch times (M,)."""
    rules = {
        "OFF": (time[:, None] < on) | (normalised < OFF_BELOW),
        "ON": normalised > ON_ABOVE,
        "Induction": time[:, None] < off,
    }
    return np.select(list(rules.values()), list(map(STATES.index, rules)), STATES.index("Repression")).astype(np.int8)
