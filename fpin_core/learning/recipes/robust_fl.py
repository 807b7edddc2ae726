"""Robust-FL's client: small-loss samples, checked against class centroids that all share.

The policy's notes give the `centroids`, which the client moves and returns, the share of each
batch to `forget`, and the `warmth`, which reaches 1 when the warm-up ends.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, cross_entropy, normalize, one_hot

from fpin_core.learning.features import last_layer_inputs
from fpin_core.learning.recipes.recipe import Recipe

CENTROID_WEIGHT, ENTROPY_WEIGHT = 1.0, 0.8


class RobustFl(Recipe):
    def train(self) -> None:
        learner, forget, warmth = self.learner, self.notes["forget"], float(self.notes["warmth"])
        stored, centroids = (
            learner.tensor(self.samples.labels),
            learner.tensor(self.notes["centroids"]),
        )
        with last_layer_inputs(learner.model) as seen:
            predicted = learner.tensor(learner.logits(self.samples).argmax(axis=1))
            own = class_means(torch.cat(seen), stored, len(centroids))
            centroids = torch.where(centroids.any(dim=1, keepdim=True), centroids, own)
            fallback = predicted if warmth >= 1 else stored

            def loss(inputs: Tensor, rows: Tensor) -> Tensor:
                nonlocal centroids
                seen.clear()
                logits = learner.model(inputs).float()
                order = cross_entropy(logits, stored[rows], reduction="none").argsort(stable=True)
                small = order[: max(int((1 - forget) * len(rows)), 1)]
                logits, features, rows = logits[small], seen[-1][small], rows[small]
                labels = stored[rows]
                agrees = (features @ normalize(centroids).T).argmax(dim=1) == labels
                strays = ((features - centroids[labels]).square().mean(dim=1) * agrees).mean()
                centroids = moved(centroids, class_means(features.detach(), labels, len(centroids)))
                return (
                    cross_entropy(logits, torch.where(agrees, labels, fallback[rows]))
                    + CENTROID_WEIGHT * warmth * strays
                    + ENTROPY_WEIGHT * cross_entropy(logits, logits.softmax(dim=1))
                )

            learner.descend(self.samples, loss, self.round, self.seed)
        self.notes["centroids"] = centroids.cpu().numpy().astype(np.float32)


def class_means(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Zero for a class with no sample."""
    members = one_hot(labels, classes).T.float()
    return (members / members.sum(dim=1, keepdim=True).clamp(min=1) @ features).float()


def moved(centroids: Tensor, means: Tensor) -> Tensor:
    """Each centroid goes towards its batch's mean only as far as the two already agree."""
    return centroids.lerp(means, cosine_similarity(centroids, means).square()[:, None])
