"""What a method has to say: whom to select, how they train, and how to weigh their models."""

import io
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel

from fpin_core.base.errors import FpinError, look_up, unknown
from fpin_core.base.seeds import uniforms
from fpin_core.learning.recipes.recipe import Recipe
from fpin_core.learning.weights import Share, Weights
from fpin_core.ledger.entries import Rules, Valuation
from fpin_core.protocol.messages import Survey
from mechanism.arrays import Floats
from mechanism.pricing import PRICING_RULES
from strategies.aggregators import Aggregator, WeightedMean, checked
from strategies.values import Assessment, CallForBids, Offer, Outcome, Setup, Update

LARGEST_STATE = 9 * 10**8  # bytes; a value in SQLite holds a billion


class Policy(ABC):
    """A method. Most need only three steps: `offer`, and perhaps `weigh` and `learn`.

    Only `offer` must be written. Every other step defaults to FedAvg's.

    Whatever must outlast a round goes in `self.state`, an instance of the class's own `State`,
    or in `self.arrays`. Both are saved with each round's payments. Only `assess_round`, `weigh`,
    `refine`, `learn` and `surveyed` may change them: a resumed round does not call all the others.
    """

    class State(BaseModel):
        pass

    pricing: ClassVar[str] = "bid"  # unless the settings name another rule
    bids_count: ClassVar[bool] = True  # rank by score / bid, or by score alone
    fixed_seats: ClassVar[bool] = False  # fit the winners to the budget before reading bids
    by_worth: ClassVar[bool] = False  # its ceilings and posted prices may pass max-bid
    validation_samples: ClassVar[int] = 0  # the fewest that it can work with
    hidden_validation: ClassVar[bool] = False  # draw those in secret; at most half of the test set
    needs_classes: ClassVar[bool] = False  # a run on amounts then stops before it starts
    start_notice: ClassVar[str] = ""  # what an operator must know, said before the first round
    aggregator: Aggregator = WeightedMean()

    def __init__(self, setup: Setup) -> None:
        self.setup, self.settings = setup, setup.settings
        self.state: Any = self.State()
        self.arrays: dict[str, np.ndarray] = {}

    # The three steps that matter.

    @abstractmethod
    def offer(self, call: CallForBids) -> Offer:
        """Score the bidders."""

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        """Each model's share of the average: one number, or one per array. 0 leaves it out."""
        return [update.samples for update in updates]

    def learn(self, call: CallForBids, outcomes: Sequence[Outcome]) -> None:  # noqa: B027
        """Take note of how the round went."""

    # To change how winners train.

    def recipe(self, round: int, account: str) -> str | type[Recipe]:
        """How `account` is to train: a built-in recipe's name, a class, or `module:Class`."""
        return "plain"

    def notes(self, round: int, account: str) -> Weights:
        """Arrays for the recipe to read and change. They come back in the same shapes."""
        return {}

    # To refuse work.

    def refuse(self, start: Weights, weights: Weights) -> str | None:
        """A reason to leave a well-formed model unused and unpaid, if there is one."""
        return None

    def assess_round(
        self, round: int, start: Weights, updates: Sequence[Update]
    ) -> Mapping[str, Assessment]:
        """Findings by account, from all of the round's models. By default, `refuse` judges each."""
        return {each.account: Assessment(self.refuse(start, each.weights())) for each in updates}

    # To keep other models than the one average.

    def refine(self, start: Weights, average: Weights, updates: Sequence[Update]) -> Weights:
        """The new global model, given the round's average."""
        return average

    def published_model(self, weights: Weights) -> Weights:
        """The model to commit, score and hand to the user, given the round's new one."""
        return weights

    def working_model(self, committed: Weights) -> Weights:
        """The model that a round starts from, if it is not the last one published."""
        return committed

    def own_model(self, account: str) -> Weights | None:
        """The model that `account` trains and is scored on, if it is not the global one."""
        return None

    def start_model_for(self, account: str) -> Weights | None:
        """The model that `account` trains, if it is not the one that the round starts from."""
        return self.own_model(account)

    # To measure noise, and to end a run early.

    def to_survey(self, call: CallForBids) -> Collection[str]:
        """The bidders to ask what the new global model makes of their labels."""
        return ()

    def surveyed(self, surveys: Mapping[str, Survey | None]) -> None:  # noqa: B027
        """Take note of the answers; None stands for one that did not come."""

    def estimated_noise(self) -> Mapping[str, float]:
        """Each account's share of bad samples, for the report, if the policy estimates it."""
        return {}

    def valuations(self, round: int) -> Sequence[Valuation]:
        """What each account's data is worth after `round`, for the books, if the policy knows."""
        return ()

    def reason_to_stop(self) -> str | None:
        """A sentence that says why no further round is worth its price, if none is."""
        return None

    # For a policy to call, and not to override.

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
    return Rules(
        policy.pricing, *map(bool, (policy.bids_count, policy.fixed_seats, policy.by_worth))
    )


def check_names(policy: Policy) -> None:
    """A slip in one would otherwise run some other method, or fail after winners have worked."""
    look_up("pricing rule", policy.pricing, PRICING_RULES)
    checked(policy.aggregator)
    for kind in type(policy).__mro__:
        for name, value in vars(kind).items():
            slip = isinstance(value, Aggregator) and policy.aggregator is Policy.aggregator
            if slip and name != "aggregator" and get_close_matches(name, ["aggregator"], 1, 0.8):
                raise unknown("attribute of a policy", name, ["aggregator"])
