"""Colours that stay distinct under the common kinds of colour blindness."""

from itertools import cycle, islice

from matplotlib.colors import LinearSegmentedColormap

INK, FAINT, BACKDROP = "#1F2429", "#6B7480", "#DDE0E4"
BLUE, ORANGE, VERMILION = "#0072B2", "#E69F00", "#B8430A"
# Okabe and Ito's eight (2008), with indigo for their black, then six of Paul Tol's.
CATEGORICAL = (
    *(BLUE, ORANGE, "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#F0E442"),
    *("#882255", "#88CCAA", "#666633", "#BBAAEE", "#FFAABB", "#555555"),
)
SEQUENTIAL = "viridis"
# Pale at zero, so that the few cells with a value stand out.
FROM_ZERO = LinearSegmentedColormap.from_list("from_zero", ["#E3E5E8", "#7FCDBB", "#1D91C0", "#253494", "#081D58"])
DIVERGING = "RdBu_r"


def category_colours(count: int) -> list[str]:
    """They repeat after 14, so a figure with many categories must also name them in place."""
    return list(islice(cycle(CATEGORICAL), count))
