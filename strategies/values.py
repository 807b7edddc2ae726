"""What a policy is given in a round, and what it gives back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from fpin_core.base.seeds import Seed
from fpin_core.config.settings import Settings
from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner
from fpin_core.learning.weights import Weights
from mechanism.arrays import Floats


@dataclass(frozen=True)
class Setup:
    """All that a policy is given. `planned_rounds` stays as it was if a run is extended."""

    settings: Settings
    seed: Seed
    planned_rounds: int
    learner: Learner
    validation: Samples | None


@dataclass(frozen=True)
class CallForBids:
    """Who answered a round's call, in account order, with their bids and numbers of samples."""

    round: int
    accounts: Sequence[str]
    bids: Floats
    samples: Floats


@dataclass(frozen=True)
class Offer:
    """A score per bidder, and optionally each one's ceiling as a share of `max-bid`.

    `trials` train outside the auction, for their bid, or for `trial_price` if one is posted, for
    all or for each. The `unrated` sit the round out.
    """

    scores: ArrayLike
    ceilings: ArrayLike = 1.0
    trials: Collection[str] = ()
    trial_price: float | Mapping[str, float] | None = None
    unrated: Collection[str] = ()


@dataclass(frozen=True)
class Update:
    """A checked reply. `weights()` may read from disk: do not keep many results at once.

    `notes` are those that the policy sent, as the recipe left them.
    """

    account: str
    samples: int
    loss_sum: float
    importance: float
    weights: Callable[[], Weights]
    notes: Weights = field(default_factory=dict)


@dataclass(frozen=True)
class Assessment:
    """What a policy finds in one model. With a `refusal`, the model is unused and unpaid.

    The refusal goes on the client's receipt, and the `measures` into the ledger.
    """

    refusal: str | None = None
    measures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    update: Update
    noise_score: float
    utility: float
