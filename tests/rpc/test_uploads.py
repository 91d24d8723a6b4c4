"""An input cannot lead a server to any other file."""

import anndata
import grpc
import h5py
import numpy as np
import pytest

from fateflow.errors import InputError
from fateflow.fit import fit
from fateflow.io.hdf5 import open_hdf5
from fateflow.io.signatures import load_signatures
from fateflow.posterior.file import load_fit


def external_link(group, other):
    group["outside"] = h5py.ExternalLink(str(other), "values")


def external_storage(group, other):
    return group.create_dataset("outside", (4,), "u1", external=[(str(other), 0, 4)])


def virtual_dataset(group, other):
    layout = h5py.VirtualLayout((4,), "u1")
    layout[:] = h5py.VirtualSource(other, "values", (4,))
    group.create_virtual_dataset("outside", layout)


def reference_to_an_object_with_no_name(group, other):
    hidden = group.create_group("hidden")
    hidden["itself"] = hidden  # Keeps it in the file once its name is gone.
    group.attrs["categories"] = external_storage(hidden, other).ref
    del group["hidden"]


@pytest.fixture
def other(tmp_path):
    with h5py.File(path := tmp_path / "other.h5", "w") as file:
        file["values"] = np.arange(4, dtype="u1")
    return path


@pytest.mark.parametrize(
    "point", [external_link, external_storage, virtual_dataset, reference_to_an_object_with_no_name]
)
@pytest.mark.parametrize("read", [load_fit, load_signatures])
def test_a_file_that_points_outside_itself_is_refused(tmp_path, other, point, read):
    with h5py.File(path := tmp_path / "input.h5", "w") as file:
        point(file.create_group("deep/down"), other)
    with pytest.raises(InputError, match=r"upload: 'deep/down.*points to data outside"):
        read(path, name="upload")


def test_links_and_references_within_a_file_are_read(tmp_path):
    with h5py.File(path := tmp_path / "input.h5", "w") as file:
        file["values"], file["soft"], file["loop"] = [1, 2], h5py.SoftLink("/values"), file["/"]
        file.attrs["categories"] = file["values"].ref
    with open_hdf5(path, "h5ad") as file:
        assert list(file["soft"]) == list(file[file.attrs["categories"]]) == [1, 2]


def test_a_server_reads_neither_a_link_nor_a_name_as_a_path(site, tmp_path, other):
    server = site.serve("fit")
    anndata.AnnData(np.ones((2, 2))).write_h5ad(path := tmp_path / "counts.h5ad")
    with h5py.File(path, "r+") as file:
        external_link(file["layers"], other)
    with pytest.raises(InputError, match="'layers/outside' points to data outside"):
        fit(path, tmp_path / "out", server=server.address)
    with pytest.raises(grpc.RpcError, match="cannot be read as h5ad"):
        list(server.fit(b"not HDF5", name=f"{'../' * 20}{other}"))
