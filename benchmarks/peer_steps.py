"""The steps of scanpy, scVelo and CellRank that answer to ours. It prints the CPU time of each, once they are warm.

usage: python -m benchmarks.peer_steps SMALL.h5ad COUNTS.h5ad MOST_SECONDS STEP...
"""

import contextlib
import signal
import sys
import time

import cellrank
import numpy as np
import pynndescent
import scanpy as sc
import scvelo as scv
from scipy import sparse

from benchmarks.run_peer import TOP_GENES, preprocess

CELLS_FOR_DESCENT = 8192  # From here on, scanpy seeks neighbours with pynndescent.


class _Descent(pynndescent.PyNNDescentTransformer):
    """It gives a sparse array, on which scanpy 1.11 fails."""

    def fit_transform(self, points: np.ndarray, *labels: object) -> sparse.csr_matrix:
        return sparse.csr_matrix(super().fit_transform(points, *labels))


def prepare(adata: sc.AnnData) -> None:
    """Only a missing embedding and clusters are made, as in `fateflow prepare`. Unlike it, this seeks no doublets."""
    sc.pp.calculate_qc_metrics(adata, percent_top=None, inplace=True)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    if "X_umap" not in adata.obsm:
        sc.pp.highly_variable_genes(adata, n_top_genes=min(TOP_GENES, adata.n_vars))
        sc.pp.pca(adata, n_comps=30)
        sc.pp.neighbors(adata)
        sc.tl.umap(adata)
    if "clusters" not in adata.obs:
        sc.tl.leiden(adata, flavor="igraph", n_iterations=2, key_added="clusters")
    sc.tl.rank_genes_groups(adata, "clusters", method="t-test")


def fit(adata: sc.AnnData) -> None:
    scv.tl.velocity(preprocess(adata), mode="stochastic")


def graph(adata: sc.AnnData) -> None:
    scv.tl.velocity_graph(adata, n_jobs=1, show_progress_bar=False)
    scv.tl.velocity_embedding(adata, basis="umap" if "X_umap" in adata.obsm else "pca", direct_pca_projection=False)


def fates(adata: sc.AnnData) -> None:
    """The ends are given, as the two extremes of the first component, which spares CellRank its slowest part."""
    kernel = cellrank.kernels.PrecomputedKernel(scv.utils.get_transition_matrix(adata), adata=adata)
    order, estimator = adata.obs_names[adata.obsm["X_pca"][:, 0].argsort()], cellrank.estimators.GPCCA(kernel)
    estimator.set_terminal_states({"low": list(order[:30]), "high": list(order[-30:])})
    estimator.compute_fate_probabilities(n_jobs=1, use_petsc=False, show_progress_bar=False)
    estimator.compute_lineage_drivers()


STEPS = {step.__name__: step for step in (prepare, fit, graph, fates)}

if __name__ == "__main__":
    small, counts, most_seconds, *steps = sys.argv[1:]
    pynndescent.PyNNDescentTransformer = _Descent
    if sc.read_h5ad(counts, backed="r").n_obs >= CELLS_FOR_DESCENT:  # Its kernels are compiled before the timing.
        sc.pp.neighbors(sc.AnnData(np.random.default_rng(0).random((CELLS_FOR_DESCENT, 30), np.float32)), use_rep="X")
    for is_warm, path in enumerate((small, counts)):
        data = sc.read_h5ad(path)
        data.X = (data.layers["spliced"] + data.layers["unspliced"]).astype(np.float32)
        for step in steps:
            signal.setitimer(signal.ITIMER_PROF, is_warm * float(most_seconds))  # Its signal ends the process.
            started = time.process_time()
            with contextlib.redirect_stdout(sys.stderr):
                STEPS[step](data)
            if is_warm:
                print(time.process_time() - started, flush=True)
