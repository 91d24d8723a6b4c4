"""Says where the results of a run on simulated reads are, and how close its time, cycle and map are to the truth."""

import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy.stats import spearmanr


def cells_with_truth(outdir: Path) -> pd.DataFrame:
    truth = anndata.read_h5ad(outdir / "simulated/counts.h5ad").obs
    fitted = anndata.read_h5ad(outdir / "fit/velocity.h5ad").obs
    return fitted[["sample", "barcode", "time", "cycle_phase"]].merge(truth, on=["sample", "barcode"])


def ring_agreement(outdir: Path) -> tuple[int, int, float]:
    """The cells that truly cycle, those of them with a fitted phase, and the mean cosine of its error, once rotated."""
    cells = cells_with_truth(outdir).dropna(subset="true_phase")
    errors = (cells["cycle_phase"] - cells["true_phase"]).dropna().to_numpy()
    return len(cells), len(errors), float(abs(np.exp(1j * errors).sum()) / max(len(errors), 1))


def time_correlation(outdir: Path) -> float:
    cells = cells_with_truth(outdir)
    return float(spearmanr(cells["time"], cells["true_time"]).statistic)


def abundance_correlation(outdir: Path) -> float:
    """A fit may split a true module, so each fitted one counts towards the true one with the most like signature."""
    true = anndata.read_h5ad(outdir / "simulated/counts.h5ad")
    spots, truth = (
        anndata.read_h5ad(outdir / "spatial/spatial.h5ad"),
        pd.read_csv(outdir / "simulated/slide_truth.csv", index_col=0),
    )
    modules = truth.shape[1]
    likeness = np.corrcoef(
        true[:, spots.var["gene_id"].to_numpy(str)].varm["true_signature"].T, spots.varm["signature"].T
    )
    found = spots.obsm["abundance"].to_numpy() @ np.eye(modules)[likeness[:modules, modules:].argmax(0)]
    return float(np.corrcoef(found.ravel(), truth.loc[spots.obs_names].to_numpy().ravel())[0, 1])


if __name__ == "__main__":
    outdir = Path(sys.argv[1])
    print(f"Fitted time against true time: Spearman {time_correlation(outdir):.3f}")
    cycling, found, agreement = ring_agreement(outdir)
    print(
        f"Dividing cells on the fitted ring: {found} of {cycling}, whose phases agree with the truth at {agreement:.3f}"
    )
    print(f"Mapped abundance against the truth: Pearson {abundance_correlation(outdir):.3f}")
    print(f"The fit:    {outdir / 'fit/velocity.h5ad'}")
    print(f"Read QC:    {outdir / 'multiqc/multiqc_report.html'}")
    print(f"The report: {outdir / 'report.html'}")
