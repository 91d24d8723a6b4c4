"""Building a STAR index from a genome and its annotation, and checking one that the user built."""

import math
import re
from pathlib import Path

from fateflow.counting.files import open_input
from fateflow.counting.programs import run_star, scratch_folder, star_version, with_user_options
from fateflow.counting.settings import IndexSettings
from fateflow.errors import InputError
from fateflow.io.outputs import staged_output
from fateflow.io.provenance import file_digest, write_summary

INDEX_FORMAT = "2.7.4a"  # What STAR 2.7.10b and 2.7.11 read.
INDEX_FILES = ("Genome", "SA", "SAindex", "genomeParameters.txt")
RESERVED = ("--runMode", "--genomeDir", "--genomeFastaFiles", "--sjdbGTFfile")


def build_index(fasta: Path, gtf: Path, out: Path, settings: IndexSettings) -> None:
    version = star_version()
    with staged_output(out, protect=[fasta, gtf]) as folder, scratch_folder(folder) as scratch:
        annotated = _copy_annotation(gtf, scratch / "genes.gtf")
        contigs, bases = _copy_genome(fasta, scratch / "genome.fa")
        if not annotated & contigs:
            raise InputError(
                f"{gtf.name} and {fasta.name} name their sequences differently ('{min(annotated)}' and "
                f"'{min(contigs)}', for example). Take both from one source and release."
            )
        options: dict[str, list[object]] = {
            "--runMode": ["genomeGenerate"],
            "--runThreadN": [settings.threads],
            "--genomeDir": [".."],
            "--genomeFastaFiles": ["genome.fa"],
            "--sjdbGTFfile": ["genes.gtf"],
            # The STAR manual's rules for a small genome, and for one of many scaffolds.
            "--genomeSAindexNbases": [max(1, min(14, int(math.log2(bases) / 2 - 1)))],
            "--genomeChrBinNbits": [min(18, int(math.log2(max(bases / len(contigs), 100))))],
        }
        if settings.memory_gb:
            options["--limitGenomeGenerateRAM"] = [settings.memory_gb * 10**9]
        run_star(with_user_options(options, settings.star_args, RESERVED), scratch)
        absent = sorted(annotated - contigs)
        notes = (
            [f"The genes on {len(absent)} sequences, such as '{absent[0]}', are not in {fasta.name}."] if absent else []
        )
        write_summary(
            folder,
            step="index",
            settings=settings,
            inputs={path.name: file_digest(path) for path in (fasta, gtf)},
            libraries=[],
            warnings=notes,
            results={"star_version": version, "sequences": len(contigs), "bases": bases},
        )


def check_index(index: Path) -> None:
    rebuild = "Give --fasta and --gtf in place of --star_index, to build one."
    if missing := [name for name in INDEX_FILES if not (index / name).is_file()]:
        raise InputError(f"{index.name} is not a STAR index: it has no {', '.join(missing)}. {rebuild}")
    found = re.search(r"^versionGenome\s+(\S+)", (index / "genomeParameters.txt").read_text(), re.MULTILINE)
    if not found or found[1] != INDEX_FORMAT:
        raise InputError(
            f"The STAR index {index.name} has format {found[1] if found else 'unknown'}, not {INDEX_FORMAT}, "
            f"as in older Cell Ranger references. {rebuild}"
        )
    if not (index / "geneInfo.tab").is_file():
        raise InputError(f"The STAR index {index.name} was built without a GTF, so it knows no genes. {rebuild}")


def _copy_annotation(gtf: Path, target: Path) -> set[str]:
    """Write the exons as the plain text that STAR needs, and return the sequences that they lie on."""
    contigs = set()
    with open_input(gtf, "rt") as source, target.open("w", encoding="utf-8") as copy:
        for number, line in enumerate(source, start=1):
            fields = line.split("\t")
            if len(fields) >= 9 and fields[2] == "exon" and not line.startswith("#"):
                if "gene_id " not in fields[8] or "transcript_id " not in fields[8]:
                    raise InputError(
                        f"{gtf.name}, line {number}: an exon has no gene_id or no transcript_id. "
                        "If this is a GFF3 file, convert it with 'gffread -T'."
                    )
                contigs.add(fields[0])
                copy.write(line)
    if not contigs:
        raise InputError(f"{gtf.name} has no exon rows of nine tab-separated fields. Give a GTF file to --gtf.")
    return contigs


def _copy_genome(fasta: Path, target: Path) -> tuple[set[str], int]:
    """Write the genome as plain text, and return its sequences' names and their total length."""
    contigs: set[str] = set()
    bases = 0
    with open_input(fasta, "rt") as source, target.open("w", encoding="utf-8") as copy:
        for line in filter(str.strip, source):
            if line.startswith(">"):
                contigs.add(line.split()[0][1:])
            elif not contigs:
                break
            else:
                bases += len(line) - 1
            copy.write(line)
    if not bases:
        raise InputError(f"{fasta.name} is not FASTA: it must start with a '>' line. Give the genome to --fasta.")
    return contigs, bases
