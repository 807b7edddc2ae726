"""Who wins a round: the highest ratios of score to bid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mechanism.arrays import Floats, Indices, floats, positive

_DROPPED_BITS = 16
NOT_ELIGIBLE = -1.0


@dataclass(frozen=True)
class Ranking:
    """One round's market. `winners` (best first) and `runner_up` index the other arrays."""

    scores: Floats
    bids: Floats
    ceilings: Floats
    ratios: Floats
    winners: Indices
    runner_up: int | None
    bids_count: bool


def rank(
    scores: ArrayLike,
    bids: ArrayLike,
    winners: int,
    ceilings: ArrayLike,
    *,
    bids_count: bool = True,
) -> Ranking:
    """Pick up to `winners` bidders by score / bid, or by score alone unless `bids_count`.

    `ceilings` is one number or one per bidder. A bid above its ceiling takes no part, and no
    price passes it. A tie goes to the earlier bidder.
    """
    values, asked = positive(scores, "scores", or_zero=True), positive(bids, "bids")
    if values.ndim != 1 or values.shape != asked.shape:
        raise ValueError("scores and bids must be lists of the same length")
    if winners < 0:
        raise ValueError("winners must be zero or more")
    limits = np.broadcast_to(floats(ceilings), asked.shape)
    ratios = _coarse(values / asked if bids_count else values)
    ratios[~(asked <= limits)] = NOT_ELIGIBLE
    order = highest(ratios, winners + 1)
    order = order[ratios[order] > NOT_ELIGIBLE]
    runner_up = int(order[winners]) if len(order) > winners else None
    return Ranking(values, asked, limits, ratios, order[:winners], runner_up, bids_count)


def highest(values: Floats, count: int) -> Indices:
    """The positions of the `count` highest values, best first, without sorting the rest."""
    chosen = np.arange(len(values))
    if count < len(values):
        cut = np.partition(values, -count)[-count]
        above = np.flatnonzero(values > cut)
        chosen = np.concatenate([above, np.flatnonzero(values == cut)[: count - len(above)]])
    return chosen[np.argsort(-values[chosen], kind="stable")]


def _coarse(ratios: Floats) -> Floats:
    """Round to 11 digits, so that 0.3 / 0.1 ties with 3 / 1 as it does on paper."""
    bits = ratios.view(np.uint64) + np.uint64(1 << (_DROPPED_BITS - 1))
    bits &= ~np.uint64((1 << _DROPPED_BITS) - 1)
    return bits.view(np.float64)
