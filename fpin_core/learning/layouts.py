"""Keeping pictures' channels last in memory, where a CPU is quickest."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


def channels_last(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.to(memory_format=torch.channels_last)


def rows_of(inputs: Tensor, rows: Tensor) -> Tensor:
    """`inputs[rows]`, with each picture copied as one block."""
    if not _has_channels_last(inputs):
        return inputs[rows]
    return inputs.permute(0, 2, 3, 1).index_select(0, rows).permute(0, 3, 1, 2)


@contextmanager
def gradients_in_layout(model: nn.Module) -> Iterator[None]:
    """`Flatten` gives back a gradient with the channels first, which slows the layer before it."""

    def restore(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs and inputs[0].requires_grad and _has_channels_last(inputs[0]):
            inputs[0].register_hook(_with_channels_last)

    with ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, nn.Flatten):
                hooks.enter_context(module.register_forward_pre_hook(restore))
        yield


def _has_channels_last(values: Tensor) -> bool:
    return not values.is_contiguous() and values.is_contiguous(memory_format=torch.channels_last)


def _with_channels_last(values: Tensor) -> Tensor:
    return values.contiguous(memory_format=torch.channels_last)
