"""The choice of a device, with a stand-in for a card that torch has no kernels for, or that is full."""

import pytest
import torch

import fateflow as ff
from fateflow.core.devices import choose_device
from fateflow.errors import DeviceError
from fateflow.model import fitting
from fateflow.simulate.counts import simulate_counts


def test_a_card_that_runs_no_kernel_is_passed_over_or_refused(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch, "ones", no_kernel)
    notes = []
    assert choose_device("cpu", notes.append).type == choose_device("auto", notes.append).type == "cpu"
    (note,) = notes
    assert "Tesla V100 (CUDA error: no kernel image" in note
    with pytest.raises(DeviceError, match="cannot run on the Tesla V100"):
        choose_device("cuda")


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("Tried to allocate 2 GiB"), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")]
)
def test_a_fit_that_fills_the_card_goes_on_with_the_cpu_only_under_auto(monkeypatch, error):
    def train(training, *rest, real=fitting.train):
        if training.device.type == "cuda":
            raise error
        return real(training, *rest)

    cells, options = simulate_counts(200, 60, seed=0), {"threads": 1, "progress": False, "copy": True}
    expected = ff.tl.velocity(cells, device="cpu", **options).obs["time"]
    monkeypatch.setattr("fateflow.core.devices.choose_device", lambda *_: torch.device("cuda"))
    monkeypatch.setattr(fitting, "train", train)
    with pytest.warns(UserWarning, match="GPU's memory is full"):
        assert ff.tl.velocity(cells, **options).obs["time"].equals(expected)
    with pytest.raises(type(error)):
        ff.tl.velocity(cells, device="cuda", **options)
