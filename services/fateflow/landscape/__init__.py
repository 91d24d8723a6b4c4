"""The numerics of transcriptional uncertainty (Papili Gao et al. 2023, F1000Research 12:426)."""
