"""The data, the model, and how the one is fed to the other."""

from functools import lru_cache

import torch
from torch import Tensor, nn

from fpin_core.base.plugins import load_class
from fpin_core.config.settings import Settings
from fpin_core.data.loader import Loader
from fpin_core.data.schema import Schema
from fpin_core.learning import models


class Task(Loader):
    """What is learned. Subclass it, override what differs, and set `task = "module:Name"`."""

    def build_model(self, schema: Schema) -> nn.Module:
        """A new model that returns `schema.outputs` numbers. Torch is already seeded."""
        return models.build(self.settings.model, schema)

    def prepare(self, inputs: Tensor, schema: Schema) -> Tensor:
        """Turn stored samples into the model's input. It must not be random: results are kept."""
        mean, scale = _scaling(schema, inputs.device)
        scaled = inputs.to(torch.float32, copy=True).sub_(mean).div_(scale)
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
