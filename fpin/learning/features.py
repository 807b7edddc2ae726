"""A model's features: what goes into its last linear layer."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

from fpin.base.errors import FpinError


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
