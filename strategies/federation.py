"""What the server knows of a federation before its first round."""

from dataclasses import dataclass
from typing import Any

from fpin_core.base.seeds import Seed
from fpin_core.config.settings import Settings
from fpin_core.data.overview import DataSummary
from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner
from fpin_core.learning.weights import Weights
from fpin_core.ledger.entries import AFTER, Valuation
from strategies.policies import policy_class
from strategies.policy import Policy, check_names
from strategies.transport.roster import Roster
from strategies.values import Setup


@dataclass(frozen=True)
class Federation:
    """With no `test` set, the nodes evaluate.

    `labels` is a SHA-256 of those that the server can see, which a resumed run must find again.
    `after` is what the books record of the run that this one comes after.
    """

    learner: Learner
    start: Weights
    roster: Roster
    test: Samples | None
    validation: Samples | None
    data: DataSummary
    labels: str
    after: dict[str, Any] | None = None

    def policy(self, settings: Settings, seed: Seed, planned_rounds: int) -> Policy:
        carried = [Valuation(*each) for each in self.after["valuations"]] if self.after else []
        given = self.learner, self.validation, carried
        setup = Setup(settings.without_truth(), seed, planned_rounds, *given)
        check_names(policy := policy_class(settings)(setup))
        return policy

    def facts(self) -> dict[str, Any]:
        data = {"schema": self.learner.schema.model_dump(), "data": self.data.model_dump()}
        after = {AFTER: self.after} if self.after else {}
        return {**self.roster.facts(), **data, "labels": self.labels, **after}
