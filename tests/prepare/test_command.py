import json
import subprocess
import sys

import anndata
import pytest

from count_files import planted_counts, write_h5ad, write_starsolo
from fateflow.errors import InputError
from fateflow.io.provenance import file_digest
from fateflow.prepare import prepare
from fateflow.settings.base import MIN_SHARED_COUNTS
from fateflow.settings.prepare import PrepareSettings


def test_the_command_matches_the_function_and_text_stays_text(fateflow, tmp_path):
    counts = planted_counts(cells=120)
    scarce = counts.layers["spliced"].tolil()
    scarce[0] = 0
    counts.layers["spliced"] = scarce.tocsr()
    folder, name = write_starsolo(counts, tmp_path / "my run"), "=1+$(touch x)"
    out = tmp_path / "my results"
    fateflow("prepare", folder, "--out", out, "--sample-name", name, "--min-counts", 200, "--threads", 1)

    written = anndata.read_h5ad(out / "counts.h5ad")
    returned = prepare(str(folder), tmp_path / "again", sample_name=name, min_counts=200, threads=1)
    assert (written.obsm["X_umap"] == returned.obsm["X_umap"]).all()
    assert set(written.obs["sample"]) == {name}
    assert (out / "dropped_cells.csv").read_text().splitlines()[1].startswith(f"'{name},{counts.obs_names[0]},few_")
    matrix = folder / "Solo.out/Velocyto/raw/spliced.mtx"
    assert json.loads((out / "summary.json").read_text())["inputs"][matrix.name] == file_digest(matrix)


def test_thin_input_exits_with_2_and_writes_nothing(fateflow, tmp_path):
    path = write_h5ad(planted_counts(genes=8), tmp_path / "thin.h5ad")
    done = fateflow("prepare", path, "--out", tmp_path / "out", expect=2)
    assert "too few genes to fit (8 of 8" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_an_input_is_never_replaced(tmp_path):
    path = write_h5ad(planted_counts(), tmp_path / "counts.h5ad")
    with pytest.raises(InputError, match="would replace the input"):
        prepare(path, tmp_path)


def test_the_default_gene_filter_is_the_fits():
    assert PrepareSettings().min_shared_counts == MIN_SHARED_COUNTS


def test_nothing_heavy_is_imported_before_it_is_needed():
    script = (
        "import sys, fateflow.prepare.command; assert 'numpy' not in sys.modules;"
        "import fateflow.prepare.run; assert not {'sklearn', 'igraph', 'torch', 'scanpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
