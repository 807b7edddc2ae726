"""How many of a client's samples are spoiled, and how."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fpin_core.base.seeds import generator, uniforms
from fpin_core.config.groups import TruthSettings
from fpin_core.learning.objectives.classes import Classes
from fpin_core.learning.objectives.objective import Objective
from mechanism.arrays import Floats

_CONFUSABLE = np.array([8, 9, 4, 5, 3, 3, 3, 5, 0, 1])  # FedTrans's, for CIFAR-10


@dataclass(frozen=True)
class Damage:
    """The `pool` has the data's labels. `outside` gives that many images of other things."""

    rng: np.random.Generator
    objective: Objective
    pool: np.ndarray
    outside: Callable[[int], np.ndarray]


def any_other(labels: np.ndarray, damage: Damage) -> np.ndarray:
    return damage.objective.scrambled(labels, damage.pool, damage.rng)


def next_class(labels: np.ndarray, damage: Damage) -> np.ndarray:
    return damage.objective.shifted(labels)


def confusable(labels: np.ndarray, damage: Damage) -> np.ndarray:
    of_ten = isinstance(damage.objective, Classes) and len(damage.objective.names) == 10
    return _CONFUSABLE[labels] if of_ten else next_class(labels, damage)


def open_set(images: np.ndarray, damage: Damage) -> np.ndarray:
    """Pictures of something else, under the labels of the samples that they replace."""
    return damage.outside(len(images))


def gaussian(images: np.ndarray, damage: Damage) -> np.ndarray:
    static = damage.rng.normal(0.2, 1, (*images.shape[:3], 1))
    return np.asarray(np.clip(images + 255 * static, 0, 255), dtype=np.uint8)


def cropped(images: np.ndarray, damage: Damage) -> np.ndarray:
    """A 4 × 4 patch, enlarged to fill the picture."""
    count, height, width, _ = images.shape
    rows, columns = (
        damage.rng.integers(0, side - 3, (count, 1)) + np.arange(side) * 4 // side
        for side in (height, width)
    )
    return np.asarray(images[np.arange(count)[:, None, None], rows[:, :, None], columns[:, None]])


def covered(images: np.ndarray, damage: Damage) -> np.ndarray:
    """A black square over half of the area."""
    bands = []
    for side in images.shape[1:3]:
        length = round(side / np.sqrt(2))
        offsets = np.arange(side) - damage.rng.integers(0, side - length + 1, (len(images), 1))
        bands.append((offsets >= 0) & (offsets < length))
    return np.asarray(images * ~(bands[0][:, :, None] & bands[1][:, None])[..., None])


@dataclass(frozen=True)
class Noise:
    """The kinds of damage, among which each client's spoiled samples are split evenly."""

    rates: Callable[[TruthSettings, list[str]], Floats]
    to_labels: tuple[Callable[[np.ndarray, Damage], np.ndarray], ...] = ()
    to_images: tuple[Callable[[np.ndarray, Damage], np.ndarray], ...] = ()


def normal_rates(settings: TruthSettings, accounts: list[str]) -> Floats:
    """FPIN's: every client's rate is drawn from a normal truncated to [noise-min, 1]."""
    if settings.noise_std == 0:
        return np.full(len(accounts), max(settings.noise_mean, settings.noise_min))
    normal = NormalDist(settings.noise_mean, settings.noise_std)
    low, high = normal.cdf(settings.noise_min), normal.cdf(1)
    draws = low + (high - low) * uniforms(settings.seed, "noise rate", 0, accounts)
    rates = [normal.inv_cdf(draw) for draw in np.clip(draws, 1e-15, 1 - 1e-15)]
    return np.clip(rates, settings.noise_min, 1)


def share_rates(settings: TruthSettings, accounts: list[str]) -> Floats:
    """FedTrans's: a share of the clients is noisy, each at one of 0.1, 0.2, ..., 1."""
    rng, count = generator(settings.seed, "noise rate"), len(accounts)
    noisy = rng.permutation(count) < round(settings.noisy_share * count)
    return np.asarray(noisy * rng.integers(1, 11, count) / 10)


NOISES = {
    "none": Noise(lambda _, accounts: np.zeros(len(accounts))),
    "symmetric": Noise(normal_rates, (any_other,)),
    "pair": Noise(normal_rates, (next_class,)),
    "given": Noise(normal_rates),  # the data's own mistakes, which are dealt out at these rates
    "label": Noise(share_rates, (any_other, confusable), (open_set,)),
    "image": Noise(share_rates, (), (gaussian, cropped, covered)),
    "hybrid": Noise(share_rates, (any_other, confusable), (open_set, gaussian, cropped, covered)),
}
