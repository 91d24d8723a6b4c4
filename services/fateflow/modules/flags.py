"""Which modules are not biology of their own, and which follow the cell cycle."""

import numpy as np
import pandas as pd

from fateflow.core.module_use import spare_modules
from fateflow.modules.activity import Modules
from fateflow.modules.overlap import LEAST_MARKERS, overlap_tests

SAME_MARKERS = 0.9  # Correlation of two modules' marker scores.
SAME_SIGNATURE = 0.05  # The share of one signature that would have to move to give the other.
CYCLE_MARKERS = 50
CYCLE_P_VALUE = 1e-3
# The S and G2/M genes of Tirosh et al. 2016, Science 352:189, under their old and new symbols.
S_GENES = """
ATAD2 BLM BRIP1 CASP8AP2 CCNE2 CDC45 CDC6 CDCA7 CENPU CHAF1B CLSPN DSCC1 DTL E2F8 EXO1 FEN1 GINS2 GMNN HELLS MCM2 MCM4
MCM5 MCM6 MLF1IP MSH2 NASP PCNA POLA1 POLD3 PRIM1 RAD51 RAD51AP1 RFC2 RPA2 RRM1 RRM2 SLBP TIPIN TYMS UBR7 UHRF1 UNG USP1
WDR76
"""
G2M_GENES = """
ANLN ANP32E AURKA AURKB BIRC5 BUB1 CBX5 CCNB2 CDC20 CDC25C CDCA2 CDCA3 CDCA8 CDK1 CENPA CENPE CENPF CKAP2 CKAP2L CKAP5
CKS1B CKS2 CTCF DLGAP5 ECT2 FAM64A G2E3 GAS2L3 GTSE1 HJURP HMGB2 HMMR HN1 JPT1 KIF11 KIF20B KIF23 KIF2C LBR MKI67 NCAPD2
NDC80 NEK2 NUF2 NUSAP1 PIMREG PSRC1 RANGAP1 SMC4 TACC3 TMPO TOP2A TPX2 TTK TUBB4B UBE2C
"""
PHASE_GENES = {"S": S_GENES.split(), "G2/M": G2M_GENES.split()}
CYCLE_GENES = [gene for genes in PHASE_GENES.values() for gene in genes]


def flag_modules(modules: Modules, signature: np.ndarray, cycle_genes: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
    """A row for each module. Of modules that repeat each other, the largest stays `distinct`."""
    spare, cells = spare_modules(modules.cell_shares)
    profiles = signature / signature.sum(1, keepdims=True)
    with np.errstate(invalid="ignore"):  # Constant scores correlate with nothing.
        alike = np.corrcoef(modules.scores) > SAME_MARKERS
    alike |= np.abs(profiles[:, None] - profiles).sum(2) / 2 < SAME_SIGNATURE
    distinct: list[int] = []
    original = pd.array([None] * modules.count, "Int64")
    for module in np.argsort(-modules.shares, kind="stable"):
        if not spare[module]:
            if twins := [other for other in distinct if alike[module, other]]:
                original[module] = twins[0]
            else:
                distinct.append(module)
    status = np.select([spare, ~original.isna()], ["spare", "duplicate"], "distinct")

    top = int(np.clip(len(genes) // 10, LEAST_MARKERS, CYCLE_MARKERS))
    tests = pd.concat([overlap_tests(ranks[:top], [cycle_genes], genes) for ranks in modules.ranking])
    cycling = (tests["p_value"] < CYCLE_P_VALUE).to_numpy() & (status == "distinct")
    return pd.DataFrame({"status": status, "duplicate_of": original, "cell_cycle": cycling, "active_cells": cells})
