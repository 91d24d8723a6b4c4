"""The templates' filters."""


def number(value: float | None, layout: str = ",.2f") -> str:
    if value is None:
        return "\N{EN DASH}"
    # The plus makes a key that a summary lacks raise Jinja's own error.
    text = format(+value, "z" * isinstance(value, float) + layout)  # z: a zero has no sign.
    return text.replace("-", "\N{MINUS SIGN}")


def interval(value: float | None, low: float | None, high: float | None, layout: str = ",.2f") -> str:
    return number(value, layout) + f" ({number(low, layout)} to {number(high, layout)})" * (low is not None)


def probability(value: float | None) -> str:
    return number(value, ".0e" if value is not None and value < 0.001 else ".2g")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: str | list[str]) -> list[str]:
    """A table's cell holds several names with commas between."""
    return list(filter(None, names.split(", "))) if isinstance(names, str) else names


FILTERS = {function.__name__: function for function in (number, interval, probability, counted, listed)}
