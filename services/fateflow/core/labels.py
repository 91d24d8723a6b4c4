"""Clusters, and steps between them, as users name them in an option."""

import re
from collections.abc import Sequence

from fateflow.core.columns import split_options
from fateflow.errors import InputError

ARROW = re.compile(r"\s*(?:-+>|=>|\N{RIGHTWARDS ARROW})\s*")


def find_labels(texts: Sequence[str], names: Sequence[str], option: str, source: str) -> list[str]:
    """`names` are the clusters of the data set that the user calls `source`."""
    labels = split_options(texts, names)
    for label in labels:
        if label not in names:
            raise InputError(f"{option}: {source} has no cluster '{label}'. Choose from: {', '.join(names)}.")
    return list(dict.fromkeys(labels))


def find_steps(texts: Sequence[str], names: Sequence[str], option: str, source: str) -> list[tuple[str, str]]:
    """A text is 'A -> B', a chain 'A -> B -> C' or a fork 'A -> B, C', or several with commas or semicolons between."""
    pairs = []
    for text in (part for whole in texts for part in _statements(whole, names)):
        sides = [find_labels([side], names, option, source) for side in ARROW.split(text.strip())]
        if len(sides) < 2:
            raise InputError(f"{option}: '{text}' has no arrow. Write 'A -> B', in quotes.")
        for place in range(1, len(sides)):
            # In 'A -> B, C -> D', the last label before an arrow starts the next step.
            starts_anew = place < len(sides) - 1 and len(sides[place]) > 1
            sources = sides[0] if place == 1 else sides[place - 1][-1:]
            pairs += [(a, b) for a in sources for b in (sides[place][:-1] if starts_anew else sides[place])]
    if same := [a for a, b in pairs if a == b]:
        raise InputError(f"{option}: '{same[0]}' leads to itself. Name two clusters.")
    return list(dict.fromkeys(pairs))


def _statements(text: str, names: Sequence[str]) -> list[str]:
    return [text] if any(";" in name for name in names) else [part for part in text.split(";") if part.strip()]
