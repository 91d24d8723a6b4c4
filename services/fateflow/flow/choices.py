"""The clusters and transitions that options name."""

import re
from collections.abc import Sequence

from fateflow.core.columns import split_options
from fateflow.core.fit_view import FitView
from fateflow.errors import InputError

ARROW = re.compile(r"\s*(?:->|\N{RIGHTWARDS ARROW})\s*")


def find_clusters(texts: Sequence[str], view: FitView, option: str) -> list[str]:
    names = list(view.clusters.categories)
    labels = split_options(texts, names)
    for label in labels:
        if label not in names:
            raise InputError(f"{option}: {view.name} has no cluster '{label}'. Choose from: {', '.join(names)}.")
    return list(dict.fromkeys(labels))


def find_transitions(texts: Sequence[str], view: FitView, option: str) -> list[tuple[str, str]]:
    """A text is 'A -> B', a chain 'A -> B -> C' or a fork 'A -> B, C', or several of these with commas between."""
    pairs = []
    for text in texts:
        sides = [find_clusters([side], view, option) for side in ARROW.split(text.strip())]
        if len(sides) < 2:
            raise InputError(f"{option}: '{text}' has no arrow. Write 'A -> B', in quotes.")
        for place in range(1, len(sides)):
            # In 'A -> B, C -> D', the last label before an arrow starts the next transition.
            starts_anew = place < len(sides) - 1 and len(sides[place]) > 1
            sources = sides[0] if place == 1 else sides[place - 1][-1:]
            pairs += [(a, b) for a in sources for b in (sides[place][:-1] if starts_anew else sides[place])]
    if same := [a for a, b in pairs if a == b]:
        raise InputError(f"{option}: '{same[0]}' leads to itself. Name two clusters.")
    return list(dict.fromkeys(pairs))
