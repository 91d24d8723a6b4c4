"""The input of a mapping, once it has been checked and its genes lined up."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.columns import split_options
from fateflow.errors import InputError
from fateflow.io.signatures import Signatures
from fateflow.io.slide_files import require_usable_name
from fateflow.settings.spatial import LEAST_GENES, SpatialSettings
from fateflow.tissue.genes import Match, is_mitochondrial, is_named, match_genes, most_telling
from fateflow.tissue.slide import Slide

logger = logging.getLogger(__name__)

USED = "used"
THIN_OVERLAP = 200  # genes


@dataclass(frozen=True)
class Problem:
    fit: Signatures
    slides: dict[str, Slide]  # As they were read.
    matches: dict[str, Match]
    status: np.ndarray  # (the fit's genes,) USED, or why not

    @classmethod
    def checked(
        cls, fit: Signatures, read: Sequence[Slide], settings: SpatialSettings, warn: Callable[[str], None]
    ) -> Self:
        slides = dict(zip(_names(settings.name, len(read)), read, strict=True))
        matches = {name: match_genes(fit.genes, slide.genes) for name, slide in slides.items()}
        excluded = list(filter(None, split_options(settings.exclude_genes)))
        tables = [fit.genes, *(slide.genes for slide in read)]
        if absent := [name for name in excluded if not any(is_named(table, [name]).any() for table in tables)]:
            raise InputError(f"--exclude-genes: neither the fit nor a slide has {', '.join(absent)}. Check the names.")
        for name, slide in slides.items():
            _require_overlap(fit.genes, slide, matches[name], warn)

        def per_gene(measure: Callable[[Slide], np.ndarray]) -> np.ndarray:
            return np.sum([measure(slide)[matches[name].columns] for name, slide in slides.items()], axis=0)

        totals = per_gene(lambda slide: np.asarray(slide.counts.sum(0)).ravel())
        reasons = {
            "not on every slide": np.any([match.columns < 0 for match in matches.values()], axis=0),
            "excluded": is_named(fit.genes, excluded) | (per_gene(lambda s: is_named(s.genes, excluded)) > 0),
            "mitochondrial": is_mitochondrial(fit.genes) | (per_gene(lambda s: is_mitochondrial(s.genes)) > 0),
            "no counts on the slides": totals == 0,
        }
        status = np.select(list(reasons.values()), list(reasons), "tells too little").astype(object)
        if len(usable := np.flatnonzero(status == "tells too little")) < LEAST_GENES:
            lost = ", ".join(
                f"{count:,} {reason}" for reason, count in pd.Series(status).value_counts().items() if reason in reasons
            )
            raise InputError(
                f"Only {len(usable)} of the fit's genes can be mapped onto {', '.join(slides)} ({lost}), "
                f"and {LEAST_GENES} are needed. Exclude fewer, or map slides with different genes one at a time."
            )
        signatures = fit.molecules[~fit.modules["spare"].to_numpy()][:, usable]
        status[usable[most_telling(signatures, totals[usable], settings.map_genes)]] = USED
        problem = cls(fit, slides, matches, status)
        for name, slide in slides.items():
            if not problem.depth[problem.rows_of(name)].any():
                raise InputError(f"{slide.source} has no counts of any gene that it shares with the fit. Leave it out.")
        return problem

    @cached_property
    def modules(self) -> pd.DataFrame:
        """Those that are mapped."""
        return self.fit.modules[~self.fit.modules["spare"]]

    @cached_property
    def signatures(self) -> np.ndarray:
        """(modules, genes used)"""
        return self.fit.molecules[~self.fit.modules["spare"].to_numpy()][:, self.status == USED]

    @cached_property
    def counts(self) -> sparse.csr_matrix:
        """(spots, genes used) one slide after another."""
        used = self.status == USED
        return sparse.vstack([s.counts[:, self.matches[name].columns[used]] for name, s in self.slides.items()], "csr")

    @cached_property
    def depth(self) -> np.ndarray:
        """(spots,) counts of the genes used."""
        return np.asarray(self.counts.sum(1)).ravel()

    @cached_property
    def slide(self) -> np.ndarray:
        """(spots,) index of each spot's slide."""
        return np.repeat(np.arange(len(self.slides)), [len(slide.barcodes) for slide in self.slides.values()])

    def rows_of(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.slide == list(self.slides).index(name))


def _names(given: Sequence[str], slides: int) -> Sequence[str]:
    names = given or [f"slide{number + 1}" for number in range(slides)]
    if len(names) != slides or len(set(names)) != slides:
        raise InputError(f"--name: {', '.join(names)} for {slides} slides. Give each slide one name of its own.")
    for name in names:
        require_usable_name(name, "--name")
    return names


def _require_overlap(genes: pd.DataFrame, slide: Slide, match: Match, warn: Callable[[str], None]) -> None:
    if match.shared < LEAST_GENES:
        raise InputError(
            f"{slide.source} shares {match.shared} of its {len(slide.genes):,} genes with the fit's {len(genes):,}, "
            f"and {LEAST_GENES} are needed. The fit has names such as {_examples(genes)}, and the slide "
            f"{_examples(slide.genes)}. Check that both are of one species, and give both ids or both symbols."
        )
    logger.info("%s shares %s genes with the fit, by their %s.", slide.source, f"{match.shared:,}", match.key)
    if match.by_case:
        warn(f"The genes of {slide.source} match the fit's only without regard to case. Are both of one species?")
    if match.shared < min(THIN_OVERLAP, min(len(genes), len(slide.genes)) / 2):
        warn(f"{slide.source} shares only {match.shared} genes with the fit, so like modules may be confused.")


def _examples(genes: pd.DataFrame) -> str:
    return ", ".join(dict.fromkeys(genes[["gene_id", "gene_symbol"]].head(2).to_numpy().ravel()))
