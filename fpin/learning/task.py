"""What is learned: the data, the model, and how the one is fed to the other."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fpin.data.data import Coded, Data, RowNumbers
from fpin.data.sources import read_source
from fpin.data.unlabelled import read_unlabelled
from fpin.learning import models
from fpin.plugins import load_class
from fpin.schema import Schema
from fpin.settings import Settings


class Task:
    """A classification task. Subclass it, override what differs, and set `task = "module:Name"`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def load(self, source: str) -> Data:
        """Read `source`: the `dataset` or `test-data` setting, or a node's `data`.

        The result is cached until the source's files or this class's file change.
        """
        data = read_source(source, self.settings)
        packed: dict[str, Any] = {
            name: list(values)
            for name, values in vars(data).items()
            if isinstance(values, Coded | RowNumbers)
        }
        return replace(data, **packed)

    def load_unlabelled(self, source: str, schema: Schema) -> Data:
        """Read a file for `fpin predict`; its labels are not used. By default, as `load` does."""
        if type(self).load is not Task.load:
            return self.load(source)
        return read_unlabelled(Path(source), schema, self.settings)

    def build_model(self, schema: Schema) -> nn.Module:
        """A new model that returns one logit per class. Torch is already seeded."""
        return models.build(self.settings.model, schema)

    def prepare(self, inputs: Tensor, schema: Schema) -> Tensor:
        """Turn stored samples into the model's input. It must not be random: results are kept."""
        mean, scale = _scaling(schema, inputs.device)
        scaled = (inputs.float() - mean).div_(scale)
        if scaled.ndim != 4:
            return scaled
        if scaled.shape[3] == 1 and self.settings.model.lower() not in ("", "cnn", "mlp", "linear"):
            scaled = scaled.repeat(1, 1, 1, 3)  # torchvision's models take colour
        return scaled.permute(0, 3, 1, 2)  # a view: in memory the channels stay last


@lru_cache(maxsize=1)
def _scaling(schema: Schema, device: torch.device) -> tuple[Tensor, Tensor]:
    """As large as a sample: broadcasting over three channels is several times slower."""
    with torch.inference_mode(False):
        mean, scale = (torch.tensor(v, device=device) for v in (schema.mean, schema.scale))
        return mean.expand(schema.shape).contiguous(), scale.expand(schema.shape).contiguous()


def load_task(settings: Settings) -> Task:
    kind = load_class(settings.task, Task, settings.app_dir) if settings.task else Task
    return kind(settings)
