"""What lasts from round to round. Every step is handed it."""

from dataclasses import dataclass
from typing import Self

from fpin_core.learning.model_file import model_bytes
from fpin_core.learning.weights import Weights
from fpin_core.ledger.endings import write_checkpoint
from fpin_core.ledger.entries import Round, Valuation
from fpin_core.ledger.run_folder import RunFolder
from strategies.federation import Federation
from strategies.policy import Policy, rules_of
from strategies.round.market import Market
from strategies.transport.broadcast import Sender


@dataclass(frozen=True)
class Server:
    """The ledger holds those noise `estimates` and `valuations` already."""

    folder: RunFolder
    federation: Federation
    policy: Policy
    sender: Sender
    market: Market
    estimates: dict[str, float]
    valuations: dict[str, Valuation]

    @classmethod
    def of(cls, folder: RunFolder, federation: Federation) -> Self:
        """Begin the books in `folder`, or go on from what is there."""
        settings, ledger, roster = folder.settings, folder.ledger, federation.roster
        planned = (ledger.settings_history()[0] if ledger.begun else settings).rounds
        policy = federation.policy(settings, roster.seed(folder), planned)  # it may refuse them
        if not ledger.begun:
            start = model_bytes(federation.learner.whole(federation.start))
            ledger.begin(settings, federation.facts(), folder.save_model(0, start, 0))
            write_checkpoint(ledger)
        ledger.record_rules(rules_of(policy))
        if saved := ledger.policy_state():
            policy.state, policy.arrays = policy.read(saved)
        sent = roster.settings_to_send(settings, federation.learner.schema.objective)
        sender = Sender(roster, ledger.facts()["run"], sent, federation.test is None)
        market = Market(settings, ledger, policy, sender)
        known = ledger.latest_estimates(), ledger.valuations()
        return cls(folder, federation, policy, sender, market, *known)

    def save_model(self, round: int, weights: Weights, spent: int) -> Round:
        content = model_bytes(self.federation.learner.whole(weights))
        return self.folder.save_model(round, content, spent)
