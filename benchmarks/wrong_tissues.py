"""How much of two real slides the signatures of the right tissue explain, and those of wrong ones.

usage: python -m benchmarks.wrong_tissues
"""

from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from benchmarks.measure import markdown_table, real_data
from benchmarks.spatial import dentate_gyrus_fit, read_slide
from fateflow.io.signatures import SIGNATURES_FILE, Signatures, load_signatures
from fateflow.settings.spatial import SpatialSettings
from fateflow.tissue.adequacy import explained_share
from fateflow.tissue.alignment import Alignment
from fateflow.tissue.slide import Slide

SLIDES = {"Adult hippocampus": "visium_hippocampus", "Embryo": "visium_cytassist_embryo"}


def cluster_means(name: str) -> Signatures:
    cells = anndata.read_h5ad(real_data(f"velocity/{name}.h5ad"))
    counts, labels = cells.layers["spliced"].toarray(), cells.obs["clusters"].to_numpy()
    if len(set(labels)) == 1:
        labels = KMeans(5, random_state=0).fit_predict(np.log1p(5000 * counts / counts.sum(1, keepdims=True)))
    means = pd.DataFrame(counts, columns=cells.var_names).groupby(labels).mean().loc[:, counts.any(0)]
    genes = pd.DataFrame({"gene_id": means.columns, "gene_symbol": means.columns})
    modules = pd.DataFrame({"time": 0.0, "follows": -1, "spare": False, "cluster": means.index}, means.index)
    return Signatures((means + 0.005 * means.mean()).to_numpy(), modules, genes, pd.DataFrame(), "")


def explained(signatures: Signatures, slide: Slide) -> float:
    """With no training: every module is taken to make the same part of the slide's RNA."""
    alignment = Alignment.checked(signatures, [slide], SpatialSettings(), lambda _: None)
    counts, even = alignment.counts[alignment.depth > 0], 1 / alignment.signatures.sum(1)
    return explained_share(counts, alignment.signatures, even, np.random.default_rng(0))


if __name__ == "__main__":
    own = load_signatures(dentate_gyrus_fit() / SIGNATURES_FILE, "the fit")
    shuffled = np.random.default_rng(0).permuted(own.molecules, axis=0)
    sources = {
        "Dentate gyrus, 100 cells": own,
        "The same, shuffled between modules": replace(own, molecules=shuffled),
        "Pancreas": cluster_means("pancreas"),
        "Kidney": cluster_means("kidney_184"),
    }
    slides = [read_slide(real_data(f"spatial/{name}")) for name in SLIDES.values()]
    rows = [[name, *(f"{explained(each, slide):.0%}" for slide in slides)] for name, each in sources.items()]
    print(markdown_table(["Signatures", *SLIDES], rows))
