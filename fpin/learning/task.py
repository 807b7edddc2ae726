"""What is learned: the data, the model, and how the one is fed to the other."""

import torch
from torch import Tensor, nn

from fpin.data.sources import read_source
from fpin.data.store import Data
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
        return read_source(source, self.settings)

    def build_model(self, schema: Schema) -> nn.Module:
        """A new model that returns one logit per class. Torch is already seeded."""
        return models.build(self.settings.model, schema)

    def prepare(self, inputs: Tensor, schema: Schema) -> Tensor:
        """Turn stored samples into the model's input. It must not be random: results are kept."""
        mean, scale = (torch.tensor(v, device=inputs.device) for v in (schema.mean, schema.scale))
        scaled = (inputs.float() - mean) / scale
        if scaled.ndim != 4:
            return scaled
        if scaled.shape[3] == 1 and self.settings.model.lower() not in ("", "cnn", "mlp"):
            scaled = scaled.repeat(1, 1, 1, 3)  # torchvision's models take colour
        return scaled.permute(0, 3, 1, 2)  # a view: in memory the channels stay last


def load_task(settings: Settings) -> Task:
    kind = load_class(settings.task, Task, {}, settings.app_dir) if settings.task else Task
    return kind(settings)
