"""Running CellBender's remove-background (Fleming et al. 2023, Nature Methods 20:1323), and judging its output."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.core.threads import thread_environment
from fateflow.counting.programs import Options, as_arguments, lost_work, scratch_folder, user_options, was_killed
from fateflow.counting.settings import CellSettings
from fateflow.errors import CancelledError, FateflowError, FullGpuError, InputError, OutOfMemoryError
from fateflow.io.safe_hdf5 import write_h5ad
from fateflow.qc.droplets import ERROR_BARCODE_TOTAL

logger = logging.getLogger(__name__)

SKIP_ADVICE = (
    "Call cells without it: --skip_cellbender in the pipeline, or --skip-cellbender for 'fateflow call-cells'."
)
PRESETS: dict[str, Options] = {
    "standard": {},
    "quick": {"--epochs": [10], "--z-dim": [16], "--z-layers": [64], "--projected-ambient-count-threshold": [10]},
}
RESERVED = ("--input", "--output", "--cuda")
# Not its checkpoint, which is a pickle of hundreds of megabytes, nor its matrices, whose cells are in our result.
KEPT_FILES = ("cellbender.log", "cellbender.pdf", "cellbender_metrics.csv", "cellbender_report.html")
MIN_EMPTIES = 100  # CellBender's priors index the hundredth-smallest droplet.
MAX_EMPTIES_ANALYSED = 20_000  # Its own limit.
# What its messages give away. It goes on, and ends with status 0, after an interrupted training or a failed save.
SIGNS = {
    "memory": re.compile("out of memory|MemoryError|CUBLAS_STATUS_ALLOC_FAILED|can't allocate memory"),
    "disk": re.compile("No space left|File too large|quota exceeded"),
    "interrupt": re.compile("stopped by keyboard interrupt"),
}


@dataclass(frozen=True)
class Calls:
    is_cell: np.ndarray  # (barcodes,)
    cleaned: sparse.csr_matrix  # (cells, genes), in the input's order
    device: str
    warnings: list[str]


def run_cellbender(
    counts: sparse.csr_matrix, likely_cell: np.ndarray, folder: Path, settings: CellSettings, checkpoints: Path | None
) -> Calls:
    """Call and clean (barcodes, genes) counts, and leave CellBender's log and plots in `folder`.

    `likely_cell` is the call from totals alone. It sets CellBender's priors, and is what its result is held against.
    """
    totals = counts.sum(axis=1).A1
    options: Options = {
        "--input": ["raw.h5ad"],
        "--output": ["cellbender.h5"],
        "--cpu-threads": [settings.threads],
        **_priors(totals, likely_cell, settings.expected_cells),
        **PRESETS[settings.cellbender_preset],
    }
    arguments = as_arguments({**options, **user_options(settings.cellbender_args, RESERVED)})
    from fateflow.core.devices import on_device  # It imports torch, which takes seconds.

    notes: list[str] = []

    def warn(text: str) -> None:
        logger.warning(text)
        notes.append(text)

    device, (rows, cleaned) = on_device(
        settings.device, lambda on: (on.type, _train(counts, arguments, on.type, folder, settings, checkpoints)), warn
    )
    is_cell = np.isin(np.arange(len(totals)), rows)
    return Calls(is_cell, cleaned, device, notes + judge_calls(counts, likely_cell, is_cell, cleaned))


def _train(
    counts: sparse.csr_matrix,
    arguments: list[str],
    device: str,
    folder: Path,
    settings: CellSettings,
    checkpoints: Path | None,
) -> tuple[np.ndarray, sparse.csr_matrix]:
    if device == "cuda":
        arguments = [*arguments, "--cuda"]
    elif settings.cellbender_preset == "standard":
        logger.warning("CellBender is running on the CPU, where a real sample takes hours. %s", SKIP_ADVICE)
    saved = None
    if checkpoints and "--checkpoint" not in arguments:
        checkpoints.mkdir(parents=True, exist_ok=True)
        saved = checkpoints.resolve() / _checkpoint_name(counts, arguments, settings.sample)
        arguments = [*arguments, "--checkpoint", str(saved)]
    with scratch_folder(folder) as scratch:
        # Barcodes and genes are named by position, so that nothing in the user's names can trouble it.
        write_h5ad(AnnData(counts), scratch / "raw.h5ad")
        _execute(arguments, scratch, settings)
        cells = _read_cells(scratch / "cellbender_filtered.h5")
        for name in KEPT_FILES:
            if (scratch / name).exists():
                shutil.move(scratch / name, folder)
    if saved:
        saved.unlink(missing_ok=True)
    return cells


def judge_calls(
    counts: sparse.csr_matrix, likely_cell: np.ndarray, is_cell: np.ndarray, cleaned: sparse.csr_matrix
) -> list[str]:
    """Refuse a result that cannot be right, and return warnings on one that may not be."""
    raw = counts[is_cell]
    if cleaned.shape != raw.shape or (cleaned > raw).nnz or (cleaned.data < 0).any():
        raise InputError(f"CellBender's counts are not a part of those that it was given. {SKIP_ADVICE}")
    kept = (is_cell & likely_cell).sum() / likely_cell.sum()
    removed = 1 - cleaned.sum() / max(raw.sum(), 1)
    found = (
        f"CellBender called {is_cell.sum():,} cells, with {kept:.0%} of the {likely_cell.sum():,} barcodes that "
        f"stand clear of the empty droplets, and removed {removed:.0%} of their counts."
    )
    if kept < 0.5 or removed > 0.8:
        raise InputError(f"{found} Its training likely failed. Give the sample's expected_cells. Or: {SKIP_ADVICE}")
    if kept < 0.8 or removed > 0.3 or is_cell.sum() > 2 * likely_cell.sum():
        return [f"{found} Check its plots in cellbender.pdf."]
    return []


def _checkpoint_name(counts: sparse.csr_matrix, arguments: list[str], sample: str) -> str:
    """CellBender would go on from another sample's training: its own check ignores what the input holds."""
    digest = hashlib.sha256(repr([sample, counts.shape, arguments]).encode())
    for part in (counts.data, counts.indices, counts.indptr):
        digest.update(np.ascontiguousarray(part).data)
    return f"cellbender-{digest.hexdigest()[:32]}.tar.gz"


def _priors(totals: np.ndarray, likely_cell: np.ndarray, expected_cells: int | None) -> Options:
    """CellBender's own guesses assume tens of thousands of empty droplets, and crash on a smaller run."""
    empties = totals[~likely_cell & (totals > ERROR_BARCODE_TOTAL)]
    if len(empties) < MIN_EMPTIES:
        raise InputError(
            f"only {len(empties)} empty droplets hold more than {ERROR_BARCODE_TOTAL} counts, too few for CellBender "
            f"to learn the ambient RNA from. {SKIP_ADVICE}"
        )
    cells = int(likely_cell.sum())
    level = np.quantile(empties, 0.5, weights=empties, method="inverted_cdf")
    # Well into the empty droplets, so that small cells get a hearing, but leaving most as sure examples of empty ones.
    doubtful = min(3 * cells, MAX_EMPTIES_ANALYSED, int((empties >= level).sum()) * 2 // 3)
    return {
        "--expected-cells": [min(expected_cells or cells, cells)],
        "--total-droplets-included": [cells + max(doubtful, 1)],
        "--force-empty-umi-prior": [level],
    }


def _execute(arguments: list[str], scratch: Path, settings: CellSettings) -> None:
    # Its HTML report has no switch: it is made, in half a minute, when jupyter is on PATH.
    with_report = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    threads = thread_environment(settings.threads)
    environment = os.environ | threads | {"PATH": with_report if settings.cellbender_preset == "standard" else "."}
    command = [sys.executable, "-m", "cellbender.base_cli", "remove-background", *arguments]
    reason = "no message"
    signs: dict[str, str] = {}
    with subprocess.Popen(command, cwd=scratch, env=environment, stderr=subprocess.PIPE, errors="replace") as program:
        try:
            for line in program.stderr or ():  # Its progress, and at the end the reason if it fails.
                sys.stderr.write(line)
                reason = line.strip() or reason
                signs |= {name: reason for name, pattern in SIGNS.items() if pattern.search(line)}
        except BaseException:
            program.kill()
            raise
    if "interrupt" in signs:
        raise CancelledError("CellBender's training was interrupted. Run it again.")
    if "disk" in signs:
        raise lost_work(f"CellBender could not write ({signs['disk']})")
    if not program.returncode and (scratch / "cellbender_filtered.h5").exists():
        return
    if "CU" in signs.get("memory", ""):
        raise FullGpuError(f"CellBender ran out of memory ({signs['memory']}). The GPU is full: use a larger one.")
    if was_killed(program.returncode) or "memory" in signs:
        raise OutOfMemoryError(f"CellBender ran out of memory ({signs.get('memory', reason)}). Give this step more.")
    raise FateflowError(f"CellBender wrote no cells (status {program.returncode}: {reason}). {SKIP_ADVICE}")


def _read_cells(path: Path) -> tuple[np.ndarray, sparse.csr_matrix]:
    """The called barcodes' positions, rising, and their counts. The file has them by falling total."""
    try:
        with h5py.File(path) as file:
            group = file["matrix"]
            rows = pd.to_numeric(group["barcodes"][:].astype(str))
            parts = group["data"][:].astype(np.int32), group["indices"][:], group["indptr"][:]
            by_gene = sparse.csc_matrix(parts, shape=group["shape"][:])
        by_gene.check_format()
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise lost_work(f"CellBender's result is not whole ({error})") from None
    cleaned = by_gene.T.tocsr()
    order = np.argsort(rows)
    cleaned = cleaned[order]
    cleaned.eliminate_zeros()
    return rows[order], cleaned
