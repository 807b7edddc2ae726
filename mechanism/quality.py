"""What a client is worth to fpin-plus and fpin-appraised, in terms that no bid enters."""

from collections.abc import Sequence

import numpy as np

from mechanism.arrays import Floats
from mechanism.labels import HIGHEST_NOISE_RATE

LOWEST_QUALITY = 1 - HIGHEST_NOISE_RATE  # no estimate is sure enough to shut a client out for good
QUALITY_POWER = 3  # half the quality scores an eighth, which an ordinary gap in bids cannot make up
ECHO_SHARE = 1 / 5  # of the disagreements that clean labels give. Easy data alone is not so far off
LEAST_DISAGREEMENTS = 25  # expected ones. A fifth of that is four standard deviations below it
FADING = 0.9  # of a past turn, each round, so that about the last ten rounds count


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


def take_turns(turns: dict[str, float], accounts: Sequence[str]) -> Floats:
    """Count one more turn in the average for `accounts`, and return what to divide each's share by.

    The cheap win often, so without a discount the model would lean on their data.
    """
    turns |= {account: FADING * count for account, count in turns.items()}
    turns |= {account: turns.get(account, 0) + 1 for account in accounts}
    return np.asarray(np.sqrt([turns[account] for account in accounts]))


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
    novelty = np.minimum(disagreements / (ECHO_SHARE * np.maximum(expected, 1)), 1)
    return np.where(expected >= LEAST_DISAGREEMENTS, novelty, 1)


def rates_from_doubt(doubts: Floats, doubt_of_chance: float, classes: int) -> Floats:
    """Noise rates from the doubt of models that were trained alike from one start.

    The surest model counts as clean, and one trained on chance labels as pure noise.
    """
    span = max(doubt_of_chance, doubts.max()) - doubts.min()
    return np.asarray((doubts - doubts.min()) / max(span, 1e-9) * (classes - 1) / classes)
