"""What a policy is given in a round, and what it gives back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from fpin_core.base.seeds import Seed
from fpin_core.config.settings import Settings
from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner
from fpin_core.learning.weights import Weights
from fpin_core.ledger.entries import Valuation
from mechanism.arrays import Floats


@dataclass(frozen=True)
class Setup:
    """All that a policy is given. `planned_rounds` stays as it was if a run is extended.

    `carried` has the members' valuations in the run that this one comes `after`.
    """

    settings: Settings
    seed: Seed
    planned_rounds: int
    learner: Learner
    validation: Samples | None
    carried: Sequence[Valuation] = ()


@dataclass(frozen=True)
class CallForBids:
    """Who answered a round's call, in account order, with their bids and numbers of samples.

    `rows` are the samples that count, which are never more than were agreed. `spent` is so far.
    """

    round: int
    accounts: Sequence[str]
    bids: Floats
    samples: Floats
    rows: Mapping[str, int] = field(default_factory=dict)
    spent: float = 0.0


@dataclass(frozen=True)
class Offer:
    """A score per bidder, and optionally each one's ceiling as a share of `max-bid`.

    `trials` train outside the auction, for their bid, or for `trial_price` if one is posted, for
    all or for each. The `unrated` and the `resting` sit the round out.
    If nobody wins, a `closing` sentence ends the run.
    """

    scores: ArrayLike
    ceilings: ArrayLike = 1.0
    trials: Collection[str] = ()
    trial_price: float | Mapping[str, float] | None = None
    unrated: Collection[str] = ()
    resting: Collection[str] = ()
    closing: str = ""


@dataclass(frozen=True)
class Update:
    """A checked reply. `weights()` may read from disk: do not keep many results at once.

    `notes` are those that the policy sent, as the recipe left them. `rows` are as in the
    call for bids, and `private` says whether the account was admitted as a private node.
    """

    account: str
    samples: int
    loss_sum: float
    importance: float
    weights: Callable[[], Weights]
    notes: Weights = field(default_factory=dict)
    rows: int = 0
    private: bool = False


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
