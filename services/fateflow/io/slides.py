"""Reading slides from their files."""

from collections.abc import Callable, Iterator, Sequence

from fateflow.errors import InputError
from fateflow.io.h5ad import open_anndata
from fateflow.io.slide_files import kind_of
from fateflow.io.space_ranger import read_space_ranger
from fateflow.io.tables import NamedFile
from fateflow.tissue.slide import Slide, slide_of


def read_slides(files: Sequence[NamedFile], warn: Callable[[str], None]) -> Iterator[Slide]:
    groups: list[dict[str, NamedFile]] = []
    for file in files:
        if (kind := kind_of(file.name)) == "counts":
            groups.append({})
        elif not groups:
            raise InputError(f"{file.name} holds no counts. Give the slide's whole folder, or an h5ad.")
        groups[-1][kind] = file
    for group in groups:
        if len(group) > 1:
            yield read_space_ranger(group, warn)
            continue
        with open_anndata(group["counts"].path, group["counts"].name) as data:
            slide = slide_of(data, group["counts"].name, warn)
        yield slide
