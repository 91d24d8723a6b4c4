"""The download files of STRING (Szklarczyk et al. 2023, Nucleic Acids Research 51:D638)."""

from collections.abc import Iterator

import pandas as pd

from fateflow.errors import InputError
from fateflow.io.tables import NamedFile, open_text, text_lines
from fateflow.landscape.network import LINK_COLUMNS, StringTables

LINKS_PER_BLOCK = 500_000


def read_string(links: NamedFile, info: NamedFile) -> StringTables:
    """The links, of which a species has millions, are read as they are used."""
    rows = (line.split("\t", 2) for line in text_lines(info.path, info.name))
    symbols = {row[0].strip(' "'): row[1].strip(' "\n') for row in rows if len(row) > 1}
    if not symbols:
        raise InputError(f"{info.name} has no tab-separated ids and symbols. Give --string-info STRING's protein.info.")
    return StringTables(symbols, _read_links(links), info.name, links.name)


def _read_links(links: NamedFile) -> Iterator[pd.DataFrame]:
    kinds = dict(zip(LINK_COLUMNS, (str, str, float), strict=True))
    header = next(text_lines(links.path, links.name), "")
    with open_text(links.path, links.name) as file:
        try:
            separator = "," if "," in header else r"\s+"
            yield from pd.read_csv(file, sep=separator, usecols=LINK_COLUMNS, dtype=kinds, chunksize=LINKS_PER_BLOCK)
        except ValueError as error:
            raise InputError(
                f"{links.name} is not STRING's protein.links file, which has the columns {', '.join(LINK_COLUMNS)} "
                f"with spaces between them ({str(error).strip()[:200]}). Give it as it was downloaded."
            ) from None
