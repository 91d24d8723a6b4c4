"""Finding the ids and symbols among the gene columns of an h5ad or loom."""

import re

import pandas as pd

ID_COLUMNS = ("gene_id", "gene_ids", "accession", "ensembl_id", "ensembl", "feature_id")
SYMBOL_COLUMNS = ("gene_symbol", "gene_symbols", "gene_name", "gene_names", "symbol", "feature_name", "gene")
# The version of an Ensembl id changes between releases of the annotation, while the gene stays the same.
ENSEMBL_VERSION = re.compile(r"(?<=\d{11})\.\d+(?=(?:_PAR_Y)?$)")


def without_version(ids: pd.Series) -> pd.Series:
    return ids.str.replace(ENSEMBL_VERSION, "", regex=True)


def with_ids_and_symbols(var: pd.DataFrame) -> pd.DataFrame:
    """Add `gene_id` and `gene_symbol` to a table of genes. Its index stands in for what is missing."""
    ids, symbols = _first_column(var, ID_COLUMNS), _first_column(var, SYMBOL_COLUMNS)
    return var.assign(gene_id=ids, gene_symbol=symbols).set_axis(pd.RangeIndex(len(var)).astype(str))


def _first_column(var: pd.DataFrame, names: tuple[str, ...]) -> list[str]:
    columns = {str(column).casefold(): column for column in var}
    values = next((var[columns[name]] for name in names if name in columns), var.index)
    return [
        str(index if pd.isna(value) or value in ("", "nan") else value)
        for index, value in zip(var.index, values, strict=True)
    ]
