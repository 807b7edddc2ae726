"""Models that the server trains for the report, and scores on its own test samples."""

from fpin.data.store import Samples
from fpin.learning.alone import best_alone, headline
from fpin.ledger.scores import Metrics
from fpin.report.alternatives import Alternative, Alternatives, Kind
from mechanism.metrics import Tally
from strategies.federation import Federation


def validation_alone(federation: Federation, round: int) -> Alternatives:
    found = Alternatives(round=round, metric=headline(federation.learner.schema))
    if federation.validation:
        found.rows.append(trained(federation, round, federation.validation, "validation"))
    return found


def trained(
    federation: Federation, rounds: int, train: Samples, kind: Kind, name: str = "", epochs: int = 0
) -> Alternative:
    learner, test = federation.learner, federation.test
    assert test
    logits = best_alone(learner, learner.starting_weights(), train, test, rounds, epochs)
    metrics = Metrics.of(Tally.of(logits, test.labels), learner.schema.classes)
    brief = metrics.model_copy(update={"confusion": {}})
    return Alternative(kind=kind, name=name, samples=len(train), metrics=brief)
