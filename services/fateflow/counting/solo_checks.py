"""Whether STARsolo's work is whole. It checks few of its reads and writes, and ends with status 0 after losing some."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fateflow.counting.programs import ends_whole, lost_work
from fateflow.errors import InputError, StorageError

# Each read with a valid barcode is in one of these rows of Features.stats. STAR keeps none for Velocyto.
FATES = re.compile(r"no\w+|MultiFeature|yesWLmatch")
MIN_VELOCYTO_SHARE = 0.1  # Of Gene's molecules. It drops those whose reads fit no one transcript.


def require_all_read(run: Path, reads: int) -> None:
    """`run` is the folder of STAR's results."""
    with reading_results():
        (taken,) = map(int, re.findall(r"Number of input reads \|\s+(\d+)\n", (run / "Log.final.out").read_text()))
    if taken != reads:
        raise StorageError(
            f"STAR read {taken:,} reads, where the inspection leads to expect {reads:,}. A file could not be read to "
            "its end, or these are not the lanes that were inspected. Check them, and run again."
        )


def require_all_counted(run: Path, reads: int) -> None:
    require_all_read(run, reads)
    solo = run / "Solo.out"
    for path in solo.rglob("*"):
        if path.is_file() and not ends_whole(path):
            raise lost_work(f"STAR's {path.relative_to(solo)} was cut short")
    with reading_results():
        valid = sum(count for row, count in _statistics(solo / "Barcodes.stats").items() if row.startswith("yes"))
        features = {name: _statistics(solo / name / "Features.stats") for name in ("Gene", "GeneFull")}
        molecules = features["GeneFull"]["yesUMIs"]
    for name, rows in features.items():
        # With --soloMultiMappers a read can be in two rows.
        if (counted := sum(count for row, count in rows.items() if FATES.fullmatch(row))) < valid:
            raise lost_work(f"STAR's {name} counts account for {counted:,} of {valid:,} reads with a valid barcode")
    if not molecules:
        raise InputError("STARsolo counted no spliced or unspliced molecules. Check that the reference fits the reads.")


def require_velocyto_counted(run: Path, molecules: int) -> None:
    """Velocyto keeps no tally of reads, but takes the molecules of exons, as Gene does, and those of introns too."""
    with reading_results():
        exonic = _statistics(run / "Solo.out/Gene/Features.stats")["yesUMIs"]
    if molecules < exonic * MIN_VELOCYTO_SHARE:
        raise lost_work(f"STAR's Velocyto counts hold {molecules:,} molecules, where its Gene counts hold {exonic:,}")


@contextmanager
def reading_results() -> Iterator[None]:
    """A result of STAR's that cannot be read is no fault of the user's input."""
    try:
        yield
    except (InputError, OSError, ValueError, KeyError) as error:
        raise lost_work(f"STAR's results are not whole ({str(error).partition('. ')[0]})") from None


def _statistics(path: Path) -> dict[str, int]:
    return {row: int(count) for row, count in map(str.split, path.read_text().splitlines())}
