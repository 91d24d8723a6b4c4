"""The input of a mapping, once it has been checked and its genes lined up."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.columns import split_options
from fateflow.core.genes import GeneNames, GenePairs, pair_genes
from fateflow.core.matrices import cell_sums, gene_sums
from fateflow.core.signatures import Signatures
from fateflow.errors import InputError
from fateflow.settings.spatial import LEAST_GENES, SpatialSettings, require_usable_name
from fateflow.settings.spelling import option
from fateflow.tissue.genes import is_mitochondrial, most_telling
from fateflow.tissue.slide import Slide

logger = logging.getLogger(__name__)

USED = "used"
THIN_OVERLAP = 200  # genes


@dataclass(frozen=True)
class Alignment:
    fit: Signatures
    slides: dict[str, Slide]  # As they were read.
    matches: dict[str, GenePairs]
    status: np.ndarray  # (the fit's genes,) USED, or why not

    @classmethod
    def checked(
        cls, fit: Signatures, read: Sequence[Slide], settings: SpatialSettings, warn: Callable[[str], None]
    ) -> Self:
        _require_sound(fit)
        slides = dict(zip(_names(settings.name, len(read)), read, strict=True))
        matches = {name: pair_genes(fit.genes, slide.genes) for name, slide in slides.items()}
        excluded = list(filter(None, split_options(settings.exclude_genes)))
        tables = [fit.genes, *(slide.genes for slide in read)]
        lookups = [GeneNames(table) for table in tables if excluded]
        if absent := [name for name in excluded if not any(names.find(name) for names in lookups)]:
            raise InputError(
                f"{option('exclude_genes')}: neither the fit nor a slide has {', '.join(absent)}. Check the names."
            )
        for name, slide in slides.items():
            _require_overlap(fit.genes, slide, matches[name], warn)

        columns = [np.arange(len(fit.genes)), *(match.columns for match in matches.values())]

        def on_any_side(marks: Iterable[np.ndarray]) -> np.ndarray:
            """From a mark for each gene of each of the tables, one for each of the fit's."""
            return np.any(
                [np.zeros(len(fit.genes)), *(mark[own] for mark, own in zip(marks, columns, strict=False))], 0
            )

        totals = np.sum([gene_sums(slide.counts)[own] for slide, own in zip(read, columns[1:], strict=True)], axis=0)
        reasons = {
            "not on every slide": np.min(columns, axis=0) < 0,
            "excluded": on_any_side(names.mark(excluded) for names in lookups),
            "mitochondrial": on_any_side(map(is_mitochondrial, tables)),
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
        alignment = cls(fit, slides, matches, status)
        for name, slide in slides.items():
            if not alignment.depth[alignment.rows_of(name)].any():
                raise InputError(f"{slide.source} has no counts of any gene that it shares with the fit. Leave it out.")
        return alignment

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
        return cell_sums(self.counts)

    @cached_property
    def slide(self) -> np.ndarray:
        """(spots,) index of each spot's slide."""
        return np.repeat(np.arange(len(self.slides)), [len(slide.barcodes) for slide in self.slides.values()])

    def rows_of(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.slide == list(self.slides).index(name))


def _require_sound(fit: Signatures) -> None:
    modules, molecules = fit.modules, fit.molecules
    if not (
        {"time", "follows", "spare", "cluster"} <= set(modules)
        and molecules.shape == (len(modules), len(fit.genes))
        and (np.isfinite(molecules) & (molecules >= 0)).all()
        and (modules["follows"] < np.arange(len(modules))).all()
        and not modules["spare"].all()
    ):
        raise InputError("The signatures of the fit are damaged. Give them as the fit wrote them.")


def _names(given: Sequence[str], slides: int) -> Sequence[str]:
    names = given or [f"slide{number + 1}" for number in range(slides)]
    if len(names) != slides or len(set(names)) != slides:
        raise InputError(
            f"{option('name')}: {', '.join(names)} for {slides} slides. Give each slide one name of its own."
        )
    for name in names:
        require_usable_name(name, option("name"))
    return names


def _require_overlap(genes: pd.DataFrame, slide: Slide, match: GenePairs, warn: Callable[[str], None]) -> None:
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
