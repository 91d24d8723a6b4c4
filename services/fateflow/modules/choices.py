"""The fitted genes that options and lists name, with a word for whatever names none."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from fateflow.core.columns import split_options
from fateflow.core.genes import GeneNames
from fateflow.errors import InputError
from fateflow.modules.binding import LEAST_PROMOTERS
from fateflow.modules.motifs import Motif
from fateflow.modules.overlap import SMALLEST_SET
from fateflow.settings.spelling import option

MOST_PLOTTED_GENES = 24


def no_match(what: str) -> str:
    return f"{what} names none of the fitted genes. If it is of another species, give {option('orthologues')}."


def find_genes(texts: Sequence[str], names: GeneNames, given_as: str, warn: Callable[[str], None]) -> list[int]:
    """The genes to draw. Commas or spaces may stand between them."""
    wanted = [word for name in split_options(texts) for word in ([name] if names.find(name) else name.split())]
    if len(wanted) > MOST_PLOTTED_GENES:
        raise InputError(f"{given_as} names {len(wanted)} genes, and a figure holds {MOST_PLOTTED_GENES}. Name fewer.")
    if absent := names.absent(wanted):
        warn(f"The fit lacks these genes, so they are not drawn: {', '.join(absent)}. See prepare's --keep-genes.")
    return list(dict.fromkeys(gene for name in wanted for gene in sorted(names.find(name))))


def find_lists(
    lists: Mapping[str, Iterable[str]], names: GeneNames, warn: Callable[[str], None]
) -> dict[str, np.ndarray]:
    """The fitted genes of each list that has any."""
    found = genes_of_sets(lists, names, option("lists"))
    for title, genes in found.items():
        if not len(genes):
            warn(no_match(title))
    return {title: genes for title, genes in found.items() if len(genes)}


def as_names(listed: Iterable[str]) -> list[str]:
    """One name alone is not its letters, and a column of names may have gaps."""
    return split_options([listed]) if isinstance(listed, str) else [str(name) for name in listed if pd.notna(name)]


def genes_of_sets(sets: Mapping[str, Iterable[str]], names: GeneNames, what: str) -> dict[str, np.ndarray]:
    if not hasattr(sets, "items"):
        raise InputError(
            f"{what} takes each set's name and its genes, as a dict, and was given a {type(sets).__name__}."
        )
    return {title: names.find_all(as_names(members)) for title, members in sets.items()}


def find_sets(sets: Mapping[str, Iterable[str]], names: GeneNames, what: str) -> dict[str, np.ndarray]:
    found = genes_of_sets(sets, names, what)
    if not (largest := max(map(len, found.values()), default=0)):
        raise InputError(no_match(what))
    if largest < SMALLEST_SET:
        raise InputError(f"No set of {what} has {SMALLEST_SET} fitted genes, which a test needs.")
    return found


def find_motifs(motifs: Iterable[Motif], names: GeneNames, what: str) -> dict[int, list[Motif]]:
    """The models of each fitted factor."""
    found: dict[int, list[Motif]] = {}
    for motif in motifs:
        for factor in names.find_all(motif.factors).tolist():
            found.setdefault(factor, []).append(motif)
    if not found:
        raise InputError(f"No binding model of {what} is named after a fitted gene.")
    return found


def find_promoters(promoters: Mapping[str, str], genes: np.ndarray) -> dict[int, str]:
    found = {gene: re.sub("[^ACGT]", "N", promoters.get(name, "").upper()) for gene, name in enumerate(genes)}
    found = {gene: bases for gene, bases in found.items() if bases.strip("N")}
    if len(found) < LEAST_PROMOTERS:
        raise InputError(f"{len(found)} fitted genes have a promoter, and a test needs {LEAST_PROMOTERS}.")
    if len(set(map(len, found.values()))) > 1:
        raise InputError("The promoters differ in length, and a longer one would seem to be bound more.")
    return found
