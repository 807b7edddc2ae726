"""What a model makes of many samples, with the outputs of only one batch in memory at a time."""

from collections.abc import Iterator

import numpy as np

from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner, samples_at_once
from fpin_core.learning.objectives.objective import Suspects
from mechanism.amounts import Errors
from mechanism.arrays import Floats
from mechanism.metrics import Tally


def batches(learner: Learner, samples: Samples) -> Iterator[tuple[Floats, np.ndarray]]:
    """The outputs and the labels, in order, and in batches of even size."""
    count = -(-len(samples) // samples_at_once(learner.schema))
    for places in np.array_split(np.arange(len(samples)), count) if count else ():
        batch = samples.take(places)
        yield learner.logits(batch), batch.labels


def losses_of(learner: Learner, samples: Samples) -> Floats:
    return np.concatenate([learner.objective.losses(*each) for each in batches(learner, samples)])


def tally_of(learner: Learner, samples: Samples) -> Tally | Errors:
    """It is coarse if they are more than one batch."""
    if len(samples) <= samples_at_once(learner.schema):
        return learner.objective.tally(learner.logits(samples), samples.labels)
    return learner.objective.tally_of_batches(batches(learner, samples))


def suspects_in(learner: Learner, samples: Samples) -> tuple[Suspects, int]:
    """With the number of labels that the model would not have given. Each batch has its own fit."""
    objective, found, disagreements = learner.objective, [], 0
    for batch in batches(learner, samples):
        found.append(objective.suspects(*batch))
        disagreements += int(objective.disagreements(*batch).sum())
    rates, chances, suggestions = zip(*found, strict=True)
    joined = np.concatenate(chances), np.concatenate(suggestions)
    return Suspects(float(np.mean(rates)), *joined), disagreements
