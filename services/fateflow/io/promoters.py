"""Genes' promoters, cut from a genome."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from Bio.Seq import reverse_complement
from Bio.SeqIO.FastaIO import SimpleFastaParser

from fateflow.core.genes import GeneNames
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.gtf import read_exons
from fateflow.io.paths import PathLike
from fateflow.io.tables import open_text

UPSTREAM, DOWNSTREAM = 450, 149  # Bases around the start of transcription, as in Aivazidis et al. 2025.
LENGTH = UPSTREAM + 1 + DOWNSTREAM


class Start(NamedTuple):
    contig: str
    position: int  # From 0.
    strand: str


def read_promoters(
    fasta: PathLike,
    gtf: PathLike,
    var: pd.DataFrame,
    *,
    names: tuple[str, str] | None = None,
    warn: Callable[[str], None] = warnings.warn,
) -> dict[str, str]:
    """The promoter of each gene of `var`, read in the gene's direction. N stands for what lies beyond a sequence.

    `names` are what the user calls the two files, if not their paths.
    """
    fasta_name, gtf_name = names or (str(fasta), str(gtf))
    by_contig = defaultdict(list)
    for gene, starts in _transcription_starts(Path(gtf), gtf_name, GeneNames(var)).items():
        for rank, start in enumerate(starts):
            by_contig[start.contig].append((gene, rank, start))
    found, contigs = [], []
    with open_text(Path(fasta), fasta_name) as stream:
        for title, sequence in SimpleFastaParser(stream):
            contigs.append(contig := "".join(title.split()[:1]))
            found += [(gene, rank, _promoter(sequence, start)) for gene, rank, start in by_contig.get(contig, ())]
    if not contigs:
        raise InputError(f"{fasta_name} is not FASTA: it has no '>' line. Give the genome there.")
    if not found:
        raise InputError(
            f"{gtf_name} and {fasta_name} name their sequences differently ('{min(by_contig)}' and '{contigs[0]}', "
            "for example). Take both from one source and release."
        )
    promoters: dict[str, str] = {}
    for gene, _, bases in sorted(found):
        if bases.count("N") < LENGTH / 2:
            promoters.setdefault(str(var.index[gene]), bases)
    if absent := [gene for gene in map(str, var.index) if gene not in promoters]:
        warn(
            f"{len(absent):,} of {len(var):,} genes are left out of the test of binding, as {gtf_name} lacks them or "
            f"{fasta_name} lacks their promoters: {listing(absent, 5)}."
        )
    return promoters


def _transcription_starts(path: Path, name: str, names: GeneNames) -> dict[int, list[Start]]:
    """The first base of each gene's first exon, on each sequence that has the gene. Matches by id come first."""
    starts: dict[tuple[str, str], Start] = {}
    symbols = {}
    for exon in read_exons(path, name):
        forward, key = exon.strand != "-", (exon.gene_id, exon.contig)
        start = Start(exon.contig, (exon.start if forward else exon.end) - 1, exon.strand)
        if key not in starts:
            symbols[key] = exon.gene_name
        starts[key] = (min if forward else max)(starts.get(key, start), start)
    matched = defaultdict(list)
    for key, known_as in (*((key, key[0]) for key in starts), *symbols.items()):
        for gene in names.find(known_as):
            matched[gene].append(starts[key])
    if not matched:
        raise InputError(
            f"{name} has none of the fitted genes (it has '{next(iter(symbols.values()))}', for example). "
            "Give the annotation that the reads were counted with."
        )
    return matched


def _promoter(sequence: str, start: Start) -> str:
    first = start.position - (DOWNSTREAM if start.strand == "-" else UPSTREAM)
    bases = ("N" * -first + sequence[max(first, 0) : first + LENGTH]).ljust(LENGTH, "N")
    bases = re.sub("[^ACGT]", "N", bases.upper())
    return reverse_complement(bases) if start.strand == "-" else bases
