"""What a method has to say: whom to select, how they train, and how to weigh their models."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from fpin.base.errors import FpinError
from fpin.base.seeds import Seed, uniforms
from fpin.config.settings import Settings
from fpin.data.store import Samples
from fpin.learning.learner import Learner
from fpin.learning.recipes.recipe import Recipe
from fpin.learning.weights import Share, Weights
from fpin.ledger.entries import Rules
from fpin.protocol.messages import Survey
from mechanism.arrays import Floats
from strategies.round.aggregators import Aggregator, WeightedMean

LARGEST_STATE = 9 * 10**8  # bytes; a value in SQLite holds a billion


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


Call = CallForBids  # its name in fpin 0.1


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


class Policy(ABC):
    """Subclass this and write `offer`; the other steps default to FedAvg's.

    Whatever must outlast a round goes in `self.state`, an instance of the class's own `State`,
    or in `self.arrays`. Both are saved with each round's payments. Only `assess_round`, `weigh`,
    `refine`, `learn` and `surveyed` may change them: a resumed round does not
    call all the others.
    """

    class State(BaseModel):
        pass

    pricing: ClassVar[str] = "bid"  # unless the settings name another rule
    bids_count: ClassVar[bool] = True  # rank by score / bid, or by score alone
    fixed_seats: ClassVar[bool] = False  # fit the winners to the budget before reading bids
    validation_samples: ClassVar[int] = 0  # the fewest that it can work with
    hidden_validation: ClassVar[bool] = False  # draw those in secret; at most half of the test set
    start_notice: ClassVar[str] = ""  # what an operator must know, said before the first round
    aggregator: Aggregator = WeightedMean()

    def __init__(self, setup: Setup) -> None:
        self.setup, self.settings = setup, setup.settings
        self.state: Any = self.State()
        self.arrays: dict[str, np.ndarray] = {}

    @abstractmethod
    def offer(self, call: CallForBids) -> Offer:
        """Score the bidders."""

    def recipe(self, round: int, account: str) -> str | type[Recipe]:
        """How `account` is to train: a built-in recipe's name, a class, or `module:Class`."""
        return "plain"

    def notes(self, round: int, account: str) -> Weights:
        """Arrays for the recipe to read and change. They come back in the same shapes."""
        return {}

    def own_model(self, account: str) -> Weights | None:
        """The model that `account` trains and is scored on, if it is not the global one."""
        return None

    def working_model(self, committed: Weights) -> Weights:
        """The model that a round starts from, if it is not the last one published."""
        return committed

    def start_model_for(self, account: str) -> Weights | None:
        """The model that `account` trains, if it is not the one that the round starts from."""
        return self.own_model(account)

    def refuse(self, start: Weights, weights: Weights) -> str | None:
        """A reason to leave a well-formed model unused and unpaid, if there is one."""
        return None

    def assess_round(
        self, round: int, start: Weights, updates: Sequence[Update]
    ) -> Mapping[str, Assessment]:
        """Findings by account, from all of the round's models. By default, `refuse` judges each."""
        return {each.account: Assessment(self.refuse(start, each.weights())) for each in updates}

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        """Each model's share of the average: one number, or one per array. 0 leaves it out."""
        return [update.samples for update in updates]

    def refine(self, start: Weights, average: Weights, updates: Sequence[Update]) -> Weights:
        """The new global model, given the round's average."""
        return average

    def published_model(self, weights: Weights) -> Weights:
        """The model to commit, score and hand to the user, given the round's new one."""
        return weights

    def reason_to_stop(self) -> str | None:
        """A sentence that says why no further round is worth its price, if none is."""
        return None

    def learn(self, call: CallForBids, outcomes: Sequence[Outcome]) -> None:  # noqa: B027
        """Take note of how the round went."""

    def to_survey(self, call: CallForBids) -> Collection[str]:
        """The bidders to ask what the new global model makes of their labels."""
        return ()

    def surveyed(self, surveys: Mapping[str, Survey | None]) -> None:  # noqa: B027
        """Take note of the answers; None stands for one that did not come."""

    def estimated_noise(self) -> Mapping[str, float]:
        """Each account's share of bad samples, for the report, if the policy estimates it."""
        return {}

    def luck(self, call: CallForBids) -> Floats:
        """A seeded draw between 0 and 1 per bidder, which nodes cannot foresee."""
        return uniforms(self.setup.seed, "luck", call.round, call.accounts)

    def progress(self, round: int) -> float:
        """The share of the run that `round` completes, for schedules that scale with its length."""
        return round / self.setup.planned_rounds

    def check_room_for_models(self, accounts: Collection[str]) -> None:
        """For a policy that keeps a model's worth of `arrays` per client: refuse before paying."""
        size = sum(array.nbytes for array in self.setup.learner.weights().values())
        if (total := size * (len(accounts) + 1)) > LARGEST_STATE:
            raise FpinError(
                f"{self.settings.policy} keeps a model per client, {total // 10**6} MB in all, and "
                f"the limit is {LARGEST_STATE // 10**6}. Use a smaller model or fewer clients."
            )

    def save(self) -> bytes:
        buffer = io.BytesIO()
        state = np.frombuffer(self.state.model_dump_json().encode(), np.uint8)
        # The prefix keeps a name such as "file" from being taken for one of savez's own.
        arrays: dict[str, Any] = {f"_{name}": array for name, array in self.arrays.items()}
        np.savez(buffer, state=state, allow_pickle=False, **arrays)
        return buffer.getvalue()

    @classmethod
    def read(cls, saved: bytes) -> tuple[Any, dict[str, np.ndarray]]:
        """The `state` and the `arrays` that `save` wrote."""
        arrays = dict(np.load(io.BytesIO(saved)))
        state = cls.State.model_validate_json(arrays.pop("state").tobytes())
        return state, {name.removeprefix("_"): array for name, array in arrays.items()}


def rules_of(policy: Policy | type[Policy]) -> Rules:
    return Rules(policy.pricing, bool(policy.bids_count), bool(policy.fixed_seats))
