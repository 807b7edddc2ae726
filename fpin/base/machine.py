"""What this machine has to compute with."""

import os
import sys
from typing import TYPE_CHECKING

from fpin.base.errors import FpinError

if TYPE_CHECKING:
    import torch


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def choose_device(name: str) -> "torch.device":
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) < torch.cuda.device_count():
        torch.backends.cudnn.deterministic = True
        return torch.device("cuda", device.index or 0)
    if device.type == "cpu" or (device.type == "mps" and torch.backends.mps.is_available()):
        return device
    raise FpinError(f"device = {name!r}, but this machine has no such device. Try 'auto'.")
