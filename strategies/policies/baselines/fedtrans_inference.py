"""FedTrans's variational inference of which clients are clean.

`votes` is rounds × clients: 1 where a client did well, -1 where badly, 0 where it took no part.
Each round has an informativeness r ~ Beta(2, 2), the chance that its votes are right.

Read plainly, the votes fit "the rounds lie, and the noisy are clean" as well as they fit the truth.
Two things rule that out. Every round has the two votes of the synthetic clients, which are known to
be right, as in the authors' code. Twenty weak votes can outweigh those, so r is also held over 1/2.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import entr, expit, log_softmax, logit

from mechanism.arrays import Floats

PRIOR, KNOWN_VOTES = 2.0, 2
EM_PASSES, E_STEPS, SETTLED = 20, 100, 1e-3
_R = 0.5 + (np.arange(64) + 0.5) / 128  # the values that r can take


class Prior(Protocol):
    def fit(self, clean: Floats | None) -> Floats:
        """Learn from the beliefs, or with None from known cases alone, and return each θ."""


@dataclass(frozen=True)
class Beliefs:
    """q(client j is clean), and the Beta parameters of each round's informativeness."""

    clean: Floats
    alpha: Floats
    beta: Floats

    @classmethod
    def given(cls, clean: Floats, votes: np.ndarray) -> "Beliefs":
        right, wrong = _tally(clean, votes)
        return cls(clean, PRIOR + right, PRIOR + wrong)

    def e_step(self, votes: np.ndarray, theta: Floats) -> "Beliefs":
        trust = np.exp(_log_chances(self.alpha, self.beta)) @ logit(_R)
        return self.given(expit(logit(theta) + trust @ votes), votes)

    def bound(self, votes: np.ndarray, theta: Floats) -> float:
        """The evidence lower bound, which no E step may lower."""
        q, (right, wrong) = self.clean, _tally(self.clean, votes)
        believed, prior = _log_chances(self.alpha, self.beta), _log_chances(PRIOR, PRIOR)
        fit = np.outer(right, np.log(_R)) + np.outer(wrong, np.log1p(-_R))
        rounds = np.exp(believed) * (fit + prior - believed)
        clients = q * np.log(theta) + (1 - q) * np.log1p(-theta) + entr(q) + entr(1 - q)
        return float(rounds.sum() + clients.sum())


def infer_clean(votes: np.ndarray, prior: Prior) -> Floats:
    """Each client's θ after variational EM."""
    theta = prior.fit(None)
    beliefs = Beliefs.given((1 + votes.sum(axis=0) / np.abs(votes).sum(axis=0)) / 2, votes)
    for _ in range(EM_PASSES):
        for _ in range(E_STEPS):
            before, beliefs = beliefs, beliefs.e_step(votes, theta)
            if np.abs(beliefs.clean - before.clean).max() < SETTLED:
                break
        earlier, theta = theta, prior.fit(beliefs.clean)
        if np.abs(theta - earlier).max() < SETTLED:
            break
    return theta


def _log_chances(alpha: Floats | float, beta: Floats | float) -> Floats:
    """Of each value of r, under the upper half of each Beta distribution."""
    density = np.outer(alpha - 1, np.log(_R)) + np.outer(beta - 1, np.log1p(-_R))
    return np.asarray(log_softmax(density, axis=1))


def _tally(clean: Floats, votes: np.ndarray) -> tuple[Floats, Floats]:
    """Per round, the expected numbers of right and of wrong votes."""
    right = (votes == 1) @ clean + (votes == -1) @ (1 - clean)
    return right + KNOWN_VOTES, np.abs(votes).sum(axis=1) - right
