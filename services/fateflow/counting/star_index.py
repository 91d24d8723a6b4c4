"""What a STAR index holds, and whether it is whole. STAR maps against a truncated one without a word."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from fateflow.errors import InputError
from fateflow.io.provenance import SUMMARY_FILE

INDEX_FORMAT = "2.7.4a"  # What STAR 2.7.10b and 2.7.11 read. workflows/inputs.nf checks it at the launch too.
INDEX_FILES = ("Genome", "SA", "SAindex", "genomeParameters.txt")
# Each starts with the number of lines that follow.
TABLES = ("geneInfo.tab", "transcriptInfo.tab", "exonInfo.tab", "exonGeTrInfo.tab", "sjdbInfo.txt")
REBUILD = "Give --fasta and --gtf in place of --star_index, to build one."


def check_index(index: Path) -> None:
    if missing := [name for name in INDEX_FILES if not (index / name).is_file()]:
        raise InputError(f"{index.name} is not a STAR index: it has no {', '.join(missing)}. {REBUILD}")
    if (found := _parameter(index, "versionGenome")) != [INDEX_FORMAT]:
        raise InputError(
            f"The STAR index {index.name} has format {' '.join(found) or 'unknown'}, not {INDEX_FORMAT}. {REBUILD} "
            "A Cell Ranger reference has them in fasta/ and genes/."
        )
    if not (index / "geneInfo.tab").is_file():
        raise InputError(f"The STAR index {index.name} was built without a GTF, so it knows no genes. {REBUILD}")
    if short := truncated_files(index):
        raise InputError(f"The STAR index {index.name} is truncated, in {', '.join(short)}. Copy it again.")


def truncated_files(index: Path) -> list[str]:
    try:
        sizes = dict(zip(("Genome", "SA"), map(int, _parameter(index, "genomeFileSizes")), strict=True))
        # SAindex has an entry for each word of up to this many bases, of a position and three flags.
        (bases,), (bits,) = _parameter(index, "genomeSAindexNbases"), _parameter(index, "### GstrandBit")
    except (OSError, ValueError):
        return ["genomeParameters.txt"]
    sizes["SAindex"] = int((4 ** np.arange(1, int(bases) + 1)).sum()) * (int(bits) + 3) // 8
    short = [
        name for name, size in sizes.items() if not (index / name).is_file() or (index / name).stat().st_size < size
    ]
    return short + [name for name in TABLES if not _has_its_rows(index / name)]


def indexed_genes(index: Path) -> list[str]:
    return [line.split("\t")[0] for line in (index / "geneInfo.tab").read_text(encoding="utf-8").splitlines()[1:]]


def restore_names(var: pd.DataFrame, index: Path) -> pd.DataFrame:
    """The genes' ids and symbols as the GTF has them, where `fateflow index` had to respell them for STAR."""
    summary = index / SUMMARY_FILE
    given = json.loads(summary.read_bytes()).get("respelled", {}) if summary.is_file() else {}
    return var.rename(index=given).assign(gene_symbol=[given.get(name, name) for name in var["gene_symbol"]])


def _parameter(index: Path, name: str) -> list[str]:
    found = re.search(rf"^{name}[ \t]+(.*)", (index / "genomeParameters.txt").read_text(errors="replace"), re.MULTILINE)
    return found[1].split() if found else []


def _has_its_rows(path: Path) -> bool:
    text = path.read_bytes() if path.is_file() else b""
    return text.split(maxsplit=1)[:1] == [b"%d" % (text.count(b"\n") - 1)]
