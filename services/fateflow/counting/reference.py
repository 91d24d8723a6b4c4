"""Building a STAR index that holds every gene of an annotation."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from fateflow.counting.programs import lost_work, run_star, scratch_folder, star_version, user_options
from fateflow.counting.settings import IndexSettings
from fateflow.counting.star_index import indexed_genes, truncated_files
from fateflow.errors import InputError
from fateflow.io.gtf import Exon, read_exons
from fateflow.io.outputs import step_output
from fateflow.io.paths import require_regular_file
from fateflow.io.provenance import file_digest, write_summary
from fateflow.io.tables import open_text

RESERVED = ("--runMode", "--genomeDir", "--genomeFastaFiles", "--sjdbGTFfile")
ENDS_A_NAME = re.compile(r'[\s;="]')  # For STAR, even within quotes.


def build_index(fasta: Path, gtf: Path, out: Path, settings: IndexSettings) -> None:
    version, given = star_version(), user_options(settings.star_args, RESERVED)
    for path in (fasta, gtf):
        require_regular_file(path)
    with step_output(out, "index", [fasta, gtf]) as folder, scratch_folder(folder) as scratch:
        lengths = _copy_genome(fasta, scratch / "genome.fa")
        bases = sum(lengths.values())
        names, notes = _copy_annotation(gtf, scratch / "genes.gtf", lengths, fasta.name)
        options: dict[str, list[object]] = {
            "--runMode": ["genomeGenerate"],
            "--runThreadN": [settings.threads],
            "--genomeDir": [".."],
            "--genomeFastaFiles": ["genome.fa"],
            "--sjdbGTFfile": ["genes.gtf"],
            # The STAR manual's rules for a small genome, and for one of many scaffolds.
            "--genomeSAindexNbases": [max(1, min(14, int(math.log2(bases) / 2 - 1)))],
            "--genomeChrBinNbits": [min(18, int(math.log2(max(bases / len(lengths), 100))))],
        }
        if settings.memory_gb:
            options["--limitGenomeGenerateRAM"] = [settings.memory_gb * 10**9]
        run_star({**options, **given}, scratch)
        if short := truncated_files(folder):
            raise lost_work(f"STAR left its index truncated, in {', '.join(short)}")
        genes = indexed_genes(folder)
        if "--sjdbGTFtagExonParentGene" not in given and (lost := set(names.genes.values()).difference(genes)):
            raise lost_work(f"STAR's index lacks {len(lost):,} genes of {gtf.name}, such as '{min(lost)}'")
        write_summary(
            folder,
            step="index",
            settings=settings,
            inputs={path: file_digest(path) for path in (fasta, gtf)},
            libraries=[],
            warnings=notes,
            results={
                "star_version": version,
                "sequences": len(lengths),
                "bases": bases,
                "genes": len(genes),
                "respelled": names.respelled,
            },
        )


@dataclass
class StarNames:
    """Names by which STAR keeps genes and transcripts apart. It joins all that share one, across sequences too."""

    genes: dict[tuple[str, str], str] = field(default_factory=dict)  # By the GTF's id, and the sequence.
    transcripts: dict[tuple[str, str, str], str] = field(default_factory=dict)  # By gene, id and strand.
    respelled: dict[str, str] = field(default_factory=dict)  # The GTF's spelling, by STAR's.
    _uses: Counter[tuple[str, str]] = field(default_factory=Counter)
    _symbols: dict[str, str] = field(default_factory=dict)

    def attributes(self, exon: Exon, transcript_id: str) -> str:
        if (gene_key := (exon.gene_id, exon.contig)) not in self.genes:
            self.genes[gene_key] = self._unique("gene", exon.gene_id)
            self._symbols[self.genes[gene_key]] = self._spelled(exon.gene_name)
        gene = self.genes[gene_key]
        if (key := (gene, transcript_id, exon.strand)) not in self.transcripts:
            self.transcripts[key] = self._unique("transcript", transcript_id or exon.gene_id)
        return f'gene_id "{gene}"; transcript_id "{self.transcripts[key]}"; gene_name "{self._symbols[gene]}";'

    def _unique(self, kind: str, wanted: str) -> str:
        name = wanted
        while self._uses[kind, name]:
            name = f"{wanted}-{self._uses[kind, wanted]}"
            self._uses[kind, wanted] += 1
        self._uses[kind, name] += 1
        return self._spelled(name) if kind == "gene" else quote(name)

    def _spelled(self, name: str) -> str:
        if (spelling := ENDS_A_NAME.sub(lambda found: quote(found[0]), name)) != name:
            self.respelled[spelling] = name
        return spelling


def _copy_annotation(gtf: Path, target: Path, lengths: Mapping[str, int], genome: str) -> tuple[StarNames, list[str]]:
    """Write the exons as STAR needs them. Returns their names, and a warning for whatever is not used as given."""
    names = StarNames()
    notes: list[str] = []
    absent, outside, unstranded = set(), set(), set()
    with target.open("w", encoding="utf-8") as copy:
        for exon in read_exons(gtf, gtf.name, notes.append):
            if (transcript_id := exon.transcript_id) is None:
                raise InputError(f"{gtf.name}, line {exon.line}: an exon has no transcript_id. Add one.")
            if exon.contig not in lengths:
                absent.add(exon.contig)
            elif not 1 <= exon.start <= exon.end <= lengths[exon.contig]:
                outside.add(exon.gene_id)
            else:
                if exon.strand not in ("+", "-"):
                    unstranded.add(exon.gene_id)
                # STAR splits a row at every space, and takes the first attribute of each name.
                place = f"{exon.contig}\t.\texon\t{exon.start}\t{exon.end}\t.\t{exon.strand or '.'}\t."
                copy.write(f"{place}\t{names.attributes(exon, transcript_id)} {exon.attributes}\n")
    if not names.genes:
        fault = (
            "do not fit: no exon lies within its sequence"
            if outside
            else f"name their sequences differently ('{min(absent)}' and '{min(lengths)}', for example)"
        )
        raise InputError(f"{gtf.name} and {genome} {fault}. Take both from one source and release.")
    copies = Counter(gene for gene, _ in names.genes)
    found = {
        "The genes on {} sequences, such as '{}', are not in {genome}.": absent,
        "{} genes, such as '{}', have exons that do not lie within their sequence in {genome}. Those exons are left "
        "out. Check that the annotation is of this genome's release.": outside,
        "{} genes, such as '{}', have no strand, so their counts cannot be trusted.": unstranded,
        "{} gene ids, such as '{}', are on several sequences. Each further copy is a gene of its own, whose id ends "
        "in -1, -2 and so on.": {gene for gene, count in copies.items() if count > 1},
    }
    return names, notes + [text.format(len(some), min(some), genome=genome) for text, some in found.items() if some]


def _copy_genome(fasta: Path, target: Path) -> dict[str, int]:
    """Write the genome as plain text, and return the length of each sequence."""
    lengths: dict[str, int] = {}
    with target.open("w", encoding="utf-8") as copy:
        for line in _lines(fasta):
            if line.startswith(">"):
                if (contig := "".join(line[1:].split()[:1])) in lengths:
                    raise InputError(f"{fasta.name} has two sequences named '{contig}'. Remove or rename one.")
                lengths[contig] = 0
                copy.write(f">{contig}\n")
            elif not lengths:
                break
            else:
                lengths[contig] += len(line)
                copy.write(line + "\n")
    if not any(lengths.values()):
        raise InputError(f"{fasta.name} is not FASTA: it must start with a '>' line. Give the genome to --fasta.")
    return lengths


def _lines(path: Path) -> Iterator[str]:
    """A generator, so that a failure to write the copy is not taken for one to read the file."""
    with open_text(path, path.name) as file:
        yield from filter(None, map(str.strip, file))
