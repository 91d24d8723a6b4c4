"""The reader of GTF rows, on the ways in which people and databases write them."""

import gzip

import pytest

from fateflow.errors import InputError
from fateflow.io.gtf import read_exons

ROWS = [
    'chr1\thavana\texon\t11\t20\t.\t+\t.\tgene_id "A"; transcript_id "A.1"; gene_name "Abc";',
    'chr1\thavana\tCDS\t12\t20\t.\t+\t0\tgene_id "A"; transcript_id "A.1"; gene_name "Abc";',
    'chr2\thavana\texon\t31\t40\t.\t-\t.\tgene_id "B"; transcript_id "B.1";',
]
TEXT = "\n".join(ROWS) + "\n"
EXONS = [("chr1", 11, 20, "+", "A", "A.1", "Abc"), ("chr2", 31, 40, "-", "B", "B.1", "B")]
SAME = {
    "clean": TEXT,
    "source with a space": TEXT.replace("havana", "Curated Genomic"),
    "no source": TEXT.replace("havana", ""),
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n\r\n"),
    "title": "track name=genes\n#!genome-build 1\n" + TEXT,
    "spaces": TEXT.replace("\t", "  "),
    "padded": TEXT.replace("\t", " \t").replace("\n", "\t\t\n"),
    "capitals": TEXT.replace("exon", "Exon"),
    "no quotes": TEXT.replace('"', ""),
    "spreadsheet": TEXT.replace('"', '""').replace("\tgene_id", '\t"gene_id').replace(";\n", ';"\n'),
    "keys in a note": TEXT.replace("\tgene_id", '\tnote "was; gene_id X; gene_name Y"; ref_gene_id "Z"; gene_id'),
    "refseq": TEXT.replace("gene_name", "gene"),
}


def exons(path, notes=None):
    found = read_exons(path, path.name, ([] if notes is None else notes).append)
    return [(*exon[1:6], exon.transcript_id, exon.gene_name) for exon in found]


@pytest.mark.parametrize("way", SAME)
def test_every_way_to_write_the_rows_gives_the_same_exons(tmp_path, way):
    (tmp_path / "genes.gtf.gz").write_bytes(gzip.compress(SAME[way].encode()))
    assert exons(tmp_path / "genes.gtf.gz") == EXONS


def test_a_gene_without_exons_takes_its_cds_or_is_named(tmp_path):
    more = 'chrM\tRefSeq\tgene\t1\t9\t.\t+\t.\tgene_id "ND1";\nchrM\tRefSeq\tCDS\t1\t9\t.\t+\t0\tgene_id "ND1";\n'
    (tmp_path / "genes.gtf").write_text(more + TEXT + 'GFP\t.\tgene\t1\t9\t.\t+\t.\tgene_id "GFP";\n')
    notes = []
    assert exons(tmp_path / "genes.gtf", notes) == [*EXONS, ("chrM", 1, 9, "+", "ND1", None, "ND1")]
    assert notes == ["1 genes of genes.gtf, such as 'GFP', have no exon or CDS rows, and are left out."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "chr2\thavana\tex", "line 4: this is no row"),
        (TEXT.replace("\t31\t", "\t3.1e1\t"), "line 3: this is no row"),
        (TEXT.replace('_id "', "_id="), "line 1: an exon has no gene_id.*GFF3"),
        (">chr1\nACGT\n", "no exon rows"),
    ],
)
def test_a_row_that_cannot_be_read_is_refused(tmp_path, text, message):
    (tmp_path / "genes.gtf").write_text(text)
    with pytest.raises(InputError, match=message):
        exons(tmp_path / "genes.gtf")
