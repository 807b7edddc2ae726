"""RHFL's client: symmetric cross-entropy, on a model of its own.

The policy's notes give the `epochs`. The client answers with its mean `loss`.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fpin_core.learning.recipes.recipe import Recipe

FORWARD_WEIGHT, LOG_OF_ZERO = 0.1, math.log(1e-4)


class Rhfl(Recipe):
    def train(self) -> None:
        learner, labels = self.learner, self.learner.tensor(self.samples.labels)

        def loss(inputs: Tensor, rows: Tensor) -> Tensor:
            return symmetric_loss(learner.model(inputs), labels[rows])

        learner.descend(self.samples, loss, self.round, self.seed, int(self.notes["epochs"]))
        logits = torch.from_numpy(learner.logits(self.samples))
        self.notes["loss"] = np.array(symmetric_loss(logits, labels.cpu()).item())


def symmetric_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy both ways round. The reverse is bounded, so a wrong label pulls only so far."""
    forward = cross_entropy(logits, labels, reduction="none")
    return (FORWARD_WEIGHT * forward - LOG_OF_ZERO * (1 - (-forward).exp())).mean()
