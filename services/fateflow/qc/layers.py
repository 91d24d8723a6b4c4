"""From anyone's AnnData to one layout: finding its layers, and making whole counts of them.

The layout is cells x genes under the cells' own names, with the int32 CSR layers `spliced`, `unspliced` and perhaps
`ambiguous` and `spanning`, and with `var["gene_id"]` and `var["gene_symbol"]`, which are equal where one is unknown.
"""

import logging
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from fateflow.core.genes import with_ids_and_symbols
from fateflow.core.matrices import as_raw_counts, layers_of, whole_csr
from fateflow.core.messages import listing
from fateflow.core.metadata import writable_entries, writable_table
from fateflow.core.packed import PackedCounts, pack_counts
from fateflow.core.written import WRITTEN
from fateflow.errors import InputError
from fateflow.qc.drop_log import DropLog
from fateflow.qc.given_points import given_embeddings
from fateflow.settings.prepare import PrepareSettings
from fateflow.settings.spelling import option

logger = logging.getLogger(__name__)

LAYERS = ("spliced", "unspliced")
AMBIENT_KEYS = tuple(f"ambient_{layer}" for layer in LAYERS)
USUAL_NAMES = {
    "spliced": ("spliced", "mature"),
    "unspliced": ("unspliced", "nascent"),
    "ambiguous": ("ambiguous",),
    "spanning": ("spanning",),
}
KB_NAMES = ("mature", "nascent")  # Only kb-python's nac workflow writes these.
SUM_NAMES = ("X", "matrix", "total")  # They repeat the other layers.
# A quantifier splits only the molecules that fit several genes, so many values stay whole. Scaling leaves almost none.
MIN_WHOLE_SHARE = 0.2


def read_counts(given: Any, name: str, settings: PrepareSettings, log: DropLog, *, packed: bool = False) -> AnnData:
    """`given` is an AnnData, or has its attributes. It is not changed, but may share its matrices with the result.

    X is read only if fateflow's cell calling wrote it. Anywhere else it may be normalised, or one layer.
    With `packed`, the matrices are `PackedCounts`.
    """
    found = layers_of(given) + ["X"] * (given.X is not None)
    chosen = choose_layers(found, settings, name)
    log.options_used |= {f"{layer}_layer" for layer in LAYERS if getattr(settings, f"{layer}_layer")}
    if unused := [key for key in found if key not in (*chosen.values(), *SUM_NAMES)]:
        log.warn(f"{name}: the layers {listing(unused)} are left out. The counts are {listing(chosen.values())}.")
    obs = writable_table(given.obs, log.warn).rename_axis(None)
    var = with_ids_and_symbols(writable_table(given.var, log.warn))
    counts = AnnData(obs=obs, var=var, obsm=given_embeddings(obs, given.obsm, log.warn))
    ambient = {key: given.varm[key] for key in AMBIENT_KEYS if key in given.varm}
    counts.varm = writable_entries(ambient, var.index, log.warn)
    if WRITTEN in given.uns:
        counts.uns[WRITTEN] = given.uns[WRITTEN]  # So that a new fit knows an old one's columns.
    counts.uns["from_kb_nac"] = chosen["unspliced"] in KB_NAMES
    if counts.uns["from_kb_nac"]:
        settings = settings.model_copy(update={"round_fractions": True})
    for layer, key in chosen.items():
        matrix = given.X if key == "X" else given.layers[key]
        counts.layers[layer] = (_packed_counts if packed else whole_counts)(matrix, key, name, settings, log)
    if "cell_calling" in given.uns:
        counts.uns["cell_calling"] = True
        if "X" in found and given.X.dtype.kind in "iu":  # Otherwise it has been normalised since.
            counts.X = pack_counts(given.X, "X", name) if packed else as_raw_counts(given.X, "X", name)
    return counts


def choose_layers(found: Collection[str], settings: PrepareSettings, name: str) -> dict[str, str]:
    """Map each of our layers that is present to its name among those `found`. X is the main matrix."""
    named = {"spliced": settings.spliced_layer, "unspliced": settings.unspliced_layer}
    chosen: dict[str, str] = {}
    for layer, usual in USUAL_NAMES.items():
        wanted = [str(named[layer])] if named.get(layer) else usual
        matches = [key for want in wanted for key in found if key.casefold() == want.casefold()]
        if matches and (layer in named or matches[0] not in chosen.values()):
            chosen[layer] = min(matches, key=lambda key: key != wanted[0])
        elif layer in named:
            raise InputError(
                f"{name} has no '{wanted[0]}' layer (found: {listing(found)}). If it has another name, give "
                f"{option(f'{layer}_layer')}. Velocity needs intronic counts: to make them, start from FASTQ, or "
                "recount with STARsolo's --soloFeatures Gene Velocyto."
            )
    if chosen["spliced"] == chosen["unspliced"]:
        raise InputError(f"{name}: '{chosen['spliced']}' cannot be both the spliced and the unspliced layer.")
    return chosen


def fold_layers(counts: AnnData, name: str, settings: PrepareSettings, log: DropLog) -> str | None:
    """Leave only `spliced` and `unspliced`. Returns what became of the ambiguous counts, if there were any."""
    if "spanning" in counts.layers:  # A read across the edge of an exon and an intron is of an unspliced molecule.
        logger.info("%s: the layer 'spanning' was added to the unspliced counts.", name)
        counts.layers["unspliced"] = counts.layers["unspliced"] + counts.layers.pop("spanning")
    if "ambiguous" not in counts.layers:
        return None
    log.options_used.add("ambiguous")
    spliced, unspliced, ambiguous = (int(counts.layers[layer].sum()) for layer in (*LAYERS, "ambiguous"))
    # kb-python calls a read ambiguous if it lies within one exon, as most reads of spliced RNA do.
    from_kb = counts.uns["from_kb_nac"]
    fate = settings.ambiguous or ("spliced" if from_kb else "drop")
    advice = f"These look like nuclei, where most of them are unspliced: set {option('ambiguous')} unspliced."
    is_nuclear = unspliced > spliced + ambiguous * from_kb
    if from_kb and not settings.ambiguous:
        told = f"{name}: its {ambiguous:,} ambiguous counts were added to the spliced ones, as is usual for kb-python."
        log.warn(f"{told} {advice}" if is_nuclear else told)
    elif not settings.ambiguous and ambiguous > spliced / 2:
        if not is_nuclear:
            advice = f"In whole cells most of them are spliced: set {option('ambiguous')} spliced."
        log.warn(f"{name} has {ambiguous:,} ambiguous counts beside {spliced:,} spliced. They are left out. {advice}")
    else:
        logger.info("%s: the ambiguous counts were %s.", name, "left out" if fate == "drop" else f"added to {fate}")
    matrix = counts.layers.pop("ambiguous")
    if fate != "drop":
        counts.layers[fate] = counts.layers[fate] + matrix
    return fate


def _packed_counts(matrix: Any, layer: str, name: str, settings: PrepareSettings, log: DropLog) -> PackedCounts:
    with suppress(InputError):  # Fractions are judged, and rounded, over the whole layer.
        return pack_counts(matrix, layer, name)
    return pack_counts(whole_counts(matrix, layer, name, settings, log), layer, name)


def whole_counts(matrix: Any, layer: str, name: str, settings: PrepareSettings, log: DropLog) -> sparse.csr_matrix:
    """A layer as raw counts. Fractions pass only if they are a quantifier's."""
    matrix = whole_csr(matrix)
    values = matrix.data
    whole = np.count_nonzero(values == np.rint(values)) if values.dtype.kind == "f" else len(values)
    if MIN_WHOLE_SHARE * len(values) <= whole < len(values) and _could_be_counts(values):
        if settings.round_fractions:
            log.options_used.add("round_fractions")
            return round_counts(matrix, layer, name, settings.seed)
        raise InputError(
            f"{name}: layer '{layer}' does not hold raw counts ({len(values) - whole:,} of its {len(values):,} values "
            "are fractions). If it was normalised, use the file as it was before preprocessing. If the fractions "
            f"come from a quantifier such as alevin-fry, add {option('round_fractions')}."
        )
    return as_raw_counts(matrix, layer, name)


def round_counts(matrix: Any, layer: str, name: str, seed: int) -> sparse.csr_matrix:
    """Round without bias: 2.3 becomes 3 with probability 0.3, and otherwise 2.

    The draw is systematic (Madow 1949): the fractions are laid end to end, gene by gene, and a value rounds up if its
    fraction spans a whole number. So each gene's total, and the layer's, stays within one count of the file's.
    """
    by_gene = sparse.csc_matrix(matrix, dtype=np.float64, copy=True)
    by_gene.sum_duplicates()
    if _could_be_counts(by_gene.data):
        fractions, wholes = np.modf(by_gene.data)
        passed = np.floor(np.cumsum(fractions) + np.random.default_rng(seed).random())
        by_gene.data = wholes + np.diff(passed, prepend=0)
    return as_raw_counts(by_gene, layer, name)


def _could_be_counts(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values >= 0).all())
