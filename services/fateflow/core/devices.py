"""Where training runs."""

import torch

from fateflow.errors import DeviceError


def choose_device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise DeviceError("--device cuda: torch finds no GPU here. Use --device cpu, or run on a node with one.")
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")
