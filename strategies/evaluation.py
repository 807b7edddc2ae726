"""How good a round's model is: on the server's test set, or else by the nodes' word."""

import math
from collections.abc import Iterable, Sequence
from logging import INFO

from flwr.common import log

from fpin.messages import EvaluateReply
from fpin.scores import Scores
from fpin.weights import Weights
from mechanism.metrics import Tally
from strategies.checks import Unusable, check_evaluation
from strategies.federation import Federation
from strategies.trip import Answer


def usable_reports(
    answers: Iterable[Answer], most_samples: int, classes: int
) -> dict[str, EvaluateReply]:
    """In account order."""
    reports = {}
    for answer in answers:
        try:
            check_evaluation(reply := answer.body(EvaluateReply), most_samples, classes)
            reports[answer.account] = reply
        except Unusable as reason:
            log(INFO, "Round %d: no evaluation from %s: %s", answer.round, answer.account, reason)
    return dict(sorted(reports.items()))


def model_scores(
    federation: Federation, models: Sequence[Weights], reports: Sequence[EvaluateReply]
) -> Scores | None:
    """None if there was nothing to score on.

    Several `models` share the test set out, which estimates their mean for the cost of one test.
    """
    tallies = [report.tally() for report in reports if report.details]
    sums = [(each.samples, each.correct, each.loss_sum) for each in reports]
    if (test := federation.test) is not None:
        tallies = []
        for place, weights in enumerate(models[: len(test)]):
            share = test.take(slice(place, None, len(models)))
            federation.learner.load(weights)
            tallies.append(Tally.of(federation.learner.logits(share), share.labels))
        sums = [(each.samples, each.correct, each.loss_sum) for each in tallies]
    count, correct, loss = (sum(row[column] for row in sums) for column in range(3))
    if not count:
        return None
    classes = federation.learner.schema.classes
    scores = Scores.of(Tally.merged(tallies), classes) if tallies else Scores()
    # These two also cover the samples that are in no details, such as those of a node of fpin 0.1.
    overall = {
        "accuracy": correct / count,
        "log_loss": loss / count if math.isfinite(loss) else None,
    }
    return scores.model_copy(update={"metrics": scores.metrics.model_copy(update=overall)})
