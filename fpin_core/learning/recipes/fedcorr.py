"""FedCorr's client: mixup, a pull towards the global model, and labels that it rewrites.

The policy's notes give the `noise` level that it last found here (0 for a clean client), and the
`stage`. In stage 1 the client answers with its `dimension` and its own reading of `noise`.
"""

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn.functional import cross_entropy

from fpin_core.learning.mixture import in_upper_group
from fpin_core.learning.recipes.recipe import Recipe
from mechanism.arrays import Floats, Indices
from mechanism.labels import losses, softmax, sure_labels

PULL, NEIGHBOURS, RELABELLED_SHARE, CONFIDENCE = 5, 20, 0.5, 0.5


class FedCorr(Recipe):
    def train(self) -> None:
        stage, noise = int(self.notes["stage"]), float(self.notes["noise"])
        labels = self.memory.get("labels", self.samples.labels)
        if noise and "losses" in self.memory and self.memory["stage"] < 3:
            labels = self.memory["labels"] = self._relabelled(labels, stage, noise)
        self._fit(labels, PULL * noise if stage == 1 else 0)
        if stage == 1:
            self._measure(labels)
        self.memory["stage"] = np.array(stage)

    def _relabelled(self, labels: Indices, stage: int, noise: float) -> Indices:
        """After each measurement, half of the suspects; on reaching stage 3, every sample."""
        if stage == 2 == self.memory["stage"]:
            return labels
        sure = sure_labels(self.learner.logits(self.samples), labels, CONFIDENCE)
        count = len(labels) if stage == 3 else int(len(labels) * noise * RELABELLED_SHARE)
        kept = np.argsort(-self.memory["losses"], kind="stable")[count:]
        sure[kept] = labels[kept]
        return sure

    def _fit(self, labels: Indices, pull: float) -> None:
        model, goals = self.learner.model, self.learner.tensor(labels)
        anchors = [(p, p.detach().clone()) for p in model.parameters()] if pull else []

        def loss(inputs: Tensor, rows: Tensor) -> Tensor:
            mix, partners = torch.rand(()), torch.randperm(len(rows))
            logits = model(mix * inputs + (1 - mix) * inputs[partners])
            total = mix * cross_entropy(logits, goals[rows])
            total = total + (1 - mix) * cross_entropy(logits, goals[rows[partners]])
            if anchors:
                total = total + pull * torch.cat([(p - at).flatten() for p, at in anchors]).norm()
            return total

        self.learner.descend(self.samples, loss, self.round, self.seed)

    def _measure(self, labels: Indices) -> None:
        chances = np.nan_to_num(softmax(self.learner.logits(self.samples)))
        self.memory["losses"] = losses(chances, labels)  # of probabilities, as the authors have it
        self.notes["noise"] = np.array(in_upper_group(self.memory["losses"]).mean())
        self.notes["dimension"] = np.array(local_dimension(chances))


def local_dimension(points: Floats) -> float:
    """The mean local intrinsic dimension, from how the distances to near neighbours grow.

    Wrong labels scatter a model's outputs, which raises it.
    """
    if (count := min(NEIGHBOURS, len(points) - 1)) < 2:
        return 0.0
    distances = NearestNeighbors(n_neighbors=count).fit(points).kneighbors()[0] + 1e-12
    growth = np.log((distances[:, -1:] + 1e-6) / distances).mean(axis=1)
    return float((1 / growth).mean())
