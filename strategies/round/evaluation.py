"""Between aggregating and paying: how good the new model is, and what nodes say of their labels."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from logging import INFO

from flwr.app import ArrayRecord, Message
from flwr.common import log

from fpin_core.base.money import UNIT
from fpin_core.learning.batches import tally_of
from fpin_core.learning.objectives.classes import Classes
from fpin_core.learning.objectives.objective import Objective
from fpin_core.learning.weights import Weights
from fpin_core.ledger.scores import Scores
from fpin_core.protocol.messages import EVALUATE, EvaluateReply
from fpin_core.protocol.records import to_record
from strategies.federation import Federation
from strategies.round.checks import check_evaluation
from strategies.round.server import Server
from strategies.round.steps import Aggregated
from strategies.transport.broadcast import Answer, Broadcast
from strategies.transport.replies import Unusable


@dataclass(frozen=True)
class Evaluation:
    """The model is scored if that is `due`. The policy wants a survey from the `surveyed`."""

    aggregated: Aggregated
    due: bool
    surveyed: Collection[str]
    questions: Broadcast


def ask(server: Server, aggregated: Aggregated, model: ArrayRecord, last: int) -> Evaluation:
    """Scores are due on schedule, and in any round that may prove to be the last."""
    settings, awarded = server.folder.settings, aggregated.assessed.awarded
    round, spent = awarded.call.round, server.folder.ledger.spent()
    left = server.market.available(spent + (paid := sum(aggregated.prices().values())))
    nearly_spent = left is not None and left < max(
        settings.max_bid * UNIT, paid * server.policy.by_worth
    )
    ending = round == last or nearly_spent or bool(server.policy.reason_to_stop())
    due = round % settings.evaluate_every == 0 or ending
    surveyed = set(server.policy.to_survey(awarded.call))
    everyone = due and server.federation.test is None
    questions = Broadcast(server.sender, EVALUATE, round, settings.train_deadline)
    for account in awarded.call.accounts:
        if account in awarded.members and (everyone or account in surveyed):
            own = server.policy.own_model(account)
            questions.ask(
                account,
                awarded.members[account],
                to_record(own) if own else model,
                data_schema=server.federation.learner.schema,
                survey=account in surveyed,
                details=everyone,
            )
    return Evaluation(aggregated, due, surveyed, questions)


def score(server: Server, evaluation: Evaluation, replies: Iterable[Message]) -> Scores | None:
    policy, aggregated = server.policy, evaluation.aggregated
    reports = usable_reports(server, evaluation.questions.answers(replies))
    if surveyed := sorted(evaluation.surveyed):
        policy.surveyed({a: reports[a].survey if a in reports else None for a in surveyed})
    if not evaluation.due:
        return None
    own = [*filter(None, map(policy.own_model, aggregated.assessed.awarded.call.accounts))]
    return _scores(server.federation, own or [aggregated.weights], [*reports.values()])


def usable_reports(server: Server, answers: Iterable[Answer]) -> dict[str, EvaluateReply]:
    """In account order."""
    limits = server.folder.settings.max_samples, len(server.federation.learner.schema.classes)
    reports = {}
    for answer in answers:
        try:
            check_evaluation(reply := answer.body(EvaluateReply), *limits)
            reports[answer.account] = reply
        except Unusable as reason:
            log(INFO, "Round %d: no evaluation from %s: %s", answer.round, answer.account, reason)
    return dict(sorted(reports.items()))


def _scores(
    federation: Federation, models: Sequence[Weights], reports: Sequence[EvaluateReply]
) -> Scores | None:
    """On the server's test set, or else by the nodes' word. None if there was nothing to score on.

    Several `models` share the test set out, which estimates their mean for the cost of one test.
    """
    if (test := federation.test) is None:
        return reported_scores(reports, federation.learner.objective)
    tallies, objective = [], federation.learner.objective
    for place, weights in enumerate(models[: len(test)]):
        share = test.take(slice(place, None, len(models)))
        federation.learner.load(weights)
        tallies.append(tally_of(federation.learner, share))
    return objective.scores(tallies) if tallies else None


def reported_scores(reports: Sequence[EvaluateReply], objective: Objective) -> Scores | None:
    if not (count := sum(each.samples for each in reports)):
        return None
    tallies = [tally for report in reports if (tally := report.counted)]
    scores = objective.scores(tallies) if tallies else Scores()
    if not isinstance(objective, Classes):
        return scores if tallies else None
    # These two also cover the samples that are in no details, whose classes are too rare to name.
    loss = sum(each.loss_sum for each in reports)
    overall = {
        "accuracy": sum(each.correct for each in reports) / count,
        "log_loss": loss / count if math.isfinite(loss) else None,
    }
    return scores.model_copy(update={"metrics": scores.metrics.model_copy(update=overall)})
