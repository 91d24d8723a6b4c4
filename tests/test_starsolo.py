import numpy as np
import pytest

from count_files import planted_counts, write_starsolo
from fateflow.errors import InputError
from fateflow.io.starsolo import read_matrix, read_velocyto


@pytest.mark.parametrize("zipped", [False, True])
def test_layers_are_read_without_stored_zeros_or_empty_barcodes(tmp_path, zipped):
    counts = planted_counts(cells=40, genes=6, depth=0.02)
    counted = counts[sum(counts.layers.values()).getnnz(axis=1) > 0]
    assert counted.n_obs < counts.n_obs
    read = read_velocyto(write_starsolo(counts, tmp_path, zipped=zipped) / "Solo.out/Velocyto/raw")
    assert list(read.obs_names) == list(counted.obs_names)
    assert read.var.equals(counts.var)
    for name, layer in counted.layers.items():
        np.testing.assert_array_equal(read.layers[name].toarray(), layer.toarray())
        assert read.layers[name].dtype == np.int32
        assert read.layers[name].data.all()


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", ["unspliced.mtx", "barcodes.tsv", "features.tsv"])
@pytest.mark.parametrize("share_left", [0, 0.5])
def test_a_truncated_file_is_refused(tmp_path, name, zipped, share_left):
    folder = write_starsolo(planted_counts(cells=20), tmp_path, zipped=zipped) / "Solo.out/Velocyto/raw"
    path = next(folder.glob(f"{name}*"))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share_left)])
    with pytest.raises(InputError, match="truncated"):
        read_velocyto(folder)


def test_real_matrix(data):
    droplets = read_matrix(data / "droplets/raw")
    assert (droplets.shape, droplets.X.nnz, droplets.X.sum()) == ((16_038, 27_998), 375_965, 1_004_316)
