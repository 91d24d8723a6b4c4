import csv
import gzip

import numpy as np
import pytest

from fateflow.errors import InputError
from fateflow.io.tables import read_sheet

EXPECTED = ["sample", "fastq_1"]
ROWS = [["s1", "a b.fq", "007"], ["NA", "é.fq", ""]]


def read(tmp_path, text, expected=EXPECTED, **options):
    (tmp_path / "sheet.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_sheet(tmp_path / "sheet.csv", expected, **options)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("sample,fastq_1,Day\ns1,a b.fq,007\nNA,é.fq,\n", [2, 3]),
        ("\ufeffsample;fastq_1;Day\r\ns1;a b.fq;007\r\n;;\r\nNA;é.fq;\r\n", [2, 4]),
        ("sample\tfastq_1\tDay\rs1\ta b.fq\t007\r\rNA\té.fq", [2, 4]),
        ('Run 4, May,,\n\n Sample , FASTQ 1,Day,\ns1, "a\xa0b.fq",007,\nNA,é.fq,,\n', [4, 5]),
    ],
    ids=["clean", "excel", "tabs", "typed"],
)
def test_saved_forms_read_alike_and_keep_their_line_numbers(tmp_path, text, lines):
    table = read(tmp_path, text)
    assert list(table) == ["sample", "fastq_1", "Day"]
    assert table.to_numpy().tolist() == ROWS
    assert list(table.index) == lines


@pytest.mark.parametrize("seed", range(30))
def test_any_values_survive_any_delimiter(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [["x" + "".join(rng.choice(list('ab,;\t" \n$'), 5)) + "x" for _ in range(3)] for _ in range(4)]
    with gzip.open(tmp_path / "sheet.gz", "wt", newline="") as file:
        csv.writer(file, delimiter=",;\t"[seed % 3]).writerows([[*EXPECTED, "note"], *rows])
    assert read_sheet(tmp_path / "sheet.gz", EXPECTED).to_numpy().tolist() == rows


@pytest.mark.parametrize("text", ["Cells\n;size;n\nA;1,5;3\nB;2,5;4\n", 'size\tn\n"A"\t1,5\t3\n"B"\t2,5\t4\n'])
def test_a_header_is_found_with_no_known_name(tmp_path, text):
    table = read(tmp_path, text, [], row_names=True)
    assert table.to_dict("list") == {"column_1": ["A", "B"], "size": ["1,5", "2,5"], "n": ["3", "4"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "is empty"),
        ("sample\na\0\n", "line 2: a NUL"),
        ("sample,Sample\na,b\n", "2 columns are named 'sample'"),
        ("sample,fastq_1\na,b\nc,d,e\n", "line 3: 3 values under 2"),
        ("sample\né\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_sheets_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
