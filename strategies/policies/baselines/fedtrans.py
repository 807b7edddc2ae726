"""FedTrans (Zhu et al.): the server infers who is clean, and averages only those.

It needs clean auxiliary samples, and asks nothing more of clients than FedAvg does.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fpin_core.base.seeds import derive, generator
from fpin_core.learning.weights import Share, Weights
from mechanism.arrays import Floats
from strategies.policies.baselines.fedavg import FedAvg
from strategies.policies.baselines.fedtrans_discriminator import Discriminator
from strategies.policies.baselines.fedtrans_inference import infer_clean
from strategies.server_training import as_long_as_a_clients
from strategies.values import Update


class FedTrans(FedAvg):
    validation_samples = 200
    needs_classes = True

    class State(BaseModel):
        reputations: list[dict[str, bool]] = []  # a row per round
        steps: dict[int, int] = {}  # the discriminator's training steps, by round

    state: State

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        learner, auxiliary = self.setup.learner, self.setup.validation
        assert auxiliary is not None
        top = [name for name in learner.trainable if start[name].ndim > 1][-1]
        changes, correct = self._synthetic(round, start, top, updates), []
        for update in updates:
            learner.load(weights := update.weights())
            changes.append((weights[top] - start[top]).ravel())
            correct.append(learner.score(auxiliary)[0])
        accounts, mean = [update.account for update in updates], sum(correct) / len(correct)
        rows = [
            *self.state.reputations,
            {a: c >= mean for a, c in zip(accounts, correct, strict=True)},
        ]
        votes = np.array([[2 * row[a] - 1 if a in row else 0 for a in accounts] for row in rows])
        rng = generator(self.setup.seed, "discriminator")
        discriminator = Discriminator(_standardised(np.array(changes)), self.arrays, rng)
        clean = (infer_clean(votes[votes.any(axis=1)], discriminator) >= 0.5).tolist()
        self.arrays, self.state.steps[round] = discriminator.arrays(), discriminator.steps
        self.state.reputations.append(dict(zip(accounts, clean, strict=True)))
        return [update.samples * keep for update, keep in zip(updates, clean, strict=True)]

    def _synthetic(
        self, round: int, start: Weights, top: str, updates: Sequence[Update]
    ) -> list[np.ndarray]:
        """The top layer's change under a clean client, then under one with every label wrong.

        Each has half of the auxiliary set, repeated so that it takes as many steps as real ones.
        """
        learner, auxiliary = self.setup.learner, self.setup.validation
        assert auxiliary is not None
        rng, classes = generator(self.setup.seed, "synthetic", round), len(learner.schema.classes)
        order, half, changes = rng.permutation(len(auxiliary)), (len(auxiliary) + 1) // 2, []
        for wrong, rows in enumerate([order[:half], order[-half:]]):
            labels = (auxiliary.labels[rows] + wrong * rng.integers(1, classes, half)) % classes
            samples = as_long_as_a_clients(auxiliary.take(rows).relabelled(labels), updates)
            learner.load(start)
            learner.fit(samples, samples.labels, round, derive(self.setup.seed, "synthetic", round))
            changes.append((learner.weights()[top] - start[top]).ravel())
        return changes


def _standardised(changes: np.ndarray) -> Floats:
    centred = np.nan_to_num(changes - changes.mean(axis=0, dtype=np.float64))
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-12))
