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

from fateflow.core.columns import are_running_numbers, as_labels, moved_columns
from fateflow.core.matrices import cell_sums
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.qc.annotations import Annotations
from fateflow.qc.barcodes import split_names
from fateflow.qc.calling import SHORT_OF
from fateflow.qc.drop_log import DropLog
from fateflow.qc.subset import cut_down

logger = logging.getLogger(__name__)

MIN_OVERLAP = 0.5  # Of the smaller side.


def join_annotations(
    cells: AnnData, annotations: Annotations, sample_key: str | None, log: DropLog
) -> tuple[AnnData, dict[str, Any]]:
    """The annotated cells, and how many were matched and lost on each side. `cells` is used up."""
    matched, rows, tally = match_annotations(cells, annotations, sample_key, log)
    joined = cut_down(cells, matched)
    add_annotations(joined, annotations, rows)
    return joined, tally


def match_annotations(
    cells: AnnData, annotations: Annotations, sample_key: str | None, log: DropLog
) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Which cells have a row, the rows of those, and a tally."""
    for sample, barcodes in cells.obs.groupby("sample", observed=True)["barcode"]:
        if are_running_numbers(barcodes):
            raise InputError(
                f"The cells of '{sample}' are only numbered ({listing(barcodes, 3)}), which ties them to no row of "
                f"{annotations.name}. Give the counts a column 'barcode', or put the annotations into their obs."
            )
    short_of = cells.obs.pop(SHORT_OF).to_numpy() if SHORT_OF in cells.obs else np.full(cells.n_obs, np.nan)
    own = split_names(cells.obs["barcode"]).assign(
        sample=cells.obs["sample"].to_numpy(object),
        cell=np.arange(cells.n_obs),
        called=np.isnan(short_of),
        total=cell_sums(cells.X),
    )
    names = annotations.candidates[annotations.name_column(own["barcode"])]
    rows = split_names(names).assign(row=np.arange(len(names)), label="")
    if column := annotations.sample_column(sample_key):
        rows["label"] = as_labels(annotations.table[column]).add_categories("").fillna("").astype(object)

    pairs = _same_names(cells, names, rows)
    if pairs is None:
        pairs = _pair_by_sample(rows, own, annotations)
    _check_pairs(pairs, cells, own["called"].sum(), names, annotations)

    pairs = pairs.sort_values("cell")
    matched = np.isin(np.arange(cells.n_obs), pairs["cell"])
    unlisted, empty = ~matched & own["called"].to_numpy(), ~matched & ~own["called"].to_numpy()
    log.drop_cells(cells.obs[empty], "empty_droplet", own["total"].to_numpy()[empty], short_of[empty])
    log.drop_cells(cells.obs[unlisted], "not_in_annotations")
    tally = {
        "matched": len(pairs),
        "cells_without_annotation": int(unlisted.sum()),
        "annotations_without_counts": len(names) - len(pairs),
    }
    logger.info("Annotations: %d cells matched; %d cells have no annotation; %d rows have no cell.", *tally.values())
    return matched, pairs["row"].to_numpy(), tally


def add_annotations(cells: AnnData, annotations: Annotations, rows: np.ndarray) -> None:
    """Give each cell the columns and embeddings of its row. What they would replace becomes `NAME_input`."""
    barcodes = split_names(cells.obs.get("barcode", cells.obs_names))["barcode"]
    table = annotations.table.drop(columns=[annotations.name_column(barcodes), "barcode"], errors="ignore")
    table = table.iloc[rows].rename(columns={"sample": "annotated_sample"} if "sample" in cells.obs else {})
    cells.obs = cells.obs.rename(columns=moved_columns(cells.obs, table))
    for name, values in table.items():
        cells.obs[name] = values.array
    for key, entry in annotations.embeddings.items():
        if key in cells.obsm:
            cells.obsm[f"{key}_input"] = cells.obsm[key]
        cells.obsm[key] = entry.iloc[rows].set_axis(cells.obs_names) if isinstance(entry, pd.DataFrame) else entry[rows]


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

    sizes, group_sizes = own["sample"][own["called"]].value_counts(), rows["group"].value_counts()
    named = {
        group.group: sample
        for group in rows.drop_duplicates("group").itertuples()
        if (sample := _named_sample([group.prefix, group.suffix, group.label], sizes.index)) is not None
    }
    chosen = []
    for group, found in candidates.groupby("group"):
        overlap = found["sample"][found["called"]].value_counts()
        overlap = overlap[overlap >= MIN_OVERLAP * np.minimum(sizes[overlap.index], group_sizes[group])]
        if group not in named:
            overlap = overlap.drop(list(named.values()), errors="ignore")
        elif named[group] in overlap:
            overlap = overlap[[named[group]]]
        elif len(overlap) and overlap.iloc[0] >= 10:  # Too many for chance.
            raise InputError(
                f"{annotations.name}: the cells that it puts in the sample '{named[group]}' have the barcodes of "
                f"'{overlap.index[0]}'. Check whether the samples' names were swapped."
            )
        else:
            continue
        found = found[found["sample"].isin(overlap.index)]
        # A row goes to a barcode that looks empty only if no cell has it, and then to the largest.
        best = found.sort_values(["called", "total"]).drop_duplicates("row", keep="last")
        found = found[found["called"] | found.index.isin(best.index)]
        complete = overlap.index[overlap == found["row"][found["called"]].nunique()]
        chosen.append(found[found["sample"].isin(complete)] if len(complete) else found)
    return pd.concat(chosen) if chosen else candidates.iloc[:0]


def _named_sample(tags: list[str], samples: pd.Index) -> str | None:
    tags = [tag for tag in tags if not tag.isdigit()]  # Tools number samples in orders of their own.
    exact = (tag for tag in tags if tag in samples)
    loose = (sample for tag in tags for sample in samples if sample.casefold() == tag.casefold())
    return next(exact, None) or next(loose, None)


def _check_pairs(pairs: pd.DataFrame, cells: AnnData, called: int, names: pd.Series, annotations: Annotations) -> None:
    samples = cells.obs["sample"]
    fix = f"Give it a 'sample' column with the names {listing(samples.unique())}, and one row for each cell."
    for row, same in pairs[pairs.duplicated("row", keep=False)].groupby("row"):
        raise InputError(
            f"{annotations.name} is ambiguous: '{names.iloc[row]}' fits cells of the samples "
            f"{listing(samples.iloc[same['cell']])}. {fix}"
        )
    for cell, same in pairs[pairs.duplicated("cell", keep=False)].groupby("cell"):
        raise InputError(
            f"{annotations.name} is ambiguous: the rows {listing(names.iloc[same['row']])} all fit the cell "
            f"'{cells.obs_names[cell]}'. {fix}"
        )
    unmatched = samples[~samples.isin(samples.iloc[pairs["cell"]])]
    if len(unmatched) or len(pairs) < MIN_OVERLAP * min(called, len(names)):
        lost = unmatched if len(unmatched) else samples.drop(samples.index[pairs["cell"]])
        raise InputError(
            f"{annotations.name} matches too few cells of {listing(lost.unique())}: its cells are named "
            f"{listing(names, 3)}, and those in the counts {listing(cells.obs['barcode'][lost.index], 3)}. "
            "Give annotations that cover every sample, with a column of barcodes."
        )
