"""Counting one sample with STARsolo (Kaminow, Yunusov and Dobin 2021, bioRxiv 2021.05.05.442755).

STARsolo can end well with wrong counts, so the strand is measured first and the results are checked afterwards.
"""

import json
import math
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.counting.chemistry import AUTO, CHEMISTRIES, Chemistry, Strand
from fateflow.counting.inspection import MIN_LISTED_SHARE, WHITELIST_FILE
from fateflow.counting.programs import UNPACK, Options, run_star, scratch_folder, star_version, user_options
from fateflow.counting.settings import CountSettings
from fateflow.counting.solo_checks import (
    reading_results,
    require_all_counted,
    require_all_read,
    require_velocyto_counted,
)
from fateflow.counting.star_index import check_index, restore_names
from fateflow.counting.whitelist import without_misreads, write_whitelist
from fateflow.errors import InputError
from fateflow.io.outputs import step_output
from fateflow.io.paths import require_regular_file
from fateflow.io.provenance import SUMMARY_FILE, write_summary
from fateflow.io.safe_hdf5 import write_h5ad
from fateflow.io.starsolo import VELOCYTO_LAYERS, read_matrix, read_velocyto

STRAND_READS = 200_000
MIN_STRAND_READS = 20
STRAND_RATIO = 2  # Cell Ranger's rule for telling 3' from 5' libraries.
# Cell Ranger warns below these shares of reads.
USUAL_VALID_SHARE = 0.75
USUAL_GENE_SHARE = 0.3
RESERVED = ("--soloFeatures", "--soloCBwhitelist", "--soloStrand", "--soloType", "--readFilesIn", "--outFileNamePrefix")
METRICS = {
    "valid_barcode_share": "Reads With Valid Barcodes",
    "saturation": "Sequencing Saturation",
    "uniquely_mapped_share": "Reads Mapped to Genome: Unique",
    "in_gene_share": "Reads Mapped to GeneFull: Unique GeneFull",
}


def count_reads(
    lanes: Sequence[tuple[Path, Path]], inspection: Path, index: Path, out: Path, settings: CountSettings
) -> None:
    """Write `counts.h5ad`, STAR's log and a summary. `inspection` is what `inspect_reads` wrote for these lanes."""
    version = star_version()
    check_index(index)
    if not (inspection / SUMMARY_FILE).is_file():
        raise InputError(f"{inspection} has no {SUMMARY_FILE}. Give the --out of 'fateflow inspect-reads'.")
    found = json.loads((inspection / SUMMARY_FILE).read_text(encoding="utf-8"))
    given = user_options(settings.star_args, RESERVED)
    paths = [path for lane in lanes for path in lane]
    for path in paths:
        require_regular_file(path)
    reads = _reads_to_map(found["reads"], given)
    with step_output(out, "count", paths) as folder, scratch_folder(folder) as scratch:
        barcode_reads, cdna_reads = _link_inputs(lanes, index, scratch)
        mapping: Options = {
            "--runThreadN": [settings.threads],
            "--genomeDir": ["index"],
            "--readFilesCommand": UNPACK,
            "--outSAMtype": ["None"],
            "--outSJtype": ["None"],  # We need no junctions, and deep runs overflow their buffer.
            "--outTmpDir": given.get("--outTmpDir", ()),
        }
        strands = _reads_by_strand({**mapping, "--readFilesIn": [cdna_reads]}, found["reads"], scratch)
        chemistries = _on_measured_strand([CHEMISTRIES[name] for name in found["chemistries"]], strands)
        solo = {**mapping, "--readFilesIn": [cdna_reads, barcode_reads], **_solo_options(chemistries[0]), **given}
        if found["whitelist"]:
            (scratch / WHITELIST_FILE).symlink_to((inspection / WHITELIST_FILE).resolve())
        else:
            write_whitelist(_observed_barcodes(solo, reads, scratch), scratch / WHITELIST_FILE)
        run_star(solo, scratch)

        require_all_counted(scratch, reads)
        with reading_results():
            metrics = _read_metrics(scratch / "Solo.out/GeneFull/Summary.csv")
            counts = read_counts(scratch / "Solo.out", settings.sample)
        counts.var = restore_names(counts.var, index)
        molecules = {layer: int(counts.layers[layer].sum()) for layer in VELOCYTO_LAYERS}
        require_velocyto_counted(scratch, sum(molecules.values()))
        notes = judge_counts(metrics, molecules, has_whitelist=bool(found["whitelist"]))
        write_h5ad(counts, folder / "counts.h5ad", compression="gzip", compression_opts=1)
        shutil.move(scratch / "Log.final.out", folder)
        write_summary(
            folder,
            step="count",
            settings=settings,
            inputs=found["inputs"],
            libraries=["anndata"],
            warnings=[*found["warnings"], *notes],
            results={
                "star_version": version,
                "chemistries": [chemistry.name for chemistry in chemistries],
                "whitelist": found["whitelist"],
                "exonic_reads_by_strand": strands,
                "reads": found["reads"],
                **metrics,
                "barcodes": counts.n_obs,
                "molecules": molecules,
            },
        )


def judge_counts(metrics: Mapping[str, float], molecules: Mapping[str, int], *, has_whitelist: bool) -> list[str]:
    """Refuse counts that cannot be right, and return warnings on those that may not be."""
    valid, in_genes = metrics["valid_barcode_share"], metrics["in_gene_share"]
    if has_whitelist and valid < MIN_LISTED_SHARE:
        raise InputError(f"the whitelist is likely wrong: only {valid:.1%} of all reads have a valid barcode.")
    if not molecules["spliced"] + molecules["unspliced"]:
        raise InputError("STARsolo counted no spliced or unspliced molecules. Check that the reference fits the reads.")
    notes = []
    if has_whitelist and valid < USUAL_VALID_SHARE:
        notes.append(f"Only {valid:.0%} of reads have a valid barcode. Check the whitelist and the run's quality.")
    if in_genes < USUAL_GENE_SHARE:
        notes.append(f"Only {in_genes:.0%} of reads lie in a gene. Check the reference's species and annotation.")
    return notes


def _reads_to_map(reads: int, given: Mapping[str, Sequence[str]]) -> int:
    limit = "".join(given.get("--readMapNumber", ()))
    return min(reads, int(limit)) if limit.isdecimal() else reads


def _link_inputs(lanes: Sequence[tuple[Path, Path]], index: Path, scratch: Path) -> list[str]:
    """STAR splits names at commas and hands them to a shell, so it gets links. Returns its list for each mate."""
    (scratch / "index").symlink_to(index.resolve())
    lists = []
    for mate, paths in enumerate(zip(*lanes, strict=True), start=1):
        names = [f"lane{lane}_R{mate}" for lane in range(1, len(paths) + 1)]
        for name, path in zip(names, paths, strict=True):
            (scratch / name).symlink_to(path.resolve())
        lists.append(",".join(names))
    return lists


def _reads_by_strand(mapping: Options, reads: int, scratch: Path) -> dict[Strand, int]:
    """How many of the first reads lie in an exon, for each strand that the library could have."""
    options = {
        **mapping,
        "--readMapNumber": [STRAND_READS],
        "--quantMode": ["GeneCounts"],
        "--outFileNamePrefix": ["strand/"],
    }
    run_star(options, scratch)
    require_all_read(scratch / "strand", min(reads, STRAND_READS))
    with reading_results():
        # The first four rows hold the reads that were not assigned to a gene.
        genes = pd.read_csv(scratch / "strand/ReadsPerGene.out.tab", sep="\t", header=None, skiprows=4)
        return {"Forward": int(genes[2].sum()), "Reverse": int(genes[3].sum())}


def _on_measured_strand(chemistries: Sequence[Chemistry], reads: Mapping[Strand, int]) -> list[Chemistry]:
    evidence = f"{reads['Forward']:,} of the first reads lie along an exon and {reads['Reverse']:,} against one"
    fewer, more = sorted(reads.values())
    if more < MIN_STRAND_READS:
        raise InputError(
            f"the reference is likely of another species, or fastq_2 is not cDNA: only {evidence}. Check both."
        )
    if more < STRAND_RATIO * fewer:
        if len({chemistry.strand for chemistry in chemistries}) > 1:
            raise InputError(f"the strand is unclear: {evidence}. If this is gene expression, give its --protocol.")
        return list(chemistries)
    strand = max(reads, key=reads.__getitem__)
    if fitting := [chemistry for chemistry in chemistries if chemistry.strand == strand]:
        return fitting
    kind = "a 3' library" if strand == "Forward" else "a 5' library"
    raise InputError(
        f"the strand is likely wrong for {chemistries[0].name}: {evidence}, as in {kind}. "
        f"Correct the protocol, or use '{AUTO}'."
    )


def _solo_options(chemistry: Chemistry) -> Options:
    return {
        "--soloType": ["CB_UMI_Simple"],
        "--soloCBwhitelist": [WHITELIST_FILE],
        "--soloCBlen": [chemistry.barcode_length],
        "--soloUMIstart": [chemistry.barcode_length + 1],
        "--soloUMIlen": [chemistry.umi_length],
        "--soloBarcodeReadLength": [0],  # Any length: the inspection has checked the layout.
        "--soloStrand": [chemistry.strand],
        "--soloFeatures": ["Gene", "GeneFull", "Velocyto"],  # Velocyto is empty without Gene.
        "--soloCellFilter": ["None"],
        # The STARsolo manual's settings to match Cell Ranger 4 and later, which trims only 3' libraries.
        "--soloCBmatchWLtype": ["1MM_multi_Nbase_pseudocounts"],
        "--soloUMIdedup": ["1MM_CR"],
        "--soloUMIfiltering": ["MultiGeneUMI_CR"],
        "--outFilterScoreMin": [30],
        "--clipAdapterType": ["CellRanger4" if chemistry.strand == "Forward" else "Hamming"],
    }


def _observed_barcodes(solo: Options, reads: int, scratch: Path) -> list[str]:
    """A whitelist from a first pass. Without one, STAR puts Velocyto's counts on the wrong barcodes."""
    features = ["Gene", "GeneFull"]
    options = {
        **solo,
        "--soloCBwhitelist": ["None"],
        "--soloCBmatchWLtype": ["Exact"],
        "--soloFeatures": features,
        "--outFileNamePrefix": ["first/"],
    }
    run_star(options, scratch)
    require_all_counted(scratch / "first", reads)
    totals: Counter[str] = Counter()
    for feature in features:
        with reading_results():
            counts = read_matrix(scratch / "first/Solo.out" / feature / "raw")
        totals |= Counter(dict(zip(counts.obs_names, counts.X.sum(axis=1).A1.tolist(), strict=True)))
    return without_misreads(totals)


def _read_metrics(path: Path) -> dict[str, float]:
    values = pd.read_csv(path, header=None, index_col=0, dtype=str)[1]
    numbers = {name: float(values[row]) for name, row in METRICS.items()}
    return {name: number if math.isfinite(number) else 0.0 for name, number in numbers.items()}


def read_counts(solo: Path, sample: str) -> AnnData:
    """Every barcode with a count: GeneFull's totals as X, and Velocyto's layers."""
    totals, layers = read_matrix(solo / "GeneFull/raw"), read_velocyto(solo / "Velocyto/raw")
    barcodes = totals.obs_names.union(layers.obs_names)

    def on_all_barcodes(matrix: sparse.csr_matrix, own: pd.Index) -> sparse.csr_matrix:
        entries = matrix.tocoo()
        rows = barcodes.get_indexer(own)[entries.row]
        return sparse.csr_matrix((entries.data, (rows, entries.col)), (len(barcodes), totals.n_vars), dtype=np.int32)

    return AnnData(
        on_all_barcodes(totals.X, totals.obs_names),
        obs=pd.DataFrame({"sample": pd.Categorical([sample] * len(barcodes))}, index=barcodes),
        var=totals.var,
        layers={name: on_all_barcodes(layers.layers[name], layers.obs_names) for name in VELOCYTO_LAYERS},
    )
