"""What this machine has to compute with."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fpin_core.base.errors import FpinError

if TYPE_CHECKING:
    import torch

NVIDIA_DRIVER = Path("/dev/nvidiactl")
NO_GPU = "torch cannot use this machine's GPU"

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def choose_device(name: str) -> "torch.device":
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (fault := _cuda_fault()):
        raise FpinError(f"device = {name!r}, but {NO_GPU}: {fault}")
    if device.type == "cuda" and (device.index or 0) < torch.cuda.device_count():
        _make_cuda_repeat()
        return torch.device("cuda", device.index or 0)
    if device.type == "cpu" or (device.type == "mps" and torch.backends.mps.is_available()):
        return device
    raise FpinError(f"device = {name!r}, but this machine has no such device. Try 'auto'.")


def device_in_use(name: str) -> str:
    """A sentence for the start of a run."""
    import torch

    device = choose_device(name)
    if device.type == "cuda":
        return f"Computing on {device}, {torch.cuda.get_device_name(device)}."
    if name == "auto" and (fault := _cuda_fault()):
        return f"Computing on the CPU, as {NO_GPU}: {fault}"
    return f"Computing on {'the CPU' if device.type == 'cpu' else device}."


def is_quick_in_bfloat16(device: "torch.device") -> bool:
    """Elsewhere it is emulated, and slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _cuda_fault() -> str:
    """Why a GPU that is here cannot be used, such as a driver that is too old; else nothing."""
    import torch

    if torch.cuda.is_available() or not NVIDIA_DRIVER.exists():
        return ""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
        return " ".join(str(error).split())[:200]
    return ""


@cache
def _make_cuda_repeat() -> None:
    """TF32 is off, since it keeps only 10 bits of each float32."""
    import torch

    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)  # a user's model may have no such way
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def on_all_cores(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For work in NumPy or polars, which lets other threads run."""
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(work, items))
