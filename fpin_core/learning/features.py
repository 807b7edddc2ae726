"""A model's features: what goes into its last linear layer."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from torch import Tensor, nn

from fpin_core.base.errors import FpinError
from fpin_core.learning.weights import Weights


def last_layer(model: nn.Module) -> nn.Linear:
    if not (layers := [module for module in model.modules() if isinstance(module, nn.Linear)]):
        raise FpinError("This policy reads the inputs of the last nn.Linear; the model has none.")
    return layers[-1]


@contextmanager
def last_layer_inputs(model: nn.Module) -> Iterator[list[Tensor]]:
    """A list to which each forward pass in the block adds its batch's features."""
    seen: list[Tensor] = []
    with last_layer(model).register_forward_pre_hook(lambda _, args: seen.append(args[0].float())):
        yield seen


def remapped(model: nn.Module, weights: Weights, matrix: np.ndarray) -> Weights:
    """`weights` with the last linear layer's outputs times `matrix`, if that layer fits it."""
    layers = [name for name, each in model.named_modules() if isinstance(each, nn.Linear)]
    names = [f"{layer}.{part}".lstrip(".") for layer in layers[-1:] for part in ("weight", "bias")]
    fitting = [name for name in names if name in weights and len(weights[name]) == len(matrix)]
    return weights | {n: (matrix.T @ weights[n]).astype(weights[n].dtype) for n in fitting}
