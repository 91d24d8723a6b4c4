import gzip

import numpy as np
import pytest

from fateflow.counting import fastq
from fateflow.counting.inspection import inspect_reads
from fateflow.counting.settings import InspectSettings
from fateflow.counting.whitelist import without_misreads
from fateflow.errors import InputError
from sequencing import Run, fastq_lines, summary_of, with_sequences, write_fastq


@pytest.fixture
def inspect(run, tmp_path):
    def inspect(lanes, whitelists=run.whitelists, protocol="auto"):
        inspect_reads(lanes, whitelists, tmp_path / "out", InspectSettings(sample="s", protocol=protocol, threads=1))
        return summary_of(tmp_path / "out")

    return inspect


@pytest.fixture
def lanes(run, sample_of):
    return run.lanes(sample_of["10XV3"])


@pytest.fixture
def own_list(run):
    return run.folder / "whitelists/10XV3.txt"


@pytest.mark.parametrize("length", [28, 150])
def test_the_end_of_the_umi_is_found_in_a_longer_read(inspect, tmp_path, length):
    protocols = ("10XV2", "10XV3", "10X5PV2", "10X5PV3", "dropseq")
    long = Run.simulate(tmp_path / "long", cells=50, genes=5, samples=5, protocol=protocols, barcode_read_length=length)
    found = [inspect(long.lanes(f"sample{number}"), long.whitelists)["chemistries"] for number in range(1, 6)]
    short_umi, long_umi = ["10XV2", "10X5PV2"], ["10XV3", "10XV4", "10X5PV3", "multiome"]
    assert found == [short_umi, long_umi, short_umi, long_umi, ["dropseq"]]


def test_a_whitelist_under_its_own_name_settles_the_kit(inspect, lanes, own_list, tmp_path):
    named = tmp_path / "3M-3pgex-may-2023.txt.gz"
    named.write_bytes(gzip.compress(own_list.read_bytes()))
    assert inspect(lanes, [named])["chemistries"] == ["10XV4"]


@pytest.mark.parametrize("line", ["{}\r\n", "{}-1\n", "{}\tACGTACGTACGTACGT\n", "{}\n\n"])
def test_a_whitelist_is_cleaned_for_star(inspect, lanes, own_list, tmp_path, line):
    saved = tmp_path / "saved.txt"
    saved.write_bytes("".join(map(line.format, own_list.read_text().split())).encode("utf-8-sig"))
    inspect(lanes, [saved])
    assert (tmp_path / "out/whitelist.txt").read_bytes() == own_list.read_bytes()


def test_a_failed_cycle_in_every_barcode_is_not_taken_for_a_wrong_whitelist(inspect, lanes, tmp_path):
    first = with_sequences(lanes[0][0], tmp_path / "R1.fq", lambda read: read[:3] + b"N" + read[4:])
    assert inspect([(first, lanes[0][1])])["whitelist"] == "10XV3.txt"


@pytest.mark.parametrize("style", [b"@read%d/%d", b"@SRR1.%d.%d length=90"])
def test_mates_may_carry_their_number_in_their_name(inspect, lanes, tmp_path, style):
    pair = []
    for mate, path in enumerate(lanes[0], start=1):
        lines = fastq_lines(path)
        lines[::4] = [style % (number, mate) for number in range(len(lines) // 4)]
        pair.append(write_fastq(tmp_path / f"R{mate}.fq", lines))
    assert inspect([pair])["reads"] == len(lines) // 4


def test_a_wrong_whitelist_is_refused(inspect, run, lanes, tmp_path):
    with pytest.raises(InputError, match=r"whitelist is likely wrong: 0.0% .* 10XV2.txt.*3M-february-2018"):
        inspect(lanes, [run.folder / "whitelists/10XV2.txt"])
    assert not (tmp_path / "out").exists()


def test_one_lane_of_another_library_is_refused(inspect, run, lanes, sample_of):
    with pytest.raises(InputError, match="lanes differ in the length of barcode plus UMI: 28 in sample2"):
        inspect([lanes[0], run.lanes(sample_of["10XV2"])[0]])
    with pytest.raises(InputError, match=r"whitelist is likely wrong: 0.0% of the reads in sample3"):
        inspect([*lanes, run.lanes(sample_of["10XV4"])[0]])


@pytest.mark.parametrize("protocol", ["auto", "10XV3"])
@pytest.mark.parametrize("has_whitelist", [True, False])
def test_swapped_mates_are_refused_in_any_lane(inspect, lanes, own_list, has_whitelist, protocol):
    with pytest.raises(InputError, match=r"likely swapped: the barcodes are in \S+L002_R1"):
        inspect([lanes[0], lanes[1][::-1]], [own_list] * has_whitelist, protocol)


def test_mates_from_different_lanes_are_refused(inspect, lanes):
    with pytest.raises(InputError, match=r"L001_R1\S+ and \S+L002_R2\S+ are not mates.*different lanes"):
        inspect([(lanes[0][0], lanes[1][1])])


def test_a_lane_under_two_names_is_refused(inspect, lanes, tmp_path):
    with pytest.raises(InputError, match="hold the same reads"):
        inspect([lanes[0], [write_fastq(tmp_path / path.stem, fastq_lines(path)) for path in lanes[0]]])


@pytest.mark.parametrize(("declared", "actual"), [("10XV2", "10XV3"), ("10XV3", "10XV2"), ("dropseq", "10XV3")])
def test_a_misdeclared_protocol_is_refused(inspect, run, sample_of, declared, actual):
    with pytest.raises(InputError, match=f"protocol is likely wrong. {declared} has .* as in {actual}"):
        inspect(run.lanes(sample_of[actual]), protocol=declared)


def test_an_index_read_is_refused(inspect, lanes, tmp_path):
    with pytest.raises(InputError, match="reads of 8 bases and is likely an index read"):
        inspect([(with_sequences(lanes[0][0], tmp_path / "I1.fq", lambda read: read[:8]), lanes[0][1])])


@pytest.mark.parametrize(("content", "message"), [(b"", "is empty"), (b">chr1\nACGT\n", "is not FASTQ")])
def test_a_file_with_no_reads_is_refused(inspect, lanes, tmp_path, content, message):
    (tmp_path / "R2.fq").write_bytes(content)
    with pytest.raises(InputError, match=f"R2.fq {message}"):
        inspect([(lanes[0][0], tmp_path / "R2.fq")])


@pytest.mark.parametrize("name", ["R2.fq", "R2.fq.gz"])
def test_a_file_cut_anywhere_is_refused(lanes, tmp_path, monkeypatch, name):
    monkeypatch.setattr(fastq, "SAMPLED_READS", 10)  # So that the cut lies beyond the sampled reads, as in a real file.
    monkeypatch.setattr(fastq, "BLOCK_BYTES", 1000)
    lines = fastq_lines(lanes[0][1])
    whole = write_fastq(tmp_path / name, lines).read_bytes()
    first = fastq.scan_fastq(lanes[0][0], "R1.fq.gz")
    between_records = sum(len(line) + 1 for line in lines[:40])
    for size in [between_records, len(whole) - 2, *np.random.default_rng(0).integers(500, len(whole) - 2, 40)]:
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(InputError, match=f"{name} is (likely )?truncated"):
            fastq.check_mates(first, fastq.scan_fastq(tmp_path / name, name))


@pytest.mark.parametrize("sampled", [10, 50_000])
@pytest.mark.parametrize(
    "change", [bytes.rstrip, lambda text: text + b"\n\n", lambda text: text.replace(b"\n", b"\r\n")]
)
def test_line_ends_do_not_change_the_number_of_reads(lanes, tmp_path, monkeypatch, change, sampled):
    monkeypatch.setattr(fastq, "SAMPLED_READS", sampled)
    text = gzip.decompress(lanes[0][1].read_bytes())
    (tmp_path / "R2.fq").write_bytes(change(text))
    changed, clean = fastq.scan_fastq(tmp_path / "R2.fq", "R2.fq"), fastq.scan_fastq(lanes[0][1], "R2.fq.gz")
    assert changed.reads == clean.reads == text.count(b"\n+\n")
    assert (changed.read_names, changed.sequences) == (clean.read_names, clean.sequences)


def test_only_small_neighbours_of_large_barcodes_are_misreads():
    totals = {"AAAA": 500, "AAAC": 3, "AAAG": 200, "AACC": 2, "TTTT": 1}
    assert without_misreads(totals) == ["AAAA", "AAAG", "AACC", "TTTT"]
