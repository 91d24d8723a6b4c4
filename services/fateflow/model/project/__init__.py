"""Cells on a fit whose genes are fixed: new samples, and the cells of an atlas beyond its sketch."""
