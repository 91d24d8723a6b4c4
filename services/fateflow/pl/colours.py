"""Colours that stay distinct under the common kinds of colour blindness."""

from matplotlib.colors import LinearSegmentedColormap

INK, FAINT, BACKDROP = "#1F2429", "#6B7480", "#DDE0E4"
BLUE, ORANGE, VERMILION = "#0072B2", "#E69F00", "#B8430A"
SEQUENTIAL = "viridis"
# Pale at zero, so that the few cells with a value stand out.
FROM_ZERO = LinearSegmentedColormap.from_list("from_zero", ["#E3E5E8", "#7FCDBB", "#1D91C0", "#253494", "#081D58"])
# No part of it is grey, which stands for the cells that have no phase.
CYCLIC = LinearSegmentedColormap.from_list("cyclic", ["#332288", "#56B4E9", "#F0E442", "#D55E00", "#332288"])
DIVERGING = "RdBu_r"
