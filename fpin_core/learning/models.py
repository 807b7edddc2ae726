"""The built-in models."""

import math
import re

from torch import nn

from fpin_core.base.errors import FpinError, unknown
from fpin_core.data.schema import ENCODED, Schema
from fpin_core.learning.table_model import TableModel


def build(name: str, schema: Schema) -> nn.Module:
    """`cnn`, `table`, `mlp`, `linear` or one of torchvision's; by default, what suits the data."""
    is_image = len(schema.shape) == 3
    is_encoded = any(column.kind in ENCODED for column in schema.columns)
    usual = "cnn" if is_image else "linear" if is_encoded else "table" if schema.plan else "mlp"
    if (name := name.lower() or usual) == "table":
        if not schema.plan:
            raise FpinError(
                "model = 'table' needs a table with headings, no encoder, and a site that is "
                "not private."
            )
        return TableModel(schema, schema.plan)
    if name == "linear":
        return linear(math.prod(schema.shape), schema.outputs)
    if name == "mlp":
        return mlp(math.prod(schema.shape), schema.outputs)
    if not is_image:
        raise FpinError(f"model = {name!r} needs images, but samples have shape {schema.shape}.")
    return cnn(schema) if name == "cnn" else _from_torchvision(name, schema.outputs)


def cnn(schema: Schema) -> nn.Module:
    """The paper's three blocks of convolution, batch norm and ReLU; it gives no widths.

    A block halves an image wider than 4 pixels by its stride, which on a CPU trains about
    2.7 times as fast as pooling does.
    """
    *sides, channels = schema.shape
    layers: list[nn.Module] = []
    for width in (16, 32, 64):
        stride = 2 if min(sides) > 4 else 1
        convolution = nn.Conv2d(channels, width, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        channels, sides = width, [math.ceil(side / stride) for side in sides]
    # Down to about 4 × 4. Adaptive pooling would do, but its CUDA gradient does not repeat.
    window = math.ceil(min(sides) / 4)
    features = channels * math.prod(math.ceil(side / window) for side in sides)
    head = [nn.AvgPool2d(window, ceil_mode=True) if window > 1 else nn.Identity(), nn.Flatten()]
    return nn.Sequential(*layers, *head, nn.Linear(features, schema.outputs))


def mlp(inputs: int, outputs: int) -> nn.Module:
    hidden = [nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(64, outputs))


def linear(inputs: int, outputs: int) -> nn.Module:
    """It starts at zero: no random weight has to be unlearnt."""
    head = nn.Linear(inputs, outputs)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(nn.Flatten(), head)


def _from_torchvision(name: str, outputs: int) -> nn.Module:
    from torchvision import models

    known = [each for each in models.list_models(models) if not re.match("googlenet|incep", each)]
    if name not in known:  # those two return auxiliary outputs while training
        raise unknown("model", name, ["cnn", "table", "mlp", "linear", *known])
    model: nn.Module = models.get_model(name, num_classes=outputs)
    return model
