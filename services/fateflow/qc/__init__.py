"""The numerics of `prepare`: which barcodes are cells, and which cells are sound."""
