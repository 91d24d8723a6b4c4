"""From reads to called cells, as near to a human sample's size as a small machine allows.

usage: python -m benchmarks.rehearsal [--reads N] [--megabases N] [--genes N] [--molecules N]

By default the genome is random, with 300 Mb and 36,000 genes. There are as many listed barcodes as in 10x's v3, and
8,000 cells among 80,000 empty droplets and stray barcodes. A human genome has repeats and ten times the bases.

Reads are counted at two depths, and the line through those is extended to 400 million. The steps after STAR get an
unfiltered matrix of a whole sample's size.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from benchmarks import made_up_library
from benchmarks.measure import FATEFLOW, ROOT, Cost, cost_of, markdown_table

HUMAN_READS = 400_000_000
LANES = 4
# `fateflow count`, which leaves in a file what its children took: STAR's runs.
COUNT = """
import pathlib, resource, sys
from fateflow.cli import main
status = main(sys.argv[2:])
star = resource.getrusage(resource.RUSAGE_CHILDREN)
pathlib.Path(sys.argv[1]).write_text(str(star.ru_utime + star.ru_stime))
sys.exit(status)
"""
GATHER = """
import pathlib, sys
from fateflow.counting.solo import read_counts
from fateflow.io.safe_hdf5 import write_h5ad
solo, out = map(pathlib.Path, sys.argv[1:])
write_h5ad(read_counts(solo, "s"), out, compression="gzip", compression_opts=1)
"""


def lane_files(folder: Path, lane: int) -> list[Path]:
    return [folder / f"L{lane}_R{mate}.fastq.gz" for mate in (1, 2)]


def write_inputs(folder: Path, options: argparse.Namespace) -> None:
    genome = made_up_library.write_reference(folder, options.genes, options.megabases)
    barcodes = made_up_library.write_whitelist(folder / "whitelist.txt")
    for lane in range(LANES):
        made_up_library.write_lane(lane_files(folder, lane), options.reads // LANES, genome, barcodes, lane)
    made_up_library.write_solo_folder(folder / "Solo.out", options.molecules, options.genes, folder / "whitelist.txt")


def count(folder: Path, lanes: int) -> dict[str, float]:
    given = ["--sample", "s", "--threads", 1]
    given += [word for lane in range(lanes) for word in ("--lane", *lane_files(folder, lane))]
    inspection, counted = folder / f"inspection{lanes}", folder / f"counted{lanes}"
    inspecting = cost_of(
        FATEFLOW, "inspect-reads", *given, "--whitelist", folder / "whitelist.txt", "--out", inspection
    )
    given += ["--inspection", inspection, "--index", folder / "index", "--out", counted / "s"]
    with ThreadPoolExecutor(1) as beside:
        running = beside.submit(cost_of, sys.executable, "-c", COUNT, folder / "star.txt", "count", *given)
        scratch, after_mapping = watch_star(running, counted)
    counting = running.result()
    return {
        "FASTQs, GB": gigabytes(*(path for lane in range(lanes) for path in lane_files(folder, lane))),
        "`inspect-reads`, CPU s": inspecting.cpu_seconds,
        "`inspect-reads`, peak GB": inspecting.peak_gb,
        "`count`, CPU s": counting.cpu_seconds,
        "of which STAR": float((folder / "star.txt").read_text()),
        "`count`, peak GB": counting.peak_gb,
        "STAR once it has freed the genome, peak GB": after_mapping,
        "`count`, GB of disk": scratch,
    }


def watch_star(running: Future[Cost], out: Path) -> tuple[float, float]:
    """The peaks, in GB, of the files in `out`, and of STAR's memory as it counts. Its whole peak is the genome's."""
    disk = memory = 0.0
    while not wait([running], timeout=0.25).done:
        with contextlib.suppress(OSError, psutil.Error):  # Files and processes come and go.
            disk = max(disk, sum(path.lstat().st_size for path in out.rglob("*")) / 1e9)
            if any("after freeing genome" in log.read_text() for log in out.rglob("scratch-*/Log.out")):
                stars = [each for each in psutil.Process().children(recursive=True) if each.name().startswith("STAR")]
                memory = max([memory, *(star.memory_info().rss / 1e9 for star in stars)])
    return disk, memory


def gigabytes(*paths: Path) -> float:
    return sum(path.stat().st_size for path in paths) / 1e9


def rehearse(folder: Path, options: argparse.Namespace) -> None:
    with ProcessPoolExecutor(1) as apart:  # A child's peak memory starts from its parent's.
        apart.submit(write_inputs, folder, options).result()
    reference = folder / "genome.fa", folder / "genes.gtf"
    index = cost_of(FATEFLOW, "index", *reference, "--threads", 1, "--out", folder / "index")
    print(
        f"index of {gigabytes(reference[0]) * 1000:.0f} MB: {index.cpu_seconds:.0f} CPU s, {index.peak_gb:.2f} GB at "
        f"the peak, {gigabytes(*(folder / 'index').iterdir()):.2f} GB on disk.\n",
        flush=True,
    )

    few, many = options.reads // LANES, options.reads
    shallow, deep = count(folder, 1), count(folder, LANES)
    rows = []
    for name, value in deep.items():
        extended = value + (value - shallow[name]) / (many - few) * (HUMAN_READS - many)
        rows.append([name, f"{shallow[name]:.2f}", f"{value:.2f}", f"{extended:,.1f}"])
    header = ["", f"{few:,} reads", f"{many:,} reads", "400 million, extrapolated"]
    print(markdown_table(header, rows), end="\n\n", flush=True)

    raw, called = folder / "raw.h5ad", folder / "called"
    calling = ["call-cells", raw, "--sample", "s", "--skip-cellbender", "--threads", 1, "--out", called]
    steps = {
        "count, after STAR": ([sys.executable, "-c", GATHER, folder / "Solo.out", raw], "Solo.out/*/raw/*.mtx"),
        "label": ([FATEFLOW, "label", raw, "--metadata", '{"day": 1}', "--out", folder / "s.h5ad"], raw.name),
        "call-cells --skip-cellbender": ([FATEFLOW, *calling], raw.name),
        "prepare": ([FATEFLOW, "prepare", called / "cells.h5ad", "--out", folder / "prepared"], "called/*.h5ad"),
    }
    rows = []
    for step, (command, inputs) in steps.items():
        cost = cost_of(*command)
        rows.append([step, f"{gigabytes(*folder.glob(inputs)):.2f}", f"{cost.cpu_seconds:.0f}", f"{cost.peak_gb:.2f}"])
    print(markdown_table([f"{options.molecules:,} molecules", "Input, GB", "CPU s", "Peak GB"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--reads", type=int, default=20_000_000)
    parser.add_argument("--megabases", type=int, default=300, help="The genome's length.")
    parser.add_argument("--genes", type=int, default=36_000, help="Each takes 3,000 bases of the genome.")
    parser.add_argument("--molecules", type=int, default=60_000_000, help="In the unfiltered matrix.")
    os.environ["PATH"] += os.pathsep + str(ROOT / ".tools/bin")
    with tempfile.TemporaryDirectory() as folder:
        rehearse(Path(folder), parser.parse_args())


if __name__ == "__main__":
    main()
