"""The exported model's inputs: what each is, and how they become what the model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from fpin_core.data.layout import Inputs
from fpin_core.data.schema import ENCODED, Column
from fpin_core.learning.learner import Learner

_UNITS = {
    "number": "The number, with 12% as 0.12. A blank is NaN.",
    "true/false": "1 for true or yes, and 0 for false or no. A blank is NaN.",
    "time": "The time of day, as a share of one. A blank is NaN.",
    "date": "Days since 1970-01-01, with the time of day as a fraction. A blank is NaN.",
}
_PICTURE = "Height × width × channels. A picture file is from 0 to 255, resized by Pillow."
_PREPARED = (
    "Height × width × RGB, from 0 to 255, resized and cropped as the encoder's processor does."
)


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
    """From the `inputs`, in order, to each class's probability, or to the amount."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.model, self.task, self.schema = learner.model, learner.task, learner.schema
        self.objective = learner.objective
        self.columns, self.inputs = self.schema.used, list[Input]()
        self.layout = Inputs(self.columns, torch)
        if kind := next((each.kind for each in self.columns if each.kind in ENCODED), None):
            from fpin_core.data.encoding.encoder import Encoder

            exact = learner.settings.changed({"encoder-precision": "float32"})
            self.encoder = Encoder(exact, kind, learner.device)
            self.encoder_model = self.encoder.model  # so that its parameters are exported
        for column in self.columns:
            self.inputs += self._inputs_of(column)
        if not self.columns:
            self.inputs = [self._whole_sample()]

    def forward(self, inputs: list[Tensor]) -> Tensor:
        stored = self._laid_out(inputs) if self.columns else inputs[0]
        outputs = self.model(self.task.prepare(stored, self.schema)).float()
        published: Tensor = self.objective.published(outputs, torch)
        return published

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
            meaning = _PREPARED if self.encoder.processor else _PICTURE
            return [Input(name, torch.zeros(2, *[settings.image_size] * 2, 3), meaning)]
        if column.kind != "text":
            return [Input(name, torch.zeros(2), _UNITS[column.kind])]
        more = {
            "tokenizer": settings.encoder,
            "revision": settings.encoder_revision,
            "prompt": self.encoder.prompt,
        }
        meaning = f"The prompt and the text as tokens, padded, and cut to {self.encoder.longest}."
        return [
            Input(f"{name} {part}", torch.ones(2, 7, dtype=torch.long), meaning, (), more, True)
            for part in ("input_ids", "attention_mask")
        ]

    def _laid_out(self, inputs: list[Tensor]) -> Tensor:
        given, values, vectors = iter(inputs), [], []
        for column in self.columns:
            values.append(own := next(given))
            if column.kind in ENCODED:
                is_text = column.kind == "text"
                vectors.append(
                    self.encoder.of_tokens(own, next(given))
                    if is_text
                    else self.encoder.of_pixels(own)
                )
                values[-1] = vectors[-1][:, 0]  # which no step reads
        laid_out: Tensor = self.layout(torch.stack([each.float() for each in values], 1), vectors)
        return laid_out
