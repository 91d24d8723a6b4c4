"""From raw counts to velocity, cell time and a verdict on their direction: `from fateflow.fit import fit`."""

from fateflow.fit.command import fit, place, project

__all__ = ["fit", "place", "project"]
