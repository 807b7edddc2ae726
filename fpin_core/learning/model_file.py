"""Models on disk, as torch's state dicts."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from fpin_core.base.errors import FpinError
from fpin_core.learning.weights import Weights


def model_bytes(weights: Weights) -> bytes:
    """A state dict as `torch.save` writes it; equal weights give equal bytes."""
    buffer = io.BytesIO()
    torch.save({name: torch.from_numpy(array.copy()) for name, array in weights.items()}, buffer)
    return buffer.getvalue()


def read_model(path: Path) -> Weights:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise FpinError(f"Cannot read {path}: {error.strerror}.") from None
    except (RuntimeError, EOFError, LookupError, pickle.UnpicklingError):
        state = None
    if not (isinstance(state, Mapping) and all(isinstance(v, Tensor) for v in state.values())):
        raise FpinError(f"{path} is not a state dict: torch.save(model.state_dict(), path).")
    try:  # numpy has no bfloat16
        return {
            name: (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()
            for name, value in state.items()
        }
    except TypeError:
        raise FpinError(f"{path} holds quantised or sparse tensors. Save it in float32.") from None
