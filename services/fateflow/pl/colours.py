"""Colours that stay distinct under the common kinds of colour blindness."""

from matplotlib.colors import LinearSegmentedColormap

INK, FAINT, BACKDROP = "#1F2429", "#6B7480", "#DDE0E4"
BLUE, ORANGE, VERMILION = "#0072B2", "#E69F00", "#B8430A"
SEQUENTIAL = "viridis"
# Pale at zero, so that the few cells with a value stand out.
FROM_ZERO = LinearSegmentedColormap.from_list("from_zero", ["#E3E5E8", "#7FCDBB", "#1D91C0", "#253494", "#081D58"])
DIVERGING = "RdBu_r"
