"""What every function of `pp` and `tl` shares: its progress bar, warnings, threads and keys."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anndata import AnnData
from threadpoolctl import threadpool_limits

from fateflow.core.bars import Bars
from fateflow.core.progress import Listener
from fateflow.core.startup import writable_caches
from fateflow.errors import InputError
from fateflow.settings.spelling import options_as_keywords


class _Listener(Bars):
    def __init__(self, shown: bool) -> None:
        super().__init__(shown=shown, passing=True)
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        self.warnings.append(text)


@contextmanager
def notebook_call(threads: int | None = None, progress: bool = True) -> Iterator[Listener]:
    """The body of a public function, in a `with` block. Its messages name keywords and not flags."""
    with _Listener(progress) as listener, options_as_keywords(), writable_caches(), threadpool_limits(threads):
        yield listener
    for text in listener.warnings:
        warnings.warn(text, stacklevel=4)  # Past contextlib and the function, to its caller.


def target(adata: AnnData, copy: bool) -> AnnData:
    """The object that a function writes to."""
    if not isinstance(adata, AnnData):
        hint = " Read the file first, with anndata.read_h5ad." if isinstance(adata, str | Path) else ""
        raise InputError(f"This function takes an AnnData, and was given a {type(adata).__name__}.{hint}")
    if copy:
        return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    return adata


def prefixed(key: str, key_added: str, default: str = "velocity") -> str:
    """`key` itself under the default `key_added`. Another one replaces that word at its start, or is put before it."""
    if not key_added or "/" in key_added:
        raise InputError(f"'{key_added}' cannot start a key. Choose a word with no slash, which an h5ad cannot hold.")
    if key_added == default:
        return key
    return key_added + key.removeprefix(default) if key.startswith(default) else f"{key_added}_{key}"
