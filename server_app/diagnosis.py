"""A look at a run's last model: its calibration or its errors, its threshold and its columns."""

import numpy as np

from fpin_core.base.seeds import generator
from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner, samples_at_once
from mechanism.arrays import Floats
from mechanism.calibration import FEWEST_RARE, best_threshold, reliability
from mechanism.labels import softmax
from server_app.report.diagnostics import Diagnostics, Threshold

RARE = 0.2  # of the validation samples. Below it, the likeliest class is seldom the rare one
MOST_POINTS, MOST_PASSES = 2000, 200_000  # in a plot, and of one sample to weigh all columns


def diagnose(
    learner: Learner, test: Samples, validation: Samples | None, round: int
) -> Diagnostics:
    """Of the model that the `learner` holds, on at most one batch of the test samples."""
    if len(test) > (most := samples_at_once(learner.schema)):
        test = test.take(generator(0, "diagnosis").permutation(len(test))[:most])
    objective, outputs = learner.objective, np.nan_to_num(learner.logits(test))
    found = Diagnostics(round=round, metric=objective.headline)
    order = generator(0, "diagnosis").permutation(len(test))
    if learner.schema.amount:
        some = order[:MOST_POINTS]
        found.amounts = [
            *zip(test.labels[some].tolist(), objective.answers(outputs)[some].tolist(), strict=True)
        ]
    else:
        found.reliability = reliability(chances := softmax(outputs), test.labels)
        if validation and learner.schema.outputs == 2:
            found.threshold = _threshold(learner, validation, chances, test.labels)
    if 1 < (columns := len(learner.schema.used)) <= MOST_PASSES // 100:
        found.importance = _importance(learner, test.take(order[: MOST_PASSES // max(columns, 40)]))
    return found


def _threshold(
    learner: Learner, validation: Samples, tested: Floats, labels: np.ndarray
) -> Threshold | None:
    """The validation samples choose it, and the `tested` probabilities show what it does."""
    rare = int(np.argmin(counts := validation.counts(2)))
    if not FEWEST_RARE <= counts[rare] < RARE * len(validation):
        return None
    chances = softmax(np.nan_to_num(learner.logits(validation)))[:, rare]
    probability = best_threshold(chances, validation.labels == rare)
    named, true = tested[:, rare] >= probability, labels == rare
    return Threshold(
        rare=learner.schema.classes[rare],
        probability=probability,
        recall=named[true].mean() if true.any() else None,
        precision=true[named].mean() if named.any() else None,
        accuracy=(named == true).mean(),
    )


def _importance(learner: Learner, samples: Samples) -> dict[str, float]:
    """What the score loses when each row takes a column from another. The most comes first."""
    inputs, start, found = samples.read(), 0, {}

    def score(changed: np.ndarray) -> float:
        outputs = np.nan_to_num(learner.logits(Samples.of(changed)))
        return learner.objective.score(outputs, samples.labels)

    if np.isnan(whole := score(inputs)):
        return {}
    for column in learner.schema.used:
        own, changed = slice(start, start := start + column.width), inputs.copy()
        changed[:, own] = np.roll(inputs[:, own], 1, axis=0)
        found[column.name] = whole - score(changed)
    return dict(sorted(found.items(), key=lambda item: -item[1]))
