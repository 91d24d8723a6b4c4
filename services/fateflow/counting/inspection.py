"""What can be learnt of a library without a genome: that its files are whole mates, and its barcodes' layout."""

import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fateflow.counting.chemistry import AUTO, CHEMISTRIES, TAG_LENGTHS, Chemistry, find_tag_length
from fateflow.counting.fastq import Fastq, check_mates, scan_fastq
from fateflow.counting.settings import InspectSettings
from fateflow.counting.whitelist import listed_shares, read_whitelist, write_whitelist
from fateflow.errors import InputError
from fateflow.io.outputs import step_output
from fateflow.io.paths import distinct_names, require_regular_file
from fateflow.io.provenance import file_digest, write_summary

WHITELIST_FILE = "whitelist.txt"
# The right list holds about 95% of the reads' barcodes. Another kit's list can hold a tenth.
MIN_LISTED_SHARE = 0.3


@dataclass(frozen=True)
class Match:
    """How well one whitelist fits, with a share for each lane."""

    path: Path
    barcode_length: int
    in_read_1: list[float]
    in_read_2: list[float]


def inspect_reads(
    lanes: Sequence[tuple[Path, Path]], whitelists: Sequence[Path], out: Path, settings: InspectSettings
) -> None:
    """Check one sample's (read 1, read 2) files. `out` gets the chemistries that fit, and the whitelist that does."""
    paths = [path for lane in lanes for path in lane]
    for path in (*paths, *whitelists):
        require_regular_file(path)
    names = distinct_names(paths)
    with step_output(out, "inspect-reads", [*paths, *whitelists]) as folder:
        with ThreadPoolExecutor(settings.threads) as pool:
            files = list(pool.map(scan_fastq, paths, [names[str(path)] for path in paths]))
        _refuse_copies(files)
        pairs = list(zip(files[::2], files[1::2], strict=True))
        for pair in pairs:
            check_mates(*pair)
        best = _best_whitelist(whitelists, files)
        chemistries = _possible_chemistries(pairs, best, settings.protocol)
        match = _accepted_whitelist(best, chemistries[0], pairs)
        inputs = {path: fastq.digest for path, fastq in zip(paths, files, strict=True)}
        notes = []
        if match:
            write_whitelist(read_whitelist(match.path), folder / WHITELIST_FILE)
            inputs[match.path] = file_digest(match.path)
            named = [each for each in chemistries if each.whitelist and each.whitelist in match.path.name]
            chemistries = named or chemistries
        elif chemistries[0].whitelist:
            notes.append("No --barcode_whitelist was given, so the reads are mapped twice: first to find the barcodes.")
        write_summary(
            folder,
            step="inspect-reads",
            settings=settings,
            inputs=inputs,
            libraries=[],
            warnings=notes,
            results={
                "reads": sum(first.reads for first, _ in pairs),
                "chemistries": [chemistry.name for chemistry in chemistries],
                "whitelist": match.path.name if match else None,
            },
        )


def _refuse_copies(files: Sequence[Fastq]) -> None:
    seen: dict[str, Fastq] = {}
    for fastq in files:
        if (twin := seen.setdefault(fastq.digest, fastq)) is not fastq:
            raise InputError(f"{twin.name} and {fastq.name} hold the same reads. List each file of a lane once.")


def _best_whitelist(whitelists: Sequence[Path], files: Sequence[Fastq]) -> Match | None:
    matches = []
    for path in whitelists:
        length, shares = listed_shares(path, [fastq.sequences for fastq in files])
        matches.append(Match(path, length, shares[::2], shares[1::2]))
    return max(matches, key=lambda match: sum(match.in_read_1 + match.in_read_2), default=None)


def _possible_chemistries(pairs: Sequence[tuple[Fastq, Fastq]], best: Match | None, protocol: str) -> list[Chemistry]:
    """The chemistries with these reads' layout. Their strands may differ, which only mapping can tell."""
    declared = CHEMISTRIES.get(protocol)
    tags = {}
    for lane, (first, second) in enumerate(pairs):
        listed = [best.in_read_1[lane], best.in_read_2[lane]] if best else [0.0, 0.0]
        tags[_tag_length(first, second, listed, declared)] = first.name
    if len(tags) > 1:
        found = " and ".join(f"{tag} in {name}" for tag, name in tags.items())
        raise InputError(
            f"its lanes differ in the length of barcode plus UMI: {found}. They are likely different libraries. "
            "Give each its own sample name."
        )
    ((tag, name),) = tags.items()
    fitting = [chemistry for chemistry in CHEMISTRIES.values() if chemistry.tag_length == tag]
    if declared and declared not in fitting:
        raise InputError(
            f"the protocol is likely wrong. {protocol} has {declared.tag_length} bases of barcode and UMI, but "
            f"{name} has {tag}, as in {' or '.join(each.name for each in fitting)}. Correct it, or use '{AUTO}'."
        )
    return [declared] if declared else fitting


def _tag_length(first: Fastq, second: Fastq, listed: Sequence[float], declared: Chemistry | None) -> int:
    """`listed` is the share of each mate's reads that start with a barcode of the whitelist."""
    tag = find_tag_length(first.sequences)
    if listed[0] < MIN_LISTED_SHARE and (
        listed[1] >= MIN_LISTED_SHARE or (not tag and find_tag_length(second.sequences))
    ):
        raise InputError(
            f"the mates are likely swapped: the barcodes are in {second.name}, not in {first.name}. "
            "fastq_1 is the read with barcode and UMI, and fastq_2 is the cDNA."
        )
    length = statistics.median_low(map(len, first.sequences))
    if not tag and declared and length >= declared.tag_length:
        return declared.tag_length
    if not tag:
        cause = "is likely an index read, or trimmed" if length < TAG_LENGTHS[0] else "shows no end to the UMI"
        raise InputError(
            f"{first.name} has reads of {length} bases and {cause}. fastq_1 must start with the barcode and the UMI. "
            "If it does, name the chemistry with --protocol."
        )
    return tag


def _accepted_whitelist(best: Match | None, chemistry: Chemistry, pairs: Sequence[tuple[Fastq, Fastq]]) -> Match | None:
    # A run's 10x lists say nothing of a Drop-seq sample in the same sheet.
    if not best or (not chemistry.whitelist and best.barcode_length != chemistry.barcode_length):
        return None
    share, name = min(zip(best.in_read_1, (first.name for first, _ in pairs), strict=True))
    if share < MIN_LISTED_SHARE or best.barcode_length != chemistry.barcode_length:
        lists = {each.whitelist for each in CHEMISTRIES.values() if each.tag_length == chemistry.tag_length}
        usual = " or ".join(sorted(filter(None, lists))) or "no list"
        raise InputError(
            f"the whitelist is likely wrong: {share:.1%} of the reads in {name} start with one of the "
            f"{best.barcode_length}-base barcodes of {best.path.name}, the best of those given. Such reads go with "
            f"{usual}. Add the kit's list to --barcode_whitelist."
        )
    return best
