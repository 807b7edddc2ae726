"""Dealing samples out to clients. Each function returns positions in `labels`, per client."""

import numpy as np

from fpin_core.base.errors import FpinError
from mechanism.arrays import Floats, Indices


def iid(
    labels: Indices, clients: int, size: int, alpha: float, rng: np.random.Generator
) -> list[Indices]:
    return list(rng.permutation(len(labels))[: clients * size].reshape(clients, size))


def dirichlet(
    labels: Indices, clients: int, size: int, alpha: float, rng: np.random.Generator
) -> list[Indices]:
    """Equal sizes, and a mix of classes drawn per client; a class that runs out is replaced."""
    pools = _by_class(rng.permutation(len(labels)), labels)
    left = np.array([len(pool) for pool in pools])
    shards = []
    for mix in rng.dirichlet(np.full(len(pools), alpha), clients):
        counts = np.zeros_like(left)
        while missing := size - counts.sum():
            odds = (mix + 1e-12) * (left > counts)
            counts = np.minimum(counts + rng.multinomial(missing, odds / odds.sum()), left)
        left -= counts
        taken = zip(pools, left, counts, strict=True)
        shards.append(np.concatenate([pool[at : at + count] for pool, at, count in taken]))
    return [shards[index] for index in rng.permutation(clients)]  # the last got the leftovers


def dirichlet_uneven(
    labels: Indices, clients: int, size: int, alpha: float, rng: np.random.Generator
) -> list[Indices]:
    """Each class is split among the clients by its own draw, so sizes differ and can be zero."""
    pieces = [
        np.split(pool, rng.multinomial(len(pool), rng.dirichlet([alpha] * clients)).cumsum()[:-1])
        for pool in _by_class(rng.permutation(len(labels))[: clients * size], labels)
    ]
    return [np.concatenate(own) for own in zip(*pieces, strict=True)]


def with_mistakes(
    shards: list[Indices],
    rates: Floats,
    truth: Indices,
    wrong: np.ndarray,
    rng: np.random.Generator,
) -> list[Indices]:
    """Shards of the same true classes, in which a share of each is among the `wrong` samples."""
    ends = np.cumsum([len(shard) for shard in shards])
    marks = [
        rng.permutation(len(s)) < round(r * len(s)) for s, r in zip(shards, rates, strict=True)
    ]
    wanted, kinds = 2 * truth[np.concatenate(shards)] + np.concatenate(marks), 2 * truth + wrong
    dealt = np.empty_like(wanted)
    for kind in np.unique(wanted).tolist():
        pool, places = np.flatnonzero(kinds == kind), np.flatnonzero(wanted == kind)
        if len(pool) < len(places):
            raise FpinError(
                f"noise = 'given' needs {len(places)} samples of one class with "
                f"{('right', 'wrong')[kind % 2]} labels, and the data has {len(pool)}. "
                "Lower samples-per-client, or change noise-mean."
            )
        dealt[places] = rng.permutation(pool)[: len(places)]
    return np.split(dealt, ends[:-1])


def _by_class(positions: Indices, labels: Indices) -> list[Indices]:
    return [positions[labels[positions] == label] for label in np.unique(labels[positions])]


def spread_over_quarters(
    noise: np.ndarray, costs: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Which clients to pick, so that each four of them cover every quarter of noise and of cost."""
    shuffled = rng.permutation(len(noise))
    quarters = np.empty((2, len(noise)), int)
    for row, values in enumerate((noise, costs)):
        order = shuffled[np.argsort(values[shuffled], kind="stable")]
        quarters[row, order] = 4 * np.arange(len(noise)) // len(noise)
    picked, pairing = np.zeros(len(noise), bool), rng.permutation(4)
    for turn in range(count):
        wanted = turn % 4, pairing[(turn + turn // 4) % 4]
        misses = 2 * np.abs(quarters[0] - wanted[0]) + np.abs(quarters[1] - wanted[1])
        picked[shuffled[np.argmin((misses + 100 * picked)[shuffled])]] = True
    return picked


PARTITIONS = {"iid": iid, "dirichlet": dirichlet, "dirichlet-uneven": dirichlet_uneven}
