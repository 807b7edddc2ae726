"""What fpin-appraised knows of each member, and the worth that follows from it."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel

from fpin_core.learning.weights import Weights
from fpin_core.ledger.entries import Valuation
from mechanism import worth
from mechanism.arrays import Floats

OUTPUTS, MOST_OUTPUTS = "outputs/", 4096  # in `arrays`: what a first model makes of the samples
FULL_PACE = 0.7  # the quality from which a member is called in every round
FALLEN = 0.8  # of a carried appraisal. New samples and new luck move one by less
WHOLE_EFFORT = 0.75  # of the usual signs. A job on a quarter of the rows has about 0.45
BENEFIT = 0.1  # added to the sums of those signs, so that small ones prove nothing


class Member(BaseModel):
    """Its first model came from `first_rows`. With none, it has not had that job in this run.

    `familiar` sums how like its first model its later changes are, and how much of each the
    earlier ones explain. `usual` sums the medians of the same rounds.
    """

    rows: int = 0
    first_rows: int = 0
    correlation: float = 0.0
    strength: float = 0.0
    appraisal: float = 0.0
    quality: float = 0.0
    overlap: float = 1.0
    most_good_rows: float | None = None
    carried: Valuation | None = None
    has_shown_gain: bool = False
    owed_a_turn: bool = False  # its first model came too late to be used
    going_rate: float = 0.0  # what the others asked for a row, when it last bid
    turns: int = 0
    due: float = 0.0  # the turns that its pace has given it so far
    familiar: tuple[float, float] = (0, 0)
    usual: tuple[float, float] = (0, 0)

    @classmethod
    def returning(cls, last: Valuation) -> Self:
        known = {name: getattr(last, name) for name in ("rows", "appraisal", "quality", "overlap")}
        return cls(**known, carried=last)

    @classmethod
    def stored(cls, correlation: float, best: float) -> Self:
        """Its size then is not known, so it is given no allowance for being small."""
        share, strength = max(correlation / best, -1), correlation * abs(correlation)
        known = {"correlation": correlation, "strength": strength, "appraisal": share}
        return cls.model_validate({**known, "quality": max(share, 0) ** 2, "first_rows": 10**9})

    def worth_of(self, rows: int) -> float:
        return min(rows * self.quality, self.most_good_rows or np.inf) / self.overlap

    @property
    def worth(self) -> float:
        return self.worth_of(self.rows)

    @property
    def pace(self) -> float:
        """The share of rounds in which it is called. Fewer jobs at a higher price keep it in."""
        paced = self.first_rows and self.quality
        return float(min(self.quality / FULL_PACE, 1) ** 0.5) if paced else 1.0

    @property
    def effort(self) -> float:
        """Below 1 if both signs say that its later jobs are not done on all of its rows."""
        ratios = np.add(self.familiar, BENEFIT) / (np.maximum(self.usual, 0) + BENEFIT)
        return float(np.clip(ratios.max() / WHOLE_EFFORT, 0, 1) ** 2)

    def priced_worth(self, rows: int) -> float:
        """Before its first job, a newcomer is taken to be clean."""
        return self.worth_of(rows) * self.effort if self.first_rows or self.carried else rows

    @property
    def new_rows(self) -> int:
        return max(self.rows - (self.carried.rows if self.carried else 0), 0)

    def valuation(self, round: int, account: str) -> Valuation:
        return Valuation(
            round, account, self.rows, self.appraisal, self.quality, self.overlap, self.worth
        )


def keep_outputs(arrays: Weights, account: str, change: Floats) -> None:
    """Of a first model, less its level and its favourite classes."""
    change = change - change.mean(axis=0)
    every = (change - change.mean(axis=1, keepdims=True) * (change.shape[1] > 1)).ravel()
    places = np.random.default_rng(0).permutation(len(every))[:MOST_OUTPUTS]
    arrays[OUTPUTS + account] = every[places].astype(np.float32)


def revalue(members: Mapping[str, Member], arrays: Weights, classes: int, samples: int) -> None:
    """Each new first model may move the others' worth. The server has so many `samples`."""
    seen = [each for each in members.values() if each.first_rows]
    rows, strengths, correlations = np.array(
        [[m.first_rows, m.strength, m.correlation] for m in seen]
    ).T
    fresh = worth.appraisals(strengths, _clean_strengths(seen, strengths, rows, classes))
    caps = worth.most_good_rows(correlations, rows, samples)
    for member, appraisal, cap in zip(seen, fresh.tolist(), caps.tolist(), strict=True):
        if (last := member.carried) and appraisal > FALLEN * last.appraisal:
            appraisal = max(last.appraisal, appraisal * member.has_shown_gain)
        member.appraisal, member.most_good_rows = appraisal, cap if cap < np.inf else None
        member.quality = float(worth.qualities(np.array(appraisal), classes))
    known = {a: each for a, each in members.items() if OUTPUTS + a in arrays and each.quality}
    if known:
        outputs = np.array([arrays[OUTPUTS + account] for account in known], np.float64)
        found = worth.overlaps(
            outputs, np.array([each.rows * each.quality for each in known.values()])
        )
        for member, overlap in zip(known.values(), found.tolist(), strict=True):
            member.overlap = overlap


def _clean_strengths(seen: list[Member], strengths: Floats, rows: Floats, classes: int) -> Floats:
    """For each one's size, what the best member would reach.

    Those who have held a trained model could have copied its labels, so they count together, by
    their median and at the quality that they carry.
    """
    expected = worth.expected_strengths(strengths, rows, rows, classes or 1)
    carried = np.array([each.carried.appraisal if each.carried else np.nan for each in seen])
    clean = expected[:, np.isnan(carried)].max(axis=1, initial=0)
    if (telling := carried > 0.5).any():
        returning = np.quantile(expected[:, telling] / carried[telling], 0.5, 1, method="lower")
        clean = np.maximum(clean, returning)
    return np.asarray(np.where(clean > 0, clean, expected.max(axis=1)))
