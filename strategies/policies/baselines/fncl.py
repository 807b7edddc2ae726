"""Fed-NCL (Tam et al.): winners at random, each layer weighed by how little it moved."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fpin_core.learning.weights import Share, Weights, squared_distance
from strategies.policies.baselines.fedavg import FedAvg
from strategies.values import Update

DETECTION = 0.4  # of the run: 60 rounds of 150
EARLY_PENALTY, LATE_PENALTY = 10, 50


class Fncl(FedAvg):
    needs_classes = True

    class State(BaseModel):
        trained: dict[str, int] = {}
        flagged: dict[str, int] = {}

    state: State

    def recipe(self, round: int, account: str) -> str:
        noisy = 2 * self.state.flagged.get(account, 0) > self.state.trained.get(account, 0)
        return "pseudo-label" if noisy and self.progress(round) > DETECTION else "plain"

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        models = (update.weights() for update in updates)
        gaps = 1 + np.sqrt([[squared_distance(start, m, [name]) for name in start] for m in models])
        scores = gaps.sum(axis=1) * [update.loss_sum / update.samples**2 for update in updates]
        flags = np.abs(scores - scores.mean()) > scores.std(ddof=min(1, len(scores) - 1))
        detecting = self.progress(round) <= DETECTION
        gaps[flags] *= EARLY_PENALTY if detecting else LATE_PENALTY
        for update, flag in zip(updates, flags.tolist(), strict=True) if detecting else ():
            self.state.trained[update.account] = self.state.trained.get(update.account, 0) + 1
            self.state.flagged[update.account] = self.state.flagged.get(update.account, 0) + flag
        shares = 1 / gaps / (1 / gaps).sum(axis=0)
        return [dict(zip(start, row, strict=True)) for row in shares.tolist()]
