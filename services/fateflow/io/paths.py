"""The paths that users give, and what results and messages may say of them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

from fateflow.errors import InputError

PathLike = str | os.PathLike[str]

# The folders of an absolute path that starts a word. A label such as "CD4/CD8" or a URL has none.
_FOLDERS = re.compile(r"""(?:(?<=^)|(?<=[\s'"=(\[]))/(?:[^\s/'"]+/)+""")


def require_regular_file(path: Path, name: str | None = None) -> None:
    """`name` is what the user calls the file, where that is not its path."""
    if not path.is_file():
        found = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{name or path} {found}. Check the path.")


def files_in(folder: Path) -> list[str]:
    """Every file at any depth, relative to `folder`."""
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def distinct_names(paths: Iterable[PathLike]) -> dict[str, str]:
    """A name for each path that does not say where it is kept.

    It is the file's own. Files that share one get the nearest folder that tells them apart, or else a number.
    """
    namesakes: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for path in paths:
        pure = PurePath(path)
        namesakes[pure.name][os.fspath(path)] = tuple(part for part in pure.parent.parts[::-1] if part.strip("./"))
    names: dict[str, str] = {}
    for name, folders in namesakes.items():
        levels = (
            [own[level : level + 1] for own in folders.values()] for level in range(max(map(len, folders.values())))
        )
        numbers = [(str(number),) for number, _ in enumerate(folders, start=1)]
        marks = [()] if len(folders) == 1 else next((each for each in levels if len(set(each)) == len(each)), numbers)
        names |= {path: "/".join([*mark, name]) for path, mark in zip(folders, marks, strict=True)}
    return names


def without_folders(text: str, names: Mapping[str, str] | None = None) -> str:
    """`text` with each path of `names` replaced by its name, and any other absolute path by its last part."""
    if "/" not in text:
        return text
    known = {path: name for path, name in (names or {}).items() if "/" in path}
    # Their folders are known to be paths, even where they hold spaces.
    above = {str(parent): parent for path in known for parent in PurePath(path).parents if parent.is_absolute()}
    known = {path: parent.name for path, parent in above.items() if parent.name} | known
    if known:
        paths = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        pattern = rf"""(?<![\w/.-])({paths})(?![\w-])(?:/([^\s/'"]+))*"""
        text = re.sub(pattern, lambda found: found[2] or known[found[1]], text)
    return _FOLDERS.sub("", text)


def scrubbed(value: Any, names: Mapping[str, str]) -> Any:
    """`without_folders` on every text of a JSON value."""
    if isinstance(value, dict):
        return {key: scrubbed(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [scrubbed(each, names) for each in value]
    return without_folders(value, names) if isinstance(value, str) else value
