"""How messages spell an option: as a flag, or as a keyword where a notebook function was called."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_AS_KEYWORDS = ContextVar("as_keywords", default=False)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(name: str) -> str:
    """The settings' field `name`, as the present caller types it."""
    return f"`{name}`" if _AS_KEYWORDS.get() else flag(name)


@contextmanager
def options_as_keywords() -> Iterator[None]:
    token = _AS_KEYWORDS.set(True)
    try:
        yield
    finally:
        _AS_KEYWORDS.reset(token)
