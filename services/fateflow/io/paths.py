"""The paths that users give."""

import os
from pathlib import Path

from fateflow.errors import InputError

PathLike = str | os.PathLike[str]


def require_regular_file(path: Path, name: str | None = None) -> None:
    """`name` is what the user calls the file, where that is not its path."""
    if not path.is_file():
        found = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{name or path} {found}. Check the path.")
