"""A whole sequencing run around simulated cells: droplets, ambient RNA, and the files that a facility hands over."""

import gzip
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.counting.chemistry import CHEMISTRIES, Chemistry
from fateflow.simulate.conditions import condition_of
from fateflow.simulate.genome import BASES, draw_genes, write_reference
from fateflow.simulate.reads import fastq_records, sequence_library
from fateflow.simulate.settings import SimulateSettings

EMPTIES_PER_CELL = 4
UNUSED_BARCODES_PER_DROPLET = 2
AMBIGUOUS_SHARE = 0.04  # Of the spliced molecules.
AMBIENT_SHARE = 0.03  # Of a cell's molecules.
MIN_AMBIENT_MOLECULES = 12  # Fewer, and empty droplets could not be told from misread barcodes.
# Ambient RNA leaks from the cytoplasm, so it holds fewer introns than a cell does.
AMBIENT_WEIGHTS = {"spliced": 1.0, "unspliced": 0.3, "ambiguous": 1.0}


def simulate_run(
    cells: AnnData, upstream: np.ndarray, folder: Path, settings: SimulateSettings
) -> tuple[AnnData, dict[str, Any]]:
    """Write the run's files. Returns the cells, with their barcodes and every molecule planted in their droplets, and
    each sample's chemistry and molecules over all droplets. `upstream` is the sequence before each gene.
    """
    rng = np.random.default_rng([settings.seed, 1])
    genes = draw_genes(cells.n_vars, rng)
    write_reference(genes, upstream, list(cells.var_names), folder, rng)
    (folder / "fastq").mkdir()
    chemistries = cycle(CHEMISTRIES[name] for name in settings.protocol or ["10XV3"])
    droplets_per_sample = (1 + EMPTIES_PER_CELL) * cells.obs["sample"].value_counts().max()
    pools: dict[str | None, np.ndarray] = {}
    planted, samples, rows = [], {}, []
    for number, chemistry in zip(range(1, settings.samples + 1), chemistries, strict=False):
        name = f"sample{number}"
        sample = cells[cells.obs["sample"] == name].copy()
        if chemistry.whitelist not in pools:
            size = (1 + UNUSED_BARCODES_PER_DROPLET) * droplets_per_sample
            pools[chemistry.whitelist] = _draw_barcodes(chemistry, size, folder, rng)
        molecules = _fill_droplets(sample, rng)
        barcodes = rng.choice(pools[chemistry.whitelist], molecules["spliced"].shape[0], replace=False)
        reads = sequence_library(molecules, barcodes, genes, chemistry, settings.barcode_read_length, rng)
        lanes = _write_lanes(reads, number, settings.lanes, folder)
        rows += [(name, *lane, condition_of(number - 1)) for lane in lanes]

        sample.obs["barcode"] = _as_text(barcodes[: sample.n_obs])
        sample.obs_names = [f"{name}_{barcode}" for barcode in sample.obs["barcode"]]
        sample.layers.update({layer: matrix[: sample.n_obs] for layer, matrix in molecules.items()})
        sample.X = sample.layers["spliced"]
        planted.append(sample)
        samples[name] = {
            "protocol": chemistry.name,
            "cells": sample.n_obs,
            "droplets": len(barcodes),
            "molecules": {layer: int(matrix.sum()) for layer, matrix in molecules.items()},
        }
    sheet = pd.DataFrame(rows, columns=["sample", "fastq_1", "fastq_2", "condition"])
    sheet.to_csv(folder / "samplesheet.csv", index=False)
    return anndata.concat(planted, merge="same"), samples


def _draw_barcodes(chemistry: Chemistry, size: int, folder: Path, rng: np.random.Generator) -> np.ndarray:
    """(size, length) distinct random barcodes, which are written as a whitelist if the chemistry has one."""
    codes = rng.choice(4**chemistry.barcode_length, size, replace=False)
    barcodes = (codes[:, None] >> 2 * np.arange(chemistry.barcode_length) & 3).astype(np.uint8)
    if chemistry.whitelist:
        (folder / "whitelists").mkdir(exist_ok=True)
        (folder / "whitelists" / f"{chemistry.name}.txt").write_text("\n".join(sorted(_as_text(barcodes))) + "\n")
    return barcodes


def _fill_droplets(sample: AnnData, rng: np.random.Generator) -> Mapping[str, sparse.csr_matrix]:
    """(droplets, genes) molecules of each layer: the cells first, then the empty droplets, and ambient RNA in all."""
    own = {layer: sample.layers[layer].copy() for layer in ("spliced", "unspliced")}
    own["ambiguous"] = own["spliced"].copy()
    own["ambiguous"].data = rng.poisson(AMBIGUOUS_SHARE * own["spliced"].data).astype(np.int32)
    profile = np.stack([AMBIENT_WEIGHTS[layer] * matrix.mean(axis=0).A1 + 1e-9 for layer, matrix in own.items()])
    level = max(AMBIENT_SHARE * sum(matrix.sum() for matrix in own.values()) / sample.n_obs, MIN_AMBIENT_MOLECULES)
    shape = ((1 + EMPTIES_PER_CELL) * sample.n_obs, sample.n_vars)
    volume = rng.gamma(30, 1 / 30, shape[0])
    molecules = {}
    for (layer, matrix), weights in zip(own.items(), profile, strict=True):
        droplet = np.repeat(np.arange(shape[0]), rng.poisson(level * volume * weights.sum() / profile.sum()))
        gene = rng.choice(shape[1], len(droplet), p=weights / weights.sum())
        matrix.resize(shape)
        molecules[layer] = matrix + sparse.csr_matrix((np.ones(len(gene), np.int32), (droplet, gene)), shape)
    return molecules


def _write_lanes(
    reads: Iterable[tuple[np.ndarray, np.ndarray]], sample: int, lanes: int, folder: Path
) -> list[list[str]]:
    """Deal the reads out to the lanes, and return each lane's two files, relative to `folder`."""
    names = [
        [f"fastq/sample{sample}_S{sample}_L{lane:03}_R{mate}_001.fastq.gz" for mate in (1, 2)]
        for lane in range(1, lanes + 1)
    ]
    with ExitStack() as stack:
        # No time stamp, so that one seed gives one file.
        files = [
            [stack.enter_context(gzip.GzipFile(folder / name, "wb", compresslevel=1, mtime=0)) for name in lane]
            for lane in names
        ]
        written = 0
        for chunk in reads:
            for lane, pair in enumerate(files):
                for mate, (file, sequences) in enumerate(zip(pair, chunk, strict=True), start=1):
                    file.write(fastq_records(sequences[lane::lanes], f"SIM:{sample}:{lane + 1}", written + 1, mate))
            written += len(chunk[0])
    return names


def _as_text(sequences: np.ndarray) -> list[str]:
    return [bytes(row).decode() for row in BASES[sequences]]
