"""Counting with real STAR, against the molecules that were planted."""

import re
import shutil

import anndata
import numpy as np
import pytest

from fateflow.counting.chemistry import CHEMISTRIES
from fateflow.counting.inspection import inspect_reads
from fateflow.counting.programs import as_arguments, user_options
from fateflow.counting.reference import build_index
from fateflow.counting.settings import CountSettings, IndexSettings, InspectSettings
from fateflow.counting.solo import count_reads, judge_counts
from fateflow.errors import InputError, StorageError
from sequencing import Run, fastq_lines, summary_of, with_sequences, write_fastq

LAYERS = ("spliced", "unspliced", "ambiguous")


@pytest.fixture
def count(run, index, tmp_path):
    def count(lanes, whitelists=run.whitelists, protocol="auto", index=index, star_args=""):
        inspect_reads(lanes, whitelists, tmp_path / "seen", InspectSettings(sample="s", protocol=protocol, threads=1))
        settings = CountSettings(sample="s", threads=1, star_args=star_args)
        count_reads(lanes, tmp_path / "seen", index, tmp_path / "out", settings)
        return anndata.read_h5ad(tmp_path / "out/counts.h5ad"), summary_of(tmp_path / "out")

    return count


def assert_counts_are_planted(counts, run, sample):
    """Each cell and gene in its place, which totals alone would not show."""
    truth = run.true_cells(sample)
    for layer in LAYERS:
        assert counts.layers[layer].sum() == pytest.approx(run.planted(sample)["molecules"][layer], rel=0.05)
        misplaced = abs(counts[truth.obs_names, truth.var_names].layers[layer] - truth.layers[layer]).sum()
        assert misplaced <= 0.05 * truth.layers[layer].sum()


@pytest.mark.parametrize("protocol", CHEMISTRIES)
def test_each_chemistry_is_detected_and_counted(count, run, sample_of, protocol):
    counts, summary = count(run.lanes(sample_of[protocol]))
    assert protocol in summary["chemistries"]
    assert {CHEMISTRIES[name].strand for name in summary["chemistries"]} == {CHEMISTRIES[protocol].strand}
    assert summary["warnings"] == []
    assert_counts_are_planted(counts, run, sample_of[protocol])


def test_the_file_holds_raw_layers_for_every_barcode_with_a_count(count, run, sample_of):
    lanes = run.lanes(sample_of["10XV3"])
    mixed = [lanes[0], [write_fastq(path.parents[1] / path.stem, fastq_lines(path), b"\r\n") for path in lanes[1]]]
    counts, _ = count(mixed, protocol="10xv3")
    assert_counts_are_planted(counts, run, sample_of["10XV3"])
    assert counts.n_obs == run.planted(sample_of["10XV3"])["droplets"]
    assert (counts.var_names[0], counts.var["gene_symbol"].iloc[0], set(counts.obs["sample"])) == (
        "Gene1",
        "Sim1",
        {"s"},
    )
    for matrix in (counts.X, *(counts.layers[layer] for layer in LAYERS)):
        assert (matrix.format, matrix.dtype, matrix.data.min()) == ("csr", np.int32, 1)
    assert counts.X.sum() == pytest.approx(sum(counts.layers[layer].sum() for layer in LAYERS), rel=0.01)


def test_with_no_whitelist_counts_still_land_on_their_own_barcodes(count, run, sample_of):
    counts, summary = count(run.lanes(sample_of["10XV3"]), whitelists=[])
    assert "mapped twice" in summary["warnings"][0]
    assert_counts_are_planted(counts, run, sample_of["10XV3"])


def test_a_long_barcode_read_is_counted(count, tmp_path):
    long = Run.simulate(tmp_path / "long", cells=30, genes=20, protocol=("10X5PV2",), barcode_read_length=150)
    build_index(long.folder / "genome.fa", long.folder / "genes.gtf", tmp_path / "index", IndexSettings(threads=1))
    counts, _ = count(long.lanes("sample1"), long.whitelists, index=tmp_path / "index")
    assert_counts_are_planted(counts, long, "sample1")


@pytest.mark.parametrize(("declared", "actual", "kind"), [("10XV2", "10X5PV2", "5'"), ("10X5PV3", "10XV3", "3'")])
def test_a_wrong_strand_is_refused(count, run, sample_of, tmp_path, declared, actual, kind):
    with pytest.raises(InputError, match=f"strand is likely wrong for {declared}.*as in a {kind} library"):
        count(run.lanes(sample_of[actual]), protocol=declared)
    assert not (tmp_path / "out").exists()


def test_an_unstranded_library_needs_its_protocol(count, run, sample_of, tmp_path):
    first, second = run.lanes(sample_of["10XV3"])[0]
    rng, complement = np.random.default_rng(0), bytes.maketrans(b"ACGT", b"TGCA")
    mixed = with_sequences(
        second, tmp_path / "R2.fq", lambda r: r if rng.random() < 0.5 else r.translate(complement)[::-1]
    )
    with pytest.raises(InputError, match="strand is unclear"):
        count([(first, mixed)])


def test_reads_of_another_genome_are_refused(count, run, sample_of, tmp_path):
    first, second = run.lanes(sample_of["10XV3"])[0]
    with pytest.raises(InputError, match="reference is likely of another species"):
        count([(first, with_sequences(second, tmp_path / "R2.fq", lambda read: read[::-1]))])


def test_extra_options_reach_star_and_empty_counts_are_refused(count, run, sample_of):
    with pytest.raises(InputError, match="counted no spliced or unspliced molecules"):
        count(run.lanes(sample_of["10XV3"]), star_args="--outFilterScoreMin 1000")


def test_velocyto_cannot_be_asked_for_without_gene(count, run, sample_of):
    with pytest.raises(InputError, match="--soloFeatures is set by fateflow"):
        count(run.lanes(sample_of["10XV3"]), star_args="--soloFeatures Velocyto")


def test_extra_options_replace_ours():
    merged = as_arguments({"--a": [1], "--b": [2, 3], **user_options("--b=4 --c 'x y' -1 --d")})
    assert merged == ["--a", "1", "--b", "4", "--c", "x y", "-1", "--d"]


def test_poor_shares_over_the_whole_run_are_reported():
    molecules = {"spliced": 10, "unspliced": 1}
    notes = judge_counts({"valid_barcode_share": 0.6, "in_gene_share": 0.1}, molecules, has_whitelist=True)
    assert [note[:8] for note in notes] == ["Only 60%", "Only 10%"]
    with pytest.raises(InputError, match=r"whitelist is likely wrong: only 1.5%"):
        judge_counts({"valid_barcode_share": 0.015, "in_gene_share": 0.6}, molecules, has_whitelist=True)


def while_counting(before="", after=""):
    return f"[[ $* == *Velocyto* ]] || {{ real; exit; }}\n{before}\nreal || exit\n{after}"


LOSSES = {
    "a lane fails": ("gzip", "[[ $2 == lane2* ]] && exit 1; real", "gzip failed on lane2_R2"),
    "a mate fails": ("gzip", "[[ $2 == lane2_R1 ]] && exit 1; real", "gzip failed on lane2_R1"),
    "a lane is empty": ("gzip", "[[ $2 == lane2* ]] || real", "STAR read .* reads, where"),
    "scratch is full": ("STAR", while_counting("trap '' XFSZ; ulimit -f 100"), "A write likely failed"),
    "a file is too large": ("STAR", while_counting("ulimit -f 100"), "status 153"),
    "velocyto's scratch": ("STAR", while_counting(after="truncate -s -3 scratch-*/star/soloVelocyto_0"), "scratch"),
    "velocyto's scratch is empty": (
        "STAR",
        while_counting(after="sed -i '4,$d; 3s/[0-9]*$/0/' Solo.out/Velocyto/raw/*.mtx"),
        "Velocyto counts hold 0 molecules",
    ),
    "a number is cut": ("STAR", while_counting(after="truncate -s -1 Solo.out/Velocyto/raw/spliced.mtx"), "spliced"),
    "a line is lost": ("STAR", while_counting(after="sed -i '$d' Solo.out/GeneFull/raw/matrix.mtx"), "not whole"),
    "a thread is lost": (
        "STAR",
        while_counting(after="sed -i 's/yesWLmatch .*/yesWLmatch 5/' Solo.out/GeneFull/Features.stats"),
        "GeneFull counts account for",
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_partial_counts_are_a_storage_fault(count, run, sample_of, wrap, tmp_path, loss):
    program, script, message = LOSSES[loss]
    wrap(program, script)
    with pytest.raises(StorageError, match=message):
        count(run.lanes(sample_of["10XV3"]))
    assert not (tmp_path / "out").exists()


def test_options_that_change_what_star_reads_or_tallies_are_no_fault(count, run, sample_of):
    counts, _ = count(
        run.lanes(sample_of["10XV3"]), star_args="--readMapNumber 900 --soloMultiMappers EM --runThreadN 2"
    )
    assert 400 < counts.X.sum() <= 900


def test_every_star_run_gets_a_new_folder_below_the_users_own(count, run, sample_of, wrap, tmp_path):
    wrap("STAR", f'echo "$*" >>{tmp_path}/runs; real')
    count(run.lanes(sample_of["10XV3"]), whitelists=[], star_args=f"--outTmpDir {tmp_path}/local")
    assert len(set(re.findall(rf"--outTmpDir ({tmp_path}/local/\S+)", (tmp_path / "runs").read_text()))) == 3
    assert not list((tmp_path / "local").iterdir())


def test_lanes_with_the_same_file_names_are_all_recorded(count, run, sample_of, tmp_path):
    lanes = []
    for flowcell, lane in zip("AB", run.lanes(sample_of["10XV3"]), strict=True):
        (tmp_path / flowcell).mkdir()
        lanes.append([shutil.copy(path, tmp_path / flowcell / f"R{mate}.fq.gz") for mate, path in enumerate(lane, 1)])
    _, summary = count(lanes)
    assert set(summary["inputs"]) > {"A/R1.fq.gz", "A/R2.fq.gz", "B/R1.fq.gz", "B/R2.fq.gz"}


def test_genes_are_counted_alike_whatever_their_rows_hold(count, run, sample_of, tmp_path):
    def renamed(text):
        return re.sub(r"\b(Gene|Sim)(\d+)", r"\1 no=\2; é", text)

    rows = [line.split("\t") for line in (run.folder / "genes.gtf").read_text().splitlines()]
    with (tmp_path / "genes.gtf").open("w", encoding="utf-8") as file:
        for contig, _, *middle, attributes in rows:
            attributes = renamed(re.sub(r'transcript_id "Gene\d+', 'transcript_id "unknown ', attributes))
            print(contig, "Curated Genomic", *middle, f'note "a gene_id X"; {attributes}', sep="\t", file=file)
    build_index(run.folder / "genome.fa", tmp_path / "genes.gtf", tmp_path / "index", IndexSettings(threads=1))
    plain, _ = count(run.lanes(sample_of["10XV3"]))
    odd, _ = count(run.lanes(sample_of["10XV3"]), index=tmp_path / "index")
    assert list(odd.var_names) == list(map(renamed, plain.var_names))
    assert list(odd.var["gene_symbol"]) == list(map(renamed, plain.var["gene_symbol"]))
    assert all((odd.layers[layer] != plain.layers[layer]).nnz == 0 for layer in LAYERS)
