"""Joining annotations to cells by sample and barcode, never by row order.

The two sides seldom spell a sample alike: `s1:BARCODEx` here is `BARCODE-1_2` there. So rows are grouped by what
their names and sample column say, and each group goes to the sample that holds its barcodes. Two libraries share
only about 1% of their barcodes by chance.
"""

import logging
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.annotations import Annotations
from fateflow.qc.barcodes import split_names
from fateflow.qc.drop_log import Ledger
from fateflow.qc.subset import cut_down

logger = logging.getLogger(__name__)

MIN_OVERLAP = 0.5  # Of the smaller side.
ROWS_TO_FIND_NAMES = 2000


def join_annotations(cells: AnnData, annotations: Annotations, ledger: Ledger) -> tuple[AnnData, dict[str, Any]]:
    """The annotated cells, and how many were matched and lost on each side. `cells` is used up."""
    own = split_names(cells.obs["barcode"]).assign(sample=cells.obs["sample"].to_numpy(), cell=np.arange(cells.n_obs))
    column = _name_column(annotations.names, set(own["barcode"]))
    names = annotations.names[column]
    rows = split_names(names).assign(row=np.arange(len(names)), label="")
    if annotations.sample_column:
        rows["label"] = annotations.table[annotations.sample_column].astype(str).to_numpy()

    pairs = _same_names(cells, names, rows)
    if pairs is None:
        pairs = _pair_by_sample(rows, own, annotations)
    _check_pairs(pairs, cells, names, annotations)

    pairs = pairs.sort_values("cell")
    matched = np.isin(np.arange(cells.n_obs), pairs["cell"])
    ledger.drop_cells(cells.obs[~matched], "not_in_annotations")
    tally = {
        "matched": len(pairs),
        "cells_without_annotation": cells.n_obs - len(pairs),
        "annotations_without_counts": len(names) - len(pairs),
    }
    logger.info("Annotations: %d cells matched; %d cells have no annotation; %d rows have no cell.", *tally.values())
    joined = cut_down(cells, matched)
    table = annotations.table.drop(columns=[column, "barcode"], errors="ignore").iloc[pairs["row"]]
    for name, values in table.rename(columns={"sample": "annotated_sample"}).items():
        joined.obs[name] = values.array
    for key, embedding in annotations.embeddings.items():
        joined.obsm[key] = embedding[pairs["row"]]
    return joined, tally


def _name_column(candidates: pd.DataFrame, barcodes: set[str]) -> str:
    some = candidates.iloc[:: max(1, len(candidates) // ROWS_TO_FIND_NAMES)]
    return max(some, key=lambda column: len(barcodes.intersection(split_names(some[column])["barcode"])))


def _same_names(cells: AnnData, names: pd.Series, rows: pd.DataFrame) -> pd.DataFrame | None:
    """The pairs, if both sides come from one merged object, whose names already tell its samples apart."""
    if cells.obs["sample"].nunique() == 1 or names.duplicated().any():
        return None
    pairs = rows.assign(cell=cells.obs_names.get_indexer(names)).query("cell >= 0")
    covered = cells.obs["sample"].iloc[pairs["cell"]].nunique() == cells.obs["sample"].nunique()
    # Numbered suffixes can be shifted against each other: then some barcodes match under another name only.
    complete = len(pairs) >= min(rows["barcode"].isin(cells.obs["barcode"]).sum(), cells.n_obs) * 0.9
    return pairs if covered and complete else None


def _pair_by_sample(rows: pd.DataFrame, own: pd.DataFrame, annotations: Annotations) -> pd.DataFrame:
    rows = rows.assign(group=rows.groupby(["label", "prefix", "suffix"]).ngroup())
    candidates = rows.merge(own, on="barcode", suffixes=("", "_own"))
    # Where one sample holds several libraries, its cells keep their suffixes, and those must agree too.
    repeated = own.duplicated(["sample", "barcode"], keep=False).to_numpy()[candidates["cell"]]
    alike = (candidates["prefix"] == candidates["prefix_own"]) & (candidates["suffix"] == candidates["suffix_own"])
    candidates = candidates[~repeated | alike]

    sizes, group_sizes = own["sample"].value_counts(), rows["group"].value_counts()
    named = {
        group.group: sample
        for group in rows.drop_duplicates("group").itertuples()
        if (sample := _named_sample([group.prefix, group.suffix, group.label], sizes.index)) is not None
    }
    chosen = []
    for group, found in candidates.groupby("group"):
        overlap = found["sample"].value_counts()
        overlap = overlap[overlap >= MIN_OVERLAP * np.minimum(sizes[overlap.index], group_sizes[group])]
        if group not in named:
            overlap = overlap.drop(list(named.values()), errors="ignore")
        elif named[group] in overlap:
            overlap = overlap[[named[group]]]
        elif len(overlap) and overlap.iloc[0] >= 10:  # Too many for chance.
            raise InputError(
                f"{annotations.path}: the cells that it puts in the sample '{named[group]}' have the barcodes of "
                f"'{overlap.index[0]}'. Check whether the samples' names were swapped."
            )
        else:
            continue
        found = found[found["sample"].isin(overlap.index)]
        complete = overlap.index[overlap == found["row"].nunique()]
        chosen.append(found[found["sample"].isin(complete)] if len(complete) else found)
    return pd.concat(chosen) if chosen else candidates.iloc[:0]


def _named_sample(tags: list[str], samples: pd.Index) -> str | None:
    tags = [tag for tag in tags if not tag.isdigit()]  # Tools number samples in orders of their own.
    exact = (tag for tag in tags if tag in samples)
    loose = (sample for tag in tags for sample in samples if sample.casefold() == tag.casefold())
    return next(exact, None) or next(loose, None)


def _check_pairs(pairs: pd.DataFrame, cells: AnnData, names: pd.Series, annotations: Annotations) -> None:
    samples = cells.obs["sample"]
    fix = f"Give it a 'sample' column with the names {listing(samples.unique())}, and one row for each cell."
    for row, same in pairs[pairs.duplicated("row", keep=False)].groupby("row"):
        raise InputError(
            f"{annotations.path} is ambiguous: '{names.iloc[row]}' fits cells of the samples "
            f"{listing(samples.iloc[same['cell']])}. {fix}"
        )
    for cell, same in pairs[pairs.duplicated("cell", keep=False)].groupby("cell"):
        raise InputError(
            f"{annotations.path} is ambiguous: the rows {listing(names.iloc[same['row']])} all fit the cell "
            f"'{cells.obs_names[cell]}'. {fix}"
        )
    unmatched = samples[~samples.isin(samples.iloc[pairs["cell"]])]
    if len(unmatched) or len(pairs) < MIN_OVERLAP * min(cells.n_obs, len(names)):
        lost = unmatched if len(unmatched) else samples.drop(samples.index[pairs["cell"]])
        raise InputError(
            f"{annotations.path} matches too few cells of {listing(lost.unique())}: its cells are named "
            f"{listing(names, 3)}, and those in the counts {listing(lost.index, 3)}. "
            "Give annotations that cover every sample, with a column of barcodes."
        )
