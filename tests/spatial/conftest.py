import json

import anndata
import numpy as np
import pandas as pd
import pytest

from fateflow.io.signatures import SIGNATURES_FILE, Signatures, save_signatures
from fateflow.simulate.counts import draw_kinetics
from fateflow.simulate.slide import write_slide

GENES = 80


@pytest.fixture(scope="session")
def planted():
    """The true signatures of six modules in a chain, and a spare one."""
    molecules = draw_kinetics(GENES, np.random.default_rng(0)).signature.numpy().astype(np.float32) + 1e-3
    names = [f"module_{module}" for module in range(7)]
    modules = pd.DataFrame(
        {"time": 4.0 * np.arange(7), "follows": range(-1, 6), "spare": np.arange(7) == 6, "cluster": "<b>$a/b"}, names
    )
    genes = pd.DataFrame(
        {"gene_id": [f"ENSMUSG{n:011}.3" for n in range(GENES)], "gene_symbol": [f"Gene{n}" for n in range(GENES)]}
    )
    shares = pd.DataFrame({"<b>$a/b": 1 / 7}, names)
    return Signatures(np.vstack([molecules, molecules[:1]]), modules, genes, shares, "supported")


@pytest.fixture(scope="session")
def experiment(planted, tmp_path_factory):
    """A folder with `fit`, `slide` and `slide_truth.csv`."""
    folder = tmp_path_factory.mktemp("experiment")
    truth = anndata.AnnData(
        var=planted.genes.set_index("gene_symbol"), varm={"true_signature": planted.molecules[:6].T}
    )
    write_slide(truth, folder, np.random.default_rng(1))
    (folder / "fit").mkdir()
    save_signatures(planted, folder / "fit" / SIGNATURES_FILE)
    return folder


@pytest.fixture(scope="session")
def summary_in():
    return lambda folder: json.loads((folder / "summary.json").read_text())
