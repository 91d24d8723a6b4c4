"""The fitted genes' promoters, cut from a genome."""

import re
from collections import defaultdict
from typing import NamedTuple

from Bio.Seq import reverse_complement
from Bio.SeqIO.FastaIO import SimpleFastaParser

from fateflow.downstream.inputs.names import GeneNames
from fateflow.errors import InputError
from fateflow.io.tables import open_text
from fateflow.rpc.job import Input

UPSTREAM, DOWNSTREAM = 450, 149  # Bases around the start of transcription, as in Aivazidis et al. 2025.
LENGTH = UPSTREAM + 1 + DOWNSTREAM
GENE_ID, GENE_NAME = (re.compile(rf'\b{key} +"?([^";]+)') for key in ("gene_id", "gene_name"))


class Start(NamedTuple):
    contig: str
    position: int  # From 0.
    strand: str


def read_promoters(fasta: Input, gtf: Input, names: GeneNames) -> dict[int, str]:
    """Each gene's promoter, read in the gene's direction. N stands for what lies beyond the end of a sequence."""
    by_contig = defaultdict(list)
    for gene, start in _transcription_starts(gtf, names).items():
        by_contig[start.contig].append((gene, start))
    promoters: dict[int, str] = {}
    contigs = []
    with open_text(fasta.path, fasta.name) as stream:
        for title, sequence in SimpleFastaParser(stream):
            contigs.append(contig := "".join(title.split()[:1]))
            promoters |= {gene: _promoter(sequence, start) for gene, start in by_contig.get(contig, ())}
    if not contigs:
        raise InputError(f"{fasta.name} is not FASTA: it has no '>' line. Give the genome to --fasta.")
    if not promoters:
        raise InputError(
            f"{gtf.name} and {fasta.name} name their sequences differently ('{min(by_contig)}' and '{contigs[0]}', "
            "for example). Take both from one source and release."
        )
    return {gene: bases for gene, bases in sorted(promoters.items()) if bases.count("N") < LENGTH / 2}


def _transcription_starts(gtf: Input, names: GeneNames) -> dict[int, Start]:
    """The first base of each gene's first exon. A match by id goes before one by symbol."""
    starts: dict[str, Start] = {}
    symbols = {}
    with open_text(gtf.path, gtf.name) as stream:
        for number, line in enumerate(stream, start=1):
            fields = line.split("\t")
            if len(fields) < 9 or fields[2] != "exon" or line.startswith("#"):
                continue
            if not ((found := GENE_ID.search(fields[8])) and fields[3].isdigit() and fields[4].isdigit()):
                raise InputError(
                    f"{gtf.name}, line {number}: an exon has no gene_id or no position. "
                    "If this is a GFF3 file, convert it with 'gffread -T'."
                )
            gene_id, forward = found[1], fields[6] != "-"
            start = Start(fields[0], int(fields[3 if forward else 4]) - 1, fields[6])
            if gene_id not in starts:
                starts[gene_id], symbols[gene_id] = start, (GENE_NAME.search(fields[8]) or found)[1]
            elif start.contig == starts[gene_id].contig:
                starts[gene_id] = (min if forward else max)(starts[gene_id], start)
    if not starts:
        raise InputError(f"{gtf.name} has no exon rows of nine tab-separated fields. Give a GTF file to --gtf.")
    matched = {gene: starts[key] for key, symbol in reversed(symbols.items()) for gene in names.find(symbol)}
    matched |= {gene: start for key, start in starts.items() for gene in names.find(key)}
    if not matched:
        raise InputError(
            f"{gtf.name} has none of the fitted genes (it has '{next(iter(symbols.values()))}', for example). "
            "Give the annotation that the reads were counted with."
        )
    return matched


def _promoter(sequence: str, start: Start) -> str:
    first = start.position - (DOWNSTREAM if start.strand == "-" else UPSTREAM)
    bases = ("N" * -first + sequence[max(first, 0) : first + LENGTH]).ljust(LENGTH, "N")
    bases = re.sub("[^ACGT]", "N", bases.upper())
    return reverse_complement(bases) if start.strand == "-" else bases
