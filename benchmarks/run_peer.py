"""Run one rival method as its tutorial does. This file runs in the peers' own environment.

usage: run_peer.py METHOD COUNTS.h5ad RESULT.npz [RUNS]

The result also holds the CPU time of the last run, from counts in memory.
"""

import sys
import time

import numpy as np
import scanpy as sc
import scvelo as scv

TOP_GENES = 2000


def preprocess(adata: sc.AnnData) -> sc.AnnData:
    adata.X = adata.X.astype(np.float32)
    scv.pp.filter_genes(adata, min_shared_counts=20)
    scv.pp.normalize_per_cell(adata)
    sc.pp.log1p(adata)
    if adata.n_vars > TOP_GENES:
        sc.pp.highly_variable_genes(adata, n_top_genes=TOP_GENES, subset=True)
    if "X_pca" not in adata.obsm:
        sc.pp.pca(adata, n_comps=30)
    sc.pp.neighbors(adata, n_neighbors=30, n_pcs=30)
    scv.pp.moments(adata, n_pcs=None, n_neighbors=None)
    return adata


def velocity_genes(adata: sc.AnnData) -> sc.AnnData:
    """scVelo leaves the column out when every gene passes."""
    return adata[:, adata.var["velocity_genes"]] if "velocity_genes" in adata.var else adata


def scvelo_stochastic(adata: sc.AnnData) -> sc.AnnData:
    scv.tl.velocity(adata, mode="stochastic")
    return velocity_genes(adata)


def scvelo_dynamical(adata: sc.AnnData) -> sc.AnnData:
    scv.tl.recover_dynamics(adata, n_jobs=1, show_progress_bar=False)
    scv.tl.velocity(adata, mode="dynamical")
    return velocity_genes(adata)


def velovi(adata: sc.AnnData) -> sc.AnnData:
    import scvi
    from sklearn.preprocessing import minmax_scale

    scvi.settings.seed = 0
    for layer in ("Ms", "Mu"):
        adata.layers[layer] = minmax_scale(adata.layers[layer])
    scv.tl.velocity(adata, mode="deterministic")
    adata = velocity_genes(adata[:, (adata.var["velocity_r2"] > 0) & (adata.var["velocity_gamma"] > 0)]).copy()
    scvi.external.VELOVI.setup_anndata(adata, spliced_layer="Ms", unspliced_layer="Mu")
    model = scvi.external.VELOVI(adata)
    model.train(enable_progress_bar=False, accelerator="cpu")
    time = model.get_latent_time(n_samples=25)
    velocity = model.get_velocity(n_samples=25, velo_statistic="mean")
    adata.layers["velocity"] = (velocity / (20 / time.max(0))).to_numpy()
    return adata


METHODS = {"scvelo_stochastic": scvelo_stochastic, "scvelo_dynamical": scvelo_dynamical, "velovi": velovi}

if __name__ == "__main__":
    method, counts, result, *runs = sys.argv[1:]
    for _ in range(int(runs[0]) if runs else 1):
        data, started = sc.read_h5ad(counts), time.process_time()
        fitted = METHODS[method](preprocess(data))
        seconds = time.process_time() - started
    np.savez(result, seconds=seconds, **{name: np.asarray(fitted.layers[name]) for name in ("velocity", "Ms")})
