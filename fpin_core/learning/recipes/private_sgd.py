"""DP-SGD, which a private node runs in place of any recipe. docs/privacy.md has the argument."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from fpin_core.base.errors import FpinError
from fpin_core.data.store import Samples
from fpin_core.learning.accounting import Release
from fpin_core.learning.recipes.recipe import Recipe
from fpin_core.learning.weights import last_matrix
from mechanism.arrays import Floats, Indices

CLIP, CLIP_IF_UNEVEN = 0.25, 1.0  # of the usual length. A rare class's gradients are the long ones
REACH, MOST_GAIN, SLIGHT_NOISE = 80.0, 8.0, 0.0075  # the last as a share of a step's whole length
_PROBES, _MOST_NUMBERS = 16, 2**21  # the latter in the gradients that are held at once


class NotTrainablePrivately(FpinError):
    """Found on made-up samples, so it says nothing of the data."""


@dataclass(kw_only=True)
class PrivateSgd(Recipe):
    """`size` is the noised number of samples. All that is drawn follows from `secret`.

    The model stays in evaluation mode, so no sample enters a batch norm's statistics.
    """

    release: Release
    size: int
    secret: bytes

    def train(self) -> None:
        learner, (noise, rate, steps) = self.learner, self.release
        learner.passes += round(3 * steps * rate * len(self.samples))
        sizes = [each.numel() for each in self._parameters.values()]
        stride, velocity = self.stride, np.zeros(sum(sizes))
        for step in range(steps):
            chosen = np.flatnonzero(self._uniform(f"sample {step}", len(self.samples)) < rate)
            total = noise * ndtri(self._uniform(f"noise {step}", len(velocity)))
            parts = min(len(chosen), len(chosen) * len(total) // _MOST_NUMBERS + 1)
            for rows in np.array_split(chosen, parts) if parts else ():
                total += self._clipped_sum(rows)
            velocity = learner.settings.momentum * velocity + total / (rate * self.size)
            self._move(torch.from_numpy(-stride * velocity).split(sizes))

    @property
    def stride(self) -> float:
        """How far a step goes if every sample's gradient points the same way.

        A step moves the logits with the square of the gradients' length, so dividing by that lets
        one learning rate suit a head on an encoder and a network that starts from nothing. Steps
        are shorter where the noise is more than slight.
        """
        settings, length = self.learner.settings, self._usual_length
        noise = self.release.noise / (self.release.rate * self.size)
        reach = REACH / max(noise / SLIGHT_NOISE, 1) ** 0.5
        gain = min(reach / length**2, MOST_GAIN)
        return settings.learning_rate * settings.decay(self.round) * gain * length

    @cached_property
    def _usual_length(self) -> float:
        """Of the gradients for made-up samples, which cost no privacy."""
        schema, rng = self.learner.schema, np.random.default_rng(0)
        inputs = rng.normal(schema.mean, schema.scale, (_PROBES, *schema.shape))
        made_up = Samples.of(inputs.astype(np.float32), self.learner.objective.made_up(_PROBES))
        try:
            lengths = [_lengths(self._gradients(made_up, np.array([n]))) for n in range(_PROBES)]
        except (RuntimeError, IndexError) as error:
            reason = str(error).partition("\n")[0]
            raise NotTrainablePrivately(
                "This model cannot be trained privately. It must take real numbers, and work under "
                f"torch.func.vmap: {reason}"
            ) from None
        return float(torch.cat(lengths).square().mean().sqrt().nan_to_num().clamp(1e-6, 1e6))

    @cached_property
    def _parameters(self) -> dict[str, Tensor]:
        return {n: p.detach() for n, p in self.learner.model.named_parameters() if p.requires_grad}

    def _clipped_sum(self, rows: Indices) -> Floats | float:
        """Each sample adds at most length 1, and nothing if it gives an error or no finite number.

        An operator could otherwise send a model or a schema that fails on one sample alone.
        """
        schema = self.learner.schema
        clip = self._usual_length * (CLIP_IF_UNEVEN if schema.uneven or schema.amount else CLIP)
        try:
            gradients = self._gradients(self.samples, rows)
        except Exception:
            return sum(map(self._clipped_sum, np.array_split(rows, 2) if len(rows) > 1 else ()))
        lengths = _lengths(gradients)
        if not (finite := lengths.isfinite()).all():
            gradients, lengths = [part[finite] for part in gradients], lengths[finite]
        shares = 0.9999 / lengths.clamp(min=clip)  # a little is left for rounding
        return np.asarray(torch.cat([shares @ part for part in gradients]).cpu(), np.float64)

    def _gradients(self, samples: Samples, rows: Indices) -> list[Tensor]:
        """For each parameter, a row for each sample."""
        learner = self.learner
        learner.model.eval()

        def loss(parameters: dict[str, Tensor], sample: Tensor, label: Tensor) -> Tensor:
            logits = functional_call(learner.model, parameters, sample[None])
            return learner.objective.loss(logits, label[None])

        stored, labels = samples.read(rows), learner.tensor(samples.labels[rows])
        if stored.shape[1:] != learner.schema.shape:  # scaling would spread a sample over others
            raise ValueError("the samples do not have the schema's shape")
        inputs = learner.task.prepare(torch.from_numpy(stored).to(learner.device), learner.schema)
        each = vmap(grad(loss), (None, 0, 0))(self._parameters, inputs.contiguous(), labels)
        return [part.reshape(len(rows), -1) for part in each.values()]

    def _move(self, changes: tuple[Tensor, ...]) -> None:
        """In the last layer, what all classes share is noise alone, and is taken out.

        The server knows a private model from mere noise by that. A head for amounts has one row,
        so there it is done to the matrix before, which loses little by it.
        """
        layers = [each for each in self.learner.model.modules() if isinstance(each, nn.Linear)]
        last = [
            each for each in layers[-1:] if each.out_features == len(self.learner.schema.classes)
        ]
        head = {parameter.data_ptr() for each in last for parameter in each.parameters()}
        if self.learner.schema.amount:
            head = {self._parameters[name].data_ptr() for name in last_matrix(self._parameters)}
        for parameter, flat in zip(self._parameters.values(), changes, strict=True):
            change = flat.reshape(parameter.shape)
            change = change - change.mean(dim=0) if parameter.data_ptr() in head else change
            parameter.add_(change.to(parameter))

    def _uniform(self, purpose: str, count: int) -> Floats:
        """From a cryptographic stream: numpy's and torch's generators can be predicted."""
        stream = hashlib.shake_256(self.secret + purpose.encode()).digest(8 * count)
        return np.asarray(((np.frombuffer(stream, "<u8") >> 12) + 0.5) / 2**52)


def _lengths(gradients: list[Tensor]) -> Tensor:
    lengths: Tensor = torch.stack([part.norm(dim=1) for part in gradients]).norm(dim=0)
    return lengths
