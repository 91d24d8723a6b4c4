"""Where training runs."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch

from fateflow.errors import DeviceError, FullGpuError, is_full_gpu
from fateflow.settings.spelling import option

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


def choose_device(wanted: str, warn: Callable[[str], None] = logger.warning) -> torch.device:
    """`wanted` is "cpu", "cuda" or "auto", which takes a GPU where one works."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not (fault := _gpu_fault()):
        return torch.device("cuda")
    if wanted == "cuda":
        raise DeviceError(f"{fault} Set {option('device')} to cpu, or run where there is a GPU that works.")
    warn(f"{fault} The CPU is used instead.")
    return torch.device("cpu")


def require_device(wanted: str) -> None:
    """Refuse, before any work, a GPU that was asked for and is not there."""
    if wanted == "cuda":
        choose_device(wanted)


def on_device(wanted: str, work: Callable[[torch.device], Result], warn: Callable[[str], None]) -> Result:
    """Under "auto", work that fills the GPU is done again on the CPU."""
    device = choose_device(wanted, warn)
    try:
        return work(device)
    except (RuntimeError, FullGpuError) as error:
        if wanted != "auto" or device.type == "cpu" or not is_full_gpu(error):
            raise
    torch.cuda.empty_cache()  # Only here has the error let go of the work's arrays.
    warn("The GPU's memory is full. The CPU is used instead.")
    return work(torch.device("cpu"))


def _gpu_fault() -> str | None:
    if not torch.cuda.is_available():
        build = f"needs a driver for CUDA {torch.version.cuda}" if torch.version.cuda else "was built without CUDA"
        return f"torch finds no GPU here (it {build})."
    try:  # torch reports a card for which it has no kernels, such as a V100, as available.
        torch.ones(2, device="cuda").sum().item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        return f"torch for CUDA {torch.version.cuda} cannot run on the {torch.cuda.get_device_name()} ({reason})."
    return None
