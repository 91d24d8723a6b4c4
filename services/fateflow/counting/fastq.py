"""Reading a FASTQ file to its end, and checking that two files are mates. STAR does neither."""

import hashlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fateflow.errors import InputError
from fateflow.io.tables import open_bytes

SAMPLED_READS = 50_000
BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Fastq:
    name: str
    reads: int
    digest: str  # SHA-256 of the decompressed text
    sequences: list[bytes]  # of the first reads
    read_names: list[bytes]  # of the first reads, and of the last


def scan_fastq(path: Path, name: str) -> Fastq:
    with open_bytes(path, name) as file:
        head = list(islice(file, 4 * SAMPLED_READS))
        _check_start(head, name)
        block = tail = b"".join(head)
        digest, lines = hashlib.sha256(), 0
        while block:
            digest.update(block)
            lines += block.count(b"\n")
            if block := file.read(BLOCK_BYTES):
                tail = tail[-BLOCK_BYTES:] + block
    text = tail.rstrip(b"\r\n")
    lines += 1 - tail.count(b"\n", len(text))  # The last line counts once, however many line ends follow it.
    last = [line.rstrip() for line in text.rsplit(b"\n", 4)[-4:]]
    if lines % 4 or len(last[1]) != len(last[3]):
        raise InputError(f"{name} is truncated: it ends within read {(lines + 3) // 4:,}. Copy it again.")
    head = head[:lines]
    names = [line.split(maxsplit=1)[0] for line in (*head[::4], last[0])]
    return Fastq(name, lines // 4, digest.hexdigest(), [line.rstrip() for line in head[1::4]], names)


def check_mates(first: Fastq, second: Fastq) -> None:
    shared = min(first.reads, second.reads, SAMPLED_READS)
    compared = None if first.reads == second.reads else shared
    for one, other in zip(first.read_names[:compared], second.read_names[:compared], strict=True):
        if not _name_one_fragment(one, other):
            raise InputError(
                f"{first.name} and {second.name} are not mates: read {one.decode(errors='replace')} is paired with "
                f"{other.decode(errors='replace')}. They are likely from different lanes, or were trimmed apart. "
                "Put the two files of one lane, as sequenced, in each row."
            )
    if first.reads != second.reads:
        shorter, longer = sorted((first, second), key=lambda fastq: fastq.reads)
        raise InputError(
            f"{shorter.name} is likely truncated: it has {shorter.reads:,} reads, and its mate {longer.name} has "
            f"{longer.reads:,}. Copy it again."
        )


def _check_start(lines: list[bytes], name: str) -> None:
    if not any(line.strip() for line in lines):
        raise InputError(f"{name} is empty. Copy it again, or remove its row.")
    for number, line in enumerate(lines):
        start = (b"@", b"", b"+", b"")[number % 4]
        if not line.startswith(start) and any(rest.strip() for rest in lines[number:]):
            raise InputError(
                f"{name} is not FASTQ: line {number + 1} does not start with {start.decode()}. "
                "If it is gzipped, its name must end in .gz."
            )


def _name_one_fragment(one: bytes, other: bytes) -> bool:
    """Older Illumina software and the SRA toolkit end a name with the mate's number: /1 and /2, or .1 and .2."""
    return one == other or (one[:-1] == other[:-1] and one[-2:-1] in (b"/", b"."))
