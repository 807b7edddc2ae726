"""The exported model's inputs: what each is, and how they become what the model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from fpin_core.data.encoding.hub import locate
from fpin_core.data.schema import ENCODED, Column
from fpin_core.learning.learner import Learner

_UNITS = {
    "number": "The number as it is in the table. A blank is NaN.",
    "true/false": "1 for true or yes, and 0 for false or no. A blank is NaN.",
    "date": "Days since 1970-01-01, with the time of day as a fraction. A blank is NaN.",
}
_PICTURE = "Height × width × channels. A picture file is from 0 to 255, resized by Pillow."


@dataclass(frozen=True)
class Input:
    """`example` has two rows. A category enters the module as its index, and the file as text."""

    name: str
    example: Tensor
    meaning: str
    categories: Sequence[str] = ()
    more: dict[str, Any] = field(default_factory=dict)
    has_tokens: bool = False


class Raw(nn.Module):
    """From the `inputs`, in order, to each class's probability."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.model, self.task, self.schema = learner.model, learner.task, learner.schema
        self.columns, self.inputs = self.schema.used, list[Input]()
        if kind := next((each.kind for each in self.columns if each.kind in ENCODED), None):
            from fpin_core.data.encoding.encoder import Encoder

            settings = learner.settings
            folder = locate(settings.encoder, settings.encoder_revision)[0]
            self.encoder = Encoder(settings.encoder, folder, kind, learner.device)
            self.encoder_model = self.encoder.model  # so that its parameters are exported
        for column in self.columns:
            self.inputs += self._inputs_of(column)
        if not self.columns:
            self.inputs = [self._whole_sample()]

    def forward(self, inputs: list[Tensor]) -> Tensor:
        stored = self._laid_out(inputs) if self.columns else inputs[0]
        return self.model(self.task.prepare(stored, self.schema)).float().softmax(1)  # type: ignore[no-any-return]

    def _whole_sample(self) -> Input:
        shape, features = self.schema.shape, self.schema.features
        if len(shape) == 3 and shape[2] in (1, 3):
            usual = f" Arrays keep their own range: the mean was {self.schema.mean[0]:.3g}."
            return Input("picture", torch.zeros(2, *shape), _PICTURE + usual)
        example = torch.zeros(2, *shape)
        try:
            self.forward([example])
        except RuntimeError:  # a task's own model may look whole numbers up in a table
            example = example.long()
        more = {"features": features} if features else {}
        return Input("x", example, "One sample as the run read it, not scaled.", more=more)

    def _inputs_of(self, column: Column) -> list[Input]:
        name, settings = column.name, self.task.settings
        if column.kind == "category":
            meaning = "One of the categories. Any other text counts as blank."
            return [Input(name, torch.zeros(2, dtype=torch.long), meaning, column.categories)]
        if column.kind == "picture":
            return [Input(name, torch.zeros(2, *[settings.image_size] * 2, 3), _PICTURE)]
        if column.kind != "text":
            return [Input(name, torch.zeros(2), _UNITS[column.kind])]
        more = {"tokenizer": settings.encoder, "revision": settings.encoder_revision}
        meaning = f"From the tokenizer, padded, and cut to {self.encoder.longest} tokens."
        return [
            Input(f"{name} {part}", torch.ones(2, 7, dtype=torch.long), meaning, (), more, True)
            for part in ("input_ids", "attention_mask")
        ]

    def _laid_out(self, inputs: list[Tensor]) -> Tensor:
        """As `Layout` does. All numbers take one step, which keeps a wide table's graph small."""
        given, numbers, others = iter(inputs), {}, {}
        for place, column in enumerate(self.columns):
            values = next(given)
            if column.kind == "category":
                others[place] = (values[:, None] == torch.arange(column.width)).float()
            elif column.kind == "text":
                others[place] = self.encoder.of_tokens(values, next(given))
            elif column.kind == "picture":
                others[place] = self.encoder.of_pixels(values)
            else:
                numbers[place] = values
        parts = list(others.values())
        origins = [(place, n) for place in others for n in range(self.columns[place].width)]
        if numbers:
            values, own = torch.stack([*numbers.values()], 1), [self.columns[n] for n in numbers]
            blank = ~values.isfinite()
            unused = blank | torch.tensor([each.constant for each in own])
            parts += [
                torch.where(unused, torch.tensor([c.fill for c in own]), values),
                blank.float(),
            ]
            origins += [(place, n) for n in (0, 1) for place in numbers]
        order = sorted(range(len(origins)), key=origins.__getitem__)
        kept = [at for at in order if origins[at][1] < self.columns[origins[at][0]].width]
        return torch.cat(parts, 1).index_select(1, torch.tensor(kept))
