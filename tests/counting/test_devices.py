"""The choice of a device, with a stand-in for a card that torch lists but has no kernels for."""

import pytest
import torch

from fateflow.core.devices import choose_device
from fateflow.errors import DeviceError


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
