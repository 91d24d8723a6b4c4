"""Joining the inputs into one matrix, by gene id."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from fateflow.core.genes import without_version
from fateflow.core.messages import listing
from fateflow.core.packed import stacked
from fateflow.core.written import WRITTEN
from fateflow.errors import InputError
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import LAYERS
from fateflow.qc.samples import Library, add_totals, totals_of
from fateflow.settings.spelling import option

MIN_GENE_OVERLAP = 0.5  # Of the shorter list.


def merge_libraries(libraries: Sequence[Library], log: DropLog) -> AnnData:
    """The cells of every input, under unique names, on the genes that all inputs list. The inputs are used up.

    A gene that an input does not list was not measured there. Zeros in its place would look like biology.
    """
    _check_sample_names(libraries)
    merged = libraries[0].cells if len(libraries) == 1 else _concatenate(libraries, log)
    if len(libraries) > 1 or merged.obs_names.has_duplicates:
        merged.obs_names = make_index_unique(pd.Index(merged.obs["sample"] + "_" + merged.obs["barcode"]))
    add_totals(merged)
    was_called = any("cell_calling" in library.cells.uns for library in libraries)
    merged.uns = {WRITTEN: merged.uns[WRITTEN]} if WRITTEN in merged.uns else {}  # Only a lone input keeps its `uns`.
    if was_called:
        merged.uns["cell_calling"] = True  # It says that X may hold cleaned totals.
    return merged


def _check_sample_names(libraries: Sequence[Library]) -> None:
    seen: dict[str, str] = {}
    for library in libraries:
        for sample in library.as_read:
            if sample in seen:
                raise InputError(
                    f"{seen[sample]} and {library.name} both hold a sample called '{sample}'. "
                    f"Give each input once, and name them with one {option('sample_name')} for each."
                )
            seen[sample] = library.name


def _concatenate(libraries: Sequence[Library], log: DropLog) -> AnnData:
    parts = [library.cells for library in libraries]
    keys = _gene_keys(libraries)
    shared = keys[0]
    for library, own in zip(libraries[1:], keys[1:], strict=True):
        both = shared[shared.isin(own)]
        if len(both) < MIN_GENE_OVERLAP * min(len(shared), len(own)):
            raise InputError(
                f"{library.name} (genes {listing(own, 3)}) shares only {len(both):,} of its {len(own):,} genes with "
                f"{libraries[0].name} ({listing(shared, 3)}). Count all samples against one reference."
            )
        shared = both
    genes = pd.concat(part.var[["gene_id", "gene_symbol"]].set_axis(own) for part, own in zip(parts, keys, strict=True))
    genes = genes.iloc[np.argsort((genes["gene_id"] == genes["gene_symbol"]).to_numpy(), kind="stable")]
    genes = genes[~genes.index.duplicated()]  # Of each gene's rows, the first that knows both its id and its symbol.
    if len(genes) > len(shared):
        log.drop_genes(genes.drop(shared), "not_in_every_input")
        log.warn(f"{len(genes) - len(shared):,} of {len(genes):,} genes are not in every input, and were dropped.")
    if any(part.obsm for part in parts):
        log.warn("The inputs' own embeddings were not kept, as each has its own axes. Give one in the annotations.")

    columns = [(part, own.get_indexer(shared)) for part, own in zip(parts, keys, strict=True)]
    var = genes.loc[shared]
    marks = [(part.var["keep"], order) for part, order in columns if "keep" in part.var]
    if marks := [keep.to_numpy(bool, na_value=False)[order] for keep, order in marks if keep.dtype.kind == "b"]:
        var = var.assign(keep=np.any(marks, axis=0))
    obs = pd.concat([part.obs for part in parts], ignore_index=True)
    has_own_totals = any(part.X is not None for part in parts)
    return AnnData(
        stacked([totals_of(part)[:, order] for part, order in columns]) if has_own_totals else None,
        obs=obs.set_axis(obs.index.astype(str)),
        var=var,
        layers={layer: stacked([part.layers.pop(layer)[:, order] for part, order in columns]) for layer in LAYERS},
        varm={
            key: pd.concat([part.varm[key].iloc[order].set_axis(shared) for part, order in columns], axis=1)
            for key in parts[0].varm
        },
    )


def _gene_keys(libraries: Sequence[Library]) -> list[pd.Index]:
    """Each input's gene ids. An input with symbols only borrows the id, where the others know just one."""
    tables = [library.cells.var for library in libraries]
    ids = [without_version(table["gene_id"]) for table in tables]
    pairs = pd.concat(
        pd.DataFrame({"id": own, "symbol": table["gene_symbol"]})[table["gene_symbol"] != table["gene_id"]]
        for table, own in zip(tables, ids, strict=True)
    )
    id_of = pairs.drop_duplicates().drop_duplicates("symbol", keep=False).set_index("symbol")["id"].to_dict()
    keys = [
        pd.Index([id_of.get(name, name) for name in own] if table["gene_id"].equals(table["gene_symbol"]) else own)
        for table, own in zip(tables, ids, strict=True)
    ]
    for library, own in zip(libraries, keys, strict=True):
        if own.has_duplicates and not all(own.equals(other) for other in keys):
            raise InputError(
                f"{library.name} lists the gene '{own[own.duplicated()][0]}' twice, so it cannot be matched with the "
                "other inputs. Add a var column 'gene_id' with a unique id for each gene."
            )
    return [make_index_unique(own.rename(None)) for own in keys]
