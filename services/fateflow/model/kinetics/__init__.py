"""The module kinetics of cell2fate (Aivazidis et al. 2025, doi:10.1038/s41592-025-02608-3)."""
