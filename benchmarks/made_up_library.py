"""A reference, a whitelist, reads and droplets of any size. They have a real library's shape and no biology."""

import gzip
from pathlib import Path

import numpy as np
from scipy import io, sparse

LETTERS = np.frombuffer(b"ACGT", np.uint8)
WHITELIST_BARCODES = 6_794_880  # As in 3M-february-2018.
CELLS, EMPTY_DROPLETS, STRAY_BARCODES = 8_000, 80_000, 1_500_000
CELLS_EMPTIES_STRAYS = (0.85, 0.13, 0.02)  # Shares of the reads.
EXON, INTRON, EXONS, GENE_SPACING = 300, 700, 3, 3_000
READ_LENGTH, READS_PER_MOLECULE, INTRONIC_SHARE, ERROR_RATE = 91, 3, 0.3, 0.003
READS_PER_BLOCK = 200_000


def write_reference(folder: Path, genes: int, megabases: int) -> np.ndarray:
    """Returns the start of the genome, which holds all the genes."""
    bases = max(genes * GENE_SPACING, megabases * 10**6 // 60 * 60)
    genome = np.random.default_rng(0).integers(0, 4, bases, np.uint8)
    (folder / "genome.fa").write_bytes(b">chr1\n" + _lines(LETTERS[genome].reshape(-1, 60)))
    with (folder / "genes.gtf").open("w") as gtf:
        for gene, exon in np.ndindex(genes, EXONS):
            start = gene * GENE_SPACING + exon * (EXON + INTRON) + 1
            names = f'gene_id "G{gene}"; transcript_id "T{gene}";'
            gtf.write(f"chr1\t.\texon\t{start}\t{start + EXON - 1}\t.\t+\t.\t{names}\n")
    return genome[: genes * GENE_SPACING]


def write_whitelist(path: Path) -> np.ndarray:
    numbers = np.random.default_rng(1).choice(4**16, WHITELIST_BARCODES, replace=False)
    barcodes = _spelled(numbers, 16)
    path.write_bytes(_lines(LETTERS[barcodes]))
    return barcodes


def write_lane(paths: list[Path], reads: int, genome: np.ndarray, barcodes: np.ndarray, seed: int) -> None:
    """10x 3' v3, with the binned qualities of a NovaSeq."""
    random = np.random.default_rng(seed)
    shares = _gene_shares(len(genome) // GENE_SPACING)
    with gzip.open(paths[0], "wb", 1) as first, gzip.open(paths[1], "wb", 1) as second:
        for start in range(0, reads, READS_PER_BLOCK):
            size = min(READS_PER_BLOCK, reads - start)
            molecules = size // READS_PER_MOLECULE
            own = random.integers(0, molecules, size)
            droplet, gene = _droplets(random, molecules)[own], random.choice(len(shares), molecules, p=shares)[own]
            tags = np.hstack([barcodes[droplet], random.integers(0, 4, (molecules, 12), np.uint8)[own]])
            place = random.integers(0, EXONS * EXON - READ_LENGTH, (size, 1)) + np.arange(READ_LENGTH)
            place += place // EXON * INTRON * (random.random(molecules) > INTRONIC_SHARE)[own, None]
            numbers = ord("0") + (np.arange(start, start + size)[:, None] // 10 ** np.arange(9, -1, -1) % 10)
            names = np.hstack([_repeated(f"@A00228:279:HFWFVDMXX:{seed}:", size), numbers.astype(np.uint8)])
            for file, bases in ((first, tags), (second, genome[place + gene[:, None] * GENE_SPACING])):
                luck = random.random(bases.shape, np.float32)
                quality = np.where(luck < 0.08, np.uint8(ord(":")), np.uint8(ord("F")))
                read = LETTERS[(bases + (luck < ERROR_RATE)) % 4]
                file.write(_lines(np.hstack([names, _repeated("\n", size), read, _repeated("\n+\n", size), quality])))


def write_solo_folder(folder: Path, molecules: int, genes: int, whitelist: Path) -> None:
    """The unfiltered matrices that STARsolo would write for so many molecules."""
    random, total = np.random.default_rng(2), 0
    for name, share in {"spliced": 0.62, "unspliced": 0.3, "ambiguous": 0.08, "matrix": None}.items():
        raw = folder / ("Velocyto" if share else "GeneFull") / "raw"
        raw.mkdir(parents=True, exist_ok=True)
        if share:
            size = int(share * molecules)
            gene = np.repeat(np.arange(genes, dtype=np.int32), random.multinomial(size, _gene_shares(genes)))
            entries = np.ones(size, np.int32), (gene, _droplets(random, size))
            counts = sparse.csc_matrix(entries, (genes, WHITELIST_BARCODES))
            total += counts
        io.mmwrite(raw / f"{name}.mtx", counts if share else total)
        (raw / "features.tsv").write_text("".join(f"G{gene}\tG{gene}\tGene Expression\n" for gene in range(genes)))
        if not (raw / "barcodes.tsv").exists():
            (raw / "barcodes.tsv").symlink_to(whitelist)


def _droplets(random: np.random.Generator, size: int) -> np.ndarray:
    ends = np.cumsum([0, CELLS, EMPTY_DROPLETS, STRAY_BARCODES])
    numbers = random.multinomial(size, CELLS_EMPTIES_STRAYS)
    kinds = [random.integers(ends[kind], ends[kind + 1], number, np.int32) for kind, number in enumerate(numbers)]
    return random.permutation(np.concatenate(kinds))


def _gene_shares(genes: int) -> np.ndarray:
    weights = 1 / (10 + np.arange(genes))
    return weights / weights.sum()


def _spelled(numbers: np.ndarray, length: int) -> np.ndarray:
    return np.stack([(numbers >> 2 * digit & 3).astype(np.uint8) for digit in range(length)], axis=1)


def _repeated(text: str, times: int) -> np.ndarray:
    return np.tile(np.frombuffer(text.encode(), np.uint8), (times, 1))


def _lines(rows: np.ndarray) -> bytes:
    return np.hstack([rows, _repeated("\n", len(rows))]).tobytes()
