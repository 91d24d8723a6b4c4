"""Wording that the messages of every step share."""

from collections.abc import Iterable


def listing(names: Iterable[object], most: int = 20) -> str:
    """`'a', 'b' and 3 more`. The quotes show a stray space or comma in a name."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + f" and {len(quoted) - most:,} more" * (len(quoted) > most) or "none"
