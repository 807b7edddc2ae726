"""The search of Algorithm 2 for client j, whose bid sets a winner's flexible price."""

from bisect import bisect_left
from itertools import groupby

import numpy as np

from mechanism.arrays import Floats, Indices
from mechanism.selection import NOT_ELIGIBLE, Ranking, highest

NO_RIVAL = -1


def find_rivals(ranking: Ranking) -> Indices:
    """For each winner, the first bidder in rank with a lower ratio and a higher score.

    `NO_RIVAL` where there is none. The losers are never sorted: only the few that could be
    some winner's rival are picked out.
    """
    winners, ratios = ranking.winners, ranking.ratios
    if not len(winners) or not ranking.bids_count:
        return np.full(len(winners), NO_RIVAL)
    cut, wanted = ratios[winners[-1]], ranking.scores[winners]
    tied = np.setdiff1d(np.flatnonzero(ratios == cut), winners, assume_unique=True)
    lower = np.flatnonzero((ratios < cut) & (ratios > NOT_ELIGIBLE))
    losers = np.unique([_first_above(ranking, pool, wanted) for pool in (tied, lower)])
    losers = losers[losers != NO_RIVAL]
    line = np.concatenate([winners, losers[highest(ratios[losers], len(losers))]])
    found = _next_higher(ranking.scores[line].tolist(), ratios[line].tolist())[: len(winners)]
    return np.where(found == NO_RIVAL, NO_RIVAL, line[found])


def _first_above(ranking: Ranking, pool: Indices, wanted: Floats) -> Indices:
    """For each wanted score, the best-ranked bidder of `pool` with a higher one."""
    found = np.full(len(wanted), NO_RIVAL)
    step = 1024
    while len(pool) and (found == NO_RIVAL).any():
        head = pool[highest(ranking.ratios[pool], step)]
        records = np.maximum.accumulate(ranking.scores[head])
        at = np.searchsorted(records, wanted, side="right")
        new = (found == NO_RIVAL) & (at < len(head))
        found[new] = head[at[new]]
        pool = pool[ranking.scores[pool] > wanted[found == NO_RIVAL].min(initial=np.inf)]
        step *= 8
    return found


def _next_higher(scores: list[float], ratios: list[float]) -> Indices:
    """In a ranked line, each place's nearest follower with a higher score and another ratio."""
    found = np.full(len(scores), NO_RIVAL)
    followers: list[int] = []  # those that nobody before them outscores, furthest first
    for _, group in groupby(reversed(range(len(scores))), key=ratios.__getitem__):
        tied = list(group)
        for place in tied:
            if higher := bisect_left(followers, -scores[place], key=lambda i: -scores[i]):
                found[place] = followers[higher - 1]
        for place in tied:
            while followers and scores[followers[-1]] <= scores[place]:
                followers.pop()
            followers.append(place)
    return found
