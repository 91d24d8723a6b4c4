"""Reading an nf-core/scrnaseq samplesheet. Its paths stay text: they may name a bucket, and Nextflow stages them."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from fateflow.counting.chemistry import protocol_named
from fateflow.counting.settings import SheetSettings
from fateflow.errors import InputError
from fateflow.io.outputs import step_output
from fateflow.io.provenance import file_digest, write_summary
from fateflow.io.tables import read_sheet

REQUIRED = ("sample", "fastq_1", "fastq_2")
OPTIONAL = ("expected_cells", "protocol", "group", "sample_type", "feature_type", "fastq_barcode")
USUAL_METADATA = ("condition", "day")  # Read in any letter case. Other columns keep the user's spelling.
# These describe a sequencing run and not the cells, so they may differ between a sample's rows.
RUN_COLUMNS = ("seq_center", "lane", "run", "run_accession", "flowcell")
GENE_EXPRESSION = ("", "gex", "gene expression")
OTHER_LIBRARIES = {"sample_type": ("atac",), "feature_type": ("vdj", "ab", "beam", "crispr", "cmo")}
# Samples and groups name files, folders and cluster jobs.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}")
FASTQ = re.compile(r".+\.(fastq|fq)(\.gz)?")
# 007 and 1E5 are labels, and 1,000 has two readings.
NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+|,\d{1,2})?([eE][+-]\d\d)?")
NO_NUMBER = ("", "NA", "NaN", "n/a", "N/A", "#N/A")

Value = str | float | None


@dataclass(frozen=True)
class Lane:
    line: int
    fastq_1: str
    fastq_2: str


@dataclass(frozen=True)
class Sample:
    name: str
    lanes: list[Lane]
    protocol: str
    expected_cells: int | None
    group: str | None
    metadata: dict[str, Value]


def check_samplesheet(path: Path, out: Path, settings: SheetSettings) -> None:
    """Write the sheet's samples, and notes on the rows left out, to `out/summary.json`."""
    with step_output(out, "check-samplesheet", [path]) as folder:
        samples, notes = read_samplesheet(path, settings.protocol)
        write_summary(
            folder,
            step="check-samplesheet",
            settings=settings,
            inputs={path: file_digest(path)},
            libraries=[],
            warnings=notes,
            results={"samples": [asdict(sample) for sample in samples]},
        )


def read_samplesheet(path: Path, default_protocol: str) -> tuple[list[Sample], list[str]]:
    """The gene-expression samples in order of name, and a note for each row that was left out."""
    sheet = read_sheet(path, REQUIRED + OPTIONAL + USUAL_METADATA + RUN_COLUMNS)
    if missing := [name for name in REQUIRED if name not in sheet]:
        raise InputError(
            f"{path} has no column {', '.join(missing)} (found: {', '.join(sheet.columns)}). "
            f"Its header needs {','.join(REQUIRED)}."
        )
    sheet = sheet.assign(**{name: "" for name in OPTIONAL if name not in sheet})
    sheet["expected_cells"] = sheet["expected_cells"].replace(list(NO_NUMBER), "")
    sheet, notes = _gene_expression_rows(sheet, path)
    for line, row in sheet.iterrows():
        _check_row(row, f"{path}, line {line}")
    _check_across_rows(sheet, path)
    sheet["protocol"] = [name and protocol_named(name) for name in sheet["protocol"]]
    sheet["expected_cells"] = sheet["expected_cells"].str.replace(r"\.0$|\D", "", regex=True)

    per_sample = _one_row_per_sample(sheet, path)
    ungrouped = per_sample.index[per_sample["group"] == ""]
    if 0 < len(ungrouped) < len(per_sample):
        raise InputError(f"{path}: sample '{ungrouped[0]}' has no group, but others do. Give every sample one.")
    metadata = _metadata(per_sample, path)
    samples = [
        Sample(
            name=name,
            lanes=[Lane(*lane) for lane in sheet.loc[sheet["sample"] == name, ["fastq_1", "fastq_2"]].itertuples()],
            protocol=row["protocol"] or default_protocol,
            expected_cells=int(row["expected_cells"]) if row["expected_cells"] else None,
            group=row["group"] or None,
            metadata={column: values[name] for column, values in metadata.items()},
        )
        for name, row in per_sample.iterrows()
    ]
    return samples, notes


def _gene_expression_rows(sheet: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, list[str]]:
    notes = {}
    for column, others in OTHER_LIBRARIES.items():
        for line, kind in sheet[column].items():
            if kind.casefold() in others:
                notes[line] = f"{path.name}, line {line}: skipped, since {column} '{kind}' is not gene expression."
            elif kind.casefold() not in GENE_EXPRESSION:
                raise InputError(f"{path}, line {line}: {column} is '{kind}'. Use one of gex, {', '.join(others)}.")
    if len(notes) == len(sheet):
        raise InputError(f"{path} has no gene-expression rows. Add a row for each lane of each sample.")
    return sheet.drop(index=list(notes)), [notes[line] for line in sorted(notes)]


def _check_row(row: pd.Series, place: str) -> None:
    for column in REQUIRED:
        if not row[column]:
            raise InputError(f"{place}: {column} is empty. Every row needs {', '.join(REQUIRED)}.")
    for column in ("sample", "group"):
        if row[column] and not NAME.fullmatch(row[column]):
            raise InputError(
                f"{place}: the {column} name {row[column]!r} cannot be used in file names. Use up to 100 of "
                "A-Z a-z 0-9 _ . + - with a letter or digit first. Free text can go in a column of its own."
            )
    for column in ("fastq_1", "fastq_2"):
        if not FASTQ.fullmatch(row[column]):
            raise InputError(
                f"{place}: {column} is {row[column]!r}. Give one file that ends in .fastq.gz, .fq.gz, .fastq or .fq."
            )
    if not re.fullmatch(r"|[1-9]\d*(\.0)?|[1-9]\d{0,2}([,.'\s]\d{3})+", row["expected_cells"]):
        raise InputError(f"{place}: expected_cells is {row['expected_cells']!r}. Give a whole number, or nothing.")
    if row["protocol"]:
        try:
            protocol_named(row["protocol"])
        except ValueError as error:
            raise InputError(f"{place}: {row['protocol']!r} is {error}.") from None


def _check_across_rows(sheet: pd.DataFrame, path: Path) -> None:
    files = sheet[["fastq_1", "fastq_2"]].stack()
    for (line, _), name in files[files.duplicated()].items():
        raise InputError(f"{path}, line {line}: {name} is listed twice. Each file belongs in one row and one column.")
    for column in ("sample", "group"):
        for _, spellings in sheet[column].groupby(sheet[column].str.casefold()):
            if spellings.nunique() > 1:
                raise InputError(
                    f"{path}: the {column} names {' and '.join(map(repr, spellings.unique()))} differ only in letter "
                    "case. Spell them alike, or give them distinct names."
                )


def _one_row_per_sample(sheet: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Merge each sample's lanes. An empty cell takes the value of the sample's other rows."""
    described = sheet.drop(columns=["fastq_1", "fastq_2", "fastq_barcode", "sample_type", "feature_type"])
    lanes = described.mask(described == "").groupby("sample")
    varying = lanes.nunique() > 1
    run_columns = [column for column in RUN_COLUMNS if column in varying and varying[column].any()]
    for (name, column), varies in varying.drop(columns=run_columns).stack().items():
        if varies:
            values = lanes.get_group(name)[column].dropna().drop_duplicates()
            raise InputError(
                f"{path}: sample '{name}' has {column} "
                f"{' and '.join(f'{value!r} (line {line})' for line, value in values.items())}. Rows that share a "
                "sample are lanes of one library: make them agree, rename one sample, or remove the column."
            )
    return lanes.first().drop(columns=run_columns).map(lambda value: value if isinstance(value, str) else "")


def _metadata(per_sample: pd.DataFrame, path: Path) -> dict[str, dict[str, Value]]:
    """The user's own columns, by sample. A column of numbers (days, doses) becomes numeric; a missing value is None."""
    columns: dict[str, dict[str, Value]] = {}
    for column, texts in per_sample.drop(columns=["protocol", "expected_cells"]).items():
        if "/" in column or column in ("_index", "."):
            raise InputError(f"{path}: an h5ad file cannot hold a column named {column!r}. Rename it, with no '/'.")
        given = set(texts).difference(NO_NUMBER)
        numbers = {text: float(text.replace(",", ".")) for text in given if NUMBER.fullmatch(text)}
        if column != "group" and given and len(set(numbers.values())) == len(given):
            columns[column] = {name: numbers.get(text) for name, text in texts.items()}
        elif any(texts):
            columns[column] = dict(texts.items())
    return columns
