"""The Flower Strategy that runs a round's five phases: bid, select, train, aggregate, pay."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from logging import INFO

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fpin.errors import FpinError
from fpin.learning.model_file import model_bytes, read_model
from fpin.ledger.entries import Estimate, Round
from fpin.messages import EVALUATE, TRAIN, Survey
from fpin.money import UNIT
from fpin.records import to_record, to_weights
from fpin.run_folder import INBOX, RunFolder
from fpin.scores import Scores, keep_scores
from fpin.weights import Weights
from strategies import checks, roster
from strategies.evaluation import model_scores, usable_reports
from strategies.federation import Federation
from strategies.inbox import Inbox
from strategies.market import Market, call_of
from strategies.open_round import OpenRound
from strategies.policies import policy_class
from strategies.policy import Setup
from strategies.trip import Letterhead, Trip

PATIENCE = 5  # rounds in a row without a quorum, before the run stops


class PaidFederation(Strategy):
    """Runs any policy, and keeps the books in `folder`, going on from what is there.

    `on_round` is called with each round's entry once it is committed.
    """

    def __init__(
        self,
        folder: RunFolder,
        federation: Federation,
        on_round: Callable[[Round], None] = lambda _: None,
    ) -> None:
        self.folder, self.federation, self.on_round = folder, federation, on_round
        self.settings, self.ledger = folder.settings, folder.ledger
        self.out_of_budget = False
        simulated = federation.simulated is not None
        setup = Setup(
            self.settings.without_truth(),
            self.settings.seed if simulated else folder.secret(),
            (self.ledger.settings_history()[0] if self.ledger.begun else self.settings).rounds,
            federation.learner,
            federation.validation,
        )
        self.policy = policy_class(self.settings)(setup)  # first, as it may refuse the settings
        if not self.ledger.begun:
            facts = {
                "run": "simulation" if simulated else secrets.token_hex(8),
                "simulated": simulated,
                "schema": federation.learner.schema.model_dump(),
                "data": federation.data.model_dump(),
                "labels": federation.labels,
            }
            self.ledger.begin(self.settings, facts, self._save(0, federation.start, 0))
        if saved := self.ledger.policy_state():
            self.policy.state, self.policy.arrays = self.policy.read(saved)
        self._head = Letterhead(
            self.ledger.facts()["run"],
            self.settings.for_nodes(),
            hold_out=federation.test is None,
            run_folder=str(folder.path.absolute()) if simulated else "",
        )
        self._market = Market(self.settings, self.ledger, self.policy, self._head)
        self._estimates = self.ledger.latest_estimates()
        self._round: OpenRound | None = None
        self._last_planned = self.settings.rounds
        self._barren = 0

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord | None = None,
        num_rounds: int | None = None,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """Run up to round `num_rounds`, from the last committed round, or until the budget ends.

        `initial_arrays` counts only before round 1. The settings give the deadlines and the
        nodes' configuration, so `timeout` and the two configs are not used.
        """
        done, result = self.ledger.last_round().round, Result()
        arrays = self._committed()
        if initial_arrays is not None and not done:
            arrays = initial_arrays
        self._last_planned = num_rounds or self.settings.rounds
        for number in range(done + 1, self._last_planned + 1):
            self.configure_train(number, arrays, ConfigRecord(), grid)
            if self._round is None:
                break
            trained, metrics = self.aggregate_train(number, self._round.trip.send(grid))
            arrays, result.train_metrics_clientapp[number] = trained, metrics
            self.configure_evaluate(number, arrays, ConfigRecord(), grid)
            if scores := self.aggregate_evaluate(number, self._round.trip.send(grid)):
                result.evaluate_metrics_serverapp[number] = scores
            if evaluate_fn and (own := evaluate_fn(number, arrays)):
                result.evaluate_metrics_serverapp[number] = own
            if self._barren >= PATIENCE:
                break
        self.settle(grid)
        last = self.ledger.last_round()
        if self._barren >= min(PATIENCE, last.round) > 0:
            raise FpinError(self._why_barren(last.round))
        result.arrays = to_record(self.federation.learner.whole(to_weights(arrays)))
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Bid and select. No message is made until the awards are in the ledger."""
        if server_round != self.ledger.last_round().round + 1 and not self.out_of_budget:
            raise FpinError(f"Round {server_round} is not the next in {self.ledger.path}.")
        members = roster.members(grid, self.settings, self.federation.simulated)
        auction = None if self.out_of_budget else self._market.auction(grid, members, server_round)
        if auction is None:
            self._round, self.out_of_budget = None, True
            return []
        winners = [award.account for award in auction.awards]
        notes = {account: self.policy.notes(server_round, account) for account in winners}
        durable = self.federation.simulated is None
        weights = self.federation.learner.travelling(to_weights(arrays))
        shared = to_record(weights)
        inbox = Inbox(self.folder.path / INBOX, server_round, notes, weights, durable=durable)
        trip = Trip(self._head, TRAIN, server_round, self.settings.train_deadline)
        for account in winners:
            if account in members and account not in inbox:
                trip.ask(
                    account,
                    members[account],
                    self._model_for(account, shared),
                    to_record(notes[account]),
                    data_schema=self.federation.learner.schema,
                    recipe=self.policy.recipe(server_round, account),
                )
        call = call_of(server_round, auction.bids)
        self._round = OpenRound(self.policy, auction, call, members, inbox, trip, weights)
        return trip.messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        """Check the replies, average the usable ones and work out what each award is due."""
        if (now := self._round) is None:
            return self._committed(), MetricRecord()
        now.accept(replies)
        now.conclude()
        self._barren = 0 if now.quorate else self._barren + 1
        return to_record(now.weights), MetricRecord({"winners": len(now.inbox)})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Ask for the policy's survey, and for scores if the server has no test set."""
        if (now := self._round) is None:
            return []
        now.surveyed = set(self.policy.to_survey(now.call))
        everyone = self.federation.test is None and self._evaluation_due(now)
        now.trip = Trip(self._head, EVALUATE, server_round, self.settings.train_deadline)
        schema = self.federation.learner.schema
        for account in now.call.accounts:
            if account in now.members and (everyone or account in now.surveyed):
                model, survey = self._model_for(account, arrays), account in now.surveyed
                fields = {"data_schema": schema, "survey": survey, "details": everyone}
                now.trip.ask(account, now.members[account], model, None, **fields)
        return now.trip.messages

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Score the new model, then pay: this is the step that commits the round."""
        if (now := self._round) is None:
            return None
        classes = len(self.federation.learner.schema.classes)
        reports = usable_reports(now.trip.answers(replies), self.settings.max_samples, classes)
        if now.surveyed:
            surveys: dict[str, Survey | None] = dict.fromkeys(sorted(now.surveyed))
            surveys |= {
                account: each.survey for account, each in reports.items() if account in surveys
            }
            self.policy.surveyed(surveys)
        scores = None
        if self._evaluation_due(now):
            own = [model for each in now.call.accounts if (model := self.policy.own_model(each))]
            scores = model_scores(self.federation, own or [now.weights], [*reports.values()])
        self._commit(now, scores)
        if scores is None:
            return None
        values = {**scores.metrics.model_dump(), "loss": scores.metrics.log_loss}
        return MetricRecord({name: v for name, v in values.items() if isinstance(v, float)})

    def settle(self, grid: Grid) -> None:
        """Give every connected node the receipts that it still lacks."""
        members = roster.connected(grid, self.federation.simulated)
        self._market.settle(grid, members, self.ledger.last_round().round)

    def summary(self) -> None:
        pricing = self.settings.pricing or self.policy.pricing
        log(
            INFO,
            "\t└──> policy %s, pricing %s, books in %s",
            self.settings.policy,
            pricing,
            self.folder.path,
        )

    def _committed(self) -> ArrayRecord:
        return to_record(self.federation.learner.travelling(read_model(self.ledger.model_file())))

    def _save(self, round: int, weights: Weights, spent: int) -> Round:
        return self.folder.save_model(
            round, model_bytes(self.federation.learner.whole(weights)), spent
        )

    def _model_for(self, account: str, shared: ArrayRecord) -> ArrayRecord:
        own = self.policy.own_model(account)
        return to_record(own) if own else shared

    def _spent(self, now: OpenRound) -> int:
        return self.ledger.last_round().spent + sum(payment.amount for payment in now.payments)

    def _evaluation_due(self, now: OpenRound) -> bool:
        """On schedule, and in any round that may prove to be the last."""
        number, left = now.call.round, self._market.available(self._spent(now))
        nearly_spent = left is not None and left < self.settings.max_bid * UNIT
        return (
            number % self.settings.evaluate_every == 0
            or number == self._last_planned
            or nearly_spent
        )

    def _commit(self, now: OpenRound, scores: Scores | None) -> None:
        number, estimates = now.call.round, dict(self.policy.estimated_noise())
        entry = self._save(number, now.weights, self._spent(now))
        if scores:
            entry = entry._replace(accuracy=scores.metrics.accuracy, loss=scores.metrics.log_loss)
            keep_scores(self.folder.path, number, scores)
        changed = [Estimate(number, *item) for item in estimates.items() - self._estimates.items()]
        self.ledger.commit_round(entry, now.payments, changed, self.policy.save())
        self._estimates, self._round = estimates, None
        self._market.accounts.note(now.payments)
        self.folder.drop_old_models()
        now.inbox.clear()
        self.on_round(entry)

    def _why_barren(self, number: int) -> str:
        opening = (
            f"Stopped after round {number}: {self._barren} in a row had too few usable models."
        )
        payments = self.ledger.payments(number)
        if not (reasons := Counter(payment.failure for payment in payments if payment.failure)):
            return f"{opening} Too few nodes bid within max-bid and their ceilings."
        reason = reasons.most_common(1)[0][0]
        if reason in (checks.DIVERGED, checks.IMPOSSIBLE_LOSSES):
            return (
                f"{opening} Training diverged ({reason}); start again with a lower learning-rate."
            )
        return f"{opening} The commonest cause: {reason}."
