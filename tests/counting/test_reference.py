"""Building an index with real STAR, and checking one."""

import gzip
import os
import shutil

import pytest

from fateflow.counting.reference import build_index
from fateflow.counting.settings import IndexSettings
from fateflow.counting.star_index import TABLES, check_index, indexed_genes
from fateflow.errors import InputError, StorageError
from sequencing import summary_of


def test_a_gzipped_reference_with_crlf_gives_the_same_index(run, index, tmp_path):
    for name in ("genome.fa", "genes.gtf"):
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress((run.folder / name).read_bytes().replace(b"\n", b"\r\n")))
    build_index(tmp_path / "genome.fa.gz", tmp_path / "genes.gtf.gz", tmp_path / "index", IndexSettings(threads=1))
    for name in ("Genome", "SA", "geneInfo.tab", "exonInfo.tab"):
        assert (tmp_path / "index" / name).read_bytes() == (index / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("genes.gtf", lambda text: text.replace("chr1", "1"), r"name their sequences differently \('1' and 'chr1'"),
        ("genes.gtf", lambda text: text.replace('_id "', "_id="), "GFF3"),
        ("genes.gtf", lambda text: text.replace("\t", ","), "no exon rows"),
        ("genes.gtf", lambda text: text.replace("transcript_id", "mRNA"), "no transcript_id"),
        ("genome.fa", lambda text: text + text, "two sequences named 'chr1'"),
        ("genome.fa", lambda text: text.lstrip(">"), "is not FASTA"),
    ],
)
def test_a_wrong_reference_is_refused(run, tmp_path, name, change, message):
    for each in ("genome.fa", "genes.gtf"):
        shutil.copy(run.folder / each, tmp_path)
    (tmp_path / name).write_text(change((tmp_path / name).read_text()))
    with pytest.raises(InputError, match=message):
        build_index(tmp_path / "genome.fa", tmp_path / "genes.gtf", tmp_path / "index", IndexSettings(threads=1))
    assert not (tmp_path / "index").exists()


def test_an_unusable_index_is_refused(index, tmp_path):
    with pytest.raises(InputError, match="is not a STAR index"):
        check_index(tmp_path)
    copy = shutil.copytree(index, tmp_path / "index")
    (copy / "geneInfo.tab").unlink()
    with pytest.raises(InputError, match="built without a GTF"):
        check_index(copy)
    parameters = copy / "genomeParameters.txt"
    parameters.write_text(parameters.read_text().replace("2.7.4a", "2.7.1a"))
    with pytest.raises(InputError, match=r"has format 2.7.1a"):
        check_index(copy)


@pytest.mark.parametrize("name", ["Genome", "SA", "SAindex", *TABLES])
def test_a_truncated_index_is_refused(index, tmp_path, name):
    copy = shutil.copytree(index, tmp_path / "index")
    os.truncate(copy / name, (copy / name).stat().st_size * 9 // 10)
    with pytest.raises(InputError, match=f"is truncated, in {name}\\."):
        check_index(copy)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("real; [ $1 = --version ] || sed -i '$d' ../exonInfo.tab", "truncated, in exonInfo.tab"),
        ("[ $1 = --version ] || sed -i '/\"Gene2\"/d' genes.gtf; real", "lacks 1 genes of genes.gtf, such as 'Gene2'"),
    ],
)
def test_an_index_that_star_left_incomplete_is_not_kept(run, wrap, tmp_path, script, message):
    wrap("STAR", script)
    with pytest.raises(StorageError, match=message):
        build_index(run.folder / "genome.fa", run.folder / "genes.gtf", tmp_path / "index", IndexSettings(threads=1))
    assert not (tmp_path / "index").exists()


def test_each_gene_is_in_the_index_or_in_a_warning(run, index, tmp_path):
    added = [
        'chrM RefSeq CDS 5 90 . + 0 gene_id "ND1"; transcript_id "";',
        'chrM RefSeq exon 95 130 . + . gene_id "Gene1"; transcript_id "copy";',
        'chrM RefSeq exon 140 150 . . . gene_id "Either"; transcript_id "t";',
        'chrM RefSeq exon 150 900 . + . gene_id "Beyond"; transcript_id "t";',
        'chrM RefSeq gene 1 4 . + . gene_id "Bare";',
        'chrUn RefSeq exon 1 4 . + . gene_id "Unplaced"; transcript_id "t";',
    ]
    (tmp_path / "genes.gtf").write_text((run.folder / "genes.gtf").read_text() + "\n".join(added))
    (tmp_path / "genome.fa").write_text((run.folder / "genome.fa").read_text() + ">chrM whole\n" + "ACGGT" * 40)
    build_index(tmp_path / "genome.fa", tmp_path / "genes.gtf", tmp_path / "index", IndexSettings(threads=1))
    assert set(indexed_genes(tmp_path / "index")) == {*indexed_genes(index), "ND1", "Gene1-1", "Either"}
    named = [warning.split("'")[1] for warning in summary_of(tmp_path / "index")["warnings"]]
    assert named == ["Bare", "chrUn", "Beyond", "Either", "Gene1"]
