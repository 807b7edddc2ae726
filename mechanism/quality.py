"""The mathematics of fpin-plus: what a client is worth, in terms that no bid enters."""

import numpy as np

from mechanism.arrays import Floats
from mechanism.labels import HIGHEST_NOISE_RATE

LOWEST_QUALITY = 1 - HIGHEST_NOISE_RATE
QUALITY_POWER = 3


def quality_scores(qualities: Floats, samples: Floats, luck: Floats) -> Floats:
    """Quality³, less for a client smaller than most, times a random factor.

    Exploring by luck, rather than by how long a client has waited, leaves nothing to gain from
    sitting out. Size counts only up to the median, as nobody can check a larger claim.
    """
    size = np.sqrt(np.minimum(samples / np.median(samples), 1))
    return np.asarray(qualities**QUALITY_POWER * size / -np.log(luck))


def quality_ceilings(qualities: Floats) -> Floats:
    """Each client's share of the highest price.

    Relative to the best client, so that a poor model, which makes everyone look noisy, does
    not price everyone out.
    """
    return np.asarray(qualities / qualities.max())


def novelties(disagreements: Floats, samples: Floats, noise_rates: Floats) -> Floats:
    """1 for a client whose labels can teach the model, falling to 0 for one that echoes it.

    Even clean labels disagree with a model as often as the model is wrong. A client is marked
    down when it disagrees less than a fifth as often, and has the samples for that to be no
    accident.
    """
    cleaner = noise_rates <= np.median(noise_rates)
    errors = (disagreements / samples - noise_rates) / (
        1 - np.minimum(noise_rates, HIGHEST_NOISE_RATE)
    )
    expected = np.median(errors[cleaner]) * samples
    return np.where(expected >= 25, np.minimum(5 * disagreements / np.maximum(expected, 1), 1), 1)


def rates_from_doubt(doubts: Floats, doubt_of_chance: float, classes: int) -> Floats:
    """Noise rates from the doubt of models that were trained alike from one start.

    The surest model counts as clean, and one trained on chance labels as pure noise.
    """
    span = max(doubt_of_chance, doubts.max()) - doubts.min()
    return np.asarray((doubts - doubts.min()) / max(span, 1e-9) * (classes - 1) / classes)
