"""The steps of `round/steps.py` behind the four calls that Flower makes of a Strategy."""

from collections import Counter
from collections.abc import Callable, Iterable
from logging import INFO

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fpin_core.base.errors import FpinError
from fpin_core.learning.model_file import read_model
from fpin_core.ledger.entries import Round
from fpin_core.ledger.run_folder import RunFolder
from fpin_core.protocol.records import to_record, to_weights
from strategies.federation import Federation
from strategies.round import checks, evaluation, steps
from strategies.round.market import described
from strategies.round.server import Server
from strategies.transport.broadcast import EXHAUSTED

MOST_ROUNDS_WITHOUT_QUORUM = 5  # in a row, before the run stops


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
        self.server = Server.of(folder, federation)
        self.policy, self.out_of_budget = self.server.policy, False
        self._last_planned, self._rounds_without_quorum = self.settings.rounds, 0
        # Flower makes four calls in a round, so the round waits here between them.
        self._round: steps.Awarded | steps.Aggregated | evaluation.Evaluation | None = None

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
        arrays = self._committed() if initial_arrays is None or done else initial_arrays
        self._last_planned, send = num_rounds or self.settings.rounds, self.server.sender.send
        for number in range(done + 1, self._last_planned + 1):
            orders = self.configure_train(number, arrays, ConfigRecord(), grid)
            if self._round is None:
                break
            replies = send(grid, orders, self.settings.train_deadline)
            arrays, result.train_metrics_clientapp[number] = self.aggregate_train(number, replies)
            questions = self.configure_evaluate(number, arrays, ConfigRecord(), grid)
            replies = send(grid, questions, self.settings.train_deadline)
            if scores := self.aggregate_evaluate(number, replies):
                result.evaluate_metrics_serverapp[number] = scores
            if evaluate_fn and (own := evaluate_fn(number, arrays)):
                result.evaluate_metrics_serverapp[number] = own
            if self._rounds_without_quorum >= MOST_ROUNDS_WITHOUT_QUORUM:
                break
        self.settle(grid)
        done = self.ledger.last_round().round
        if self._rounds_without_quorum >= min(MOST_ROUNDS_WITHOUT_QUORUM, done) > 0:
            spent = EXHAUSTED in {each.cause for each in self.ledger.absences(done)}
            if not spent or self.ledger.awards(done) or self._rounds_without_quorum == done:
                raise FpinError(self._why_no_quorum(done))
            self.ledger.record_stop("Every member that could win has used up its privacy budget.")
        result.arrays = to_record(self.federation.learner.whole(to_weights(arrays)))
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Bid. The messages are the winners' orders."""
        self._round = None
        if reason := self.policy.reason_to_stop():
            self.ledger.record_stop(reason)
        if reason or self.out_of_budget:
            return []
        if server_round != self.ledger.last_round().round + 1:
            raise FpinError(f"Round {server_round} is not the next in {self.ledger.path}.")
        start = self.federation.learner.travelling(to_weights(arrays))
        self._round = awarded = steps.bid(self.server, grid, server_round, start)
        self.out_of_budget = awarded is None and not self.ledger.stop_reason()
        return awarded.orders.messages if awarded else []

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        """Collect, assess and aggregate."""
        if not isinstance(self._round, steps.Awarded):
            return self._committed(), MetricRecord()
        collected = steps.collect(self.server, self._round, replies)
        assessed = steps.assess(self.server, collected)
        self._round = aggregated = steps.aggregate(self.server, assessed)
        self._rounds_without_quorum = 0 if aggregated.quorate else self._rounds_without_quorum + 1
        return to_record(aggregated.weights), MetricRecord({"winners": len(assessed.updates)})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Ask for the policy's survey, and for scores if the server has no test set."""
        if not isinstance(self._round, steps.Aggregated):
            return []
        self._round = evaluation.ask(self.server, self._round, arrays, self._last_planned)
        return self._round.questions.messages

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Score the new model, then pay, which commits the round."""
        if not isinstance(self._round, evaluation.Evaluation):
            return None
        scores = evaluation.score(self.server, self._round, replies)
        entry, self._round = steps.pay(self.server, self._round.aggregated, scores), None
        self.on_round(entry)
        if scores is None:
            return None
        values = {**scores.metrics.model_dump(), "loss": scores.metrics.loss}
        return MetricRecord({name: v for name, v in values.items() if isinstance(v, float)})

    def settle(self, grid: Grid) -> None:
        """Give every connected node the receipts that it still lacks."""
        members, round = self.federation.roster.reachable(grid), self.ledger.last_round().round
        self.server.market.outbox.settle(grid, members, round, self.settings.bid_deadline)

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

    def _why_no_quorum(self, number: int) -> str:
        count = self._rounds_without_quorum
        opening = f"Stopped after round {number}: {count} in a row had too few usable models."
        payments = self.ledger.payments(number)
        if not (reasons := Counter(payment.failure for payment in payments if payment.failure)):
            absent = described(self.ledger.absences(number), self.ledger.labels())
            more = f" These did not bid: {absent}." * bool(absent)
            return f"{opening} Too few nodes bid within max-bid and their ceilings.{more}"
        reason = reasons.most_common(1)[0][0]
        if reason in (checks.DIVERGED, checks.IMPOSSIBLE_LOSSES):
            return (
                f"{opening} Training diverged ({reason}); start again with a lower learning-rate."
            )
        return f"{opening} The commonest cause: {reason}."
