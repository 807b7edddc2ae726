"""Training with no federation, to see what the federation adds."""

import math
from collections.abc import Callable

import numpy as np

from fpin_core.base.seeds import derive
from fpin_core.data.schema import ENCODED, Schema
from fpin_core.data.store import Samples
from fpin_core.learning.learner import Learner
from fpin_core.learning.objectives.amounts import Amounts
from fpin_core.learning.weights import Weights
from mechanism.arrays import Floats

FEWEST_STEPS = 10  # in a round; a few samples fill one batch, and would hardly be learnt
MOST_CELLS = 10**8  # that the trees are shown, as scikit-learn holds them in memory
MOST_OUTPUTS = 2**24  # test samples × classes
_STOPS_EARLY = 10_000  # rows, past which scikit-learn sets some of each class aside


def takes_trees(schema: Schema) -> bool:
    """Whoever holds a table would use boosted trees. Others would train the run's kind of model."""
    is_encoded = any(column.kind in ENCODED for column in schema.columns)
    return bool(schema.used) and not is_encoded


def fits_alone(schema: Schema, test: Samples | None) -> bool:
    """Whether there are test samples, and all of their outputs can be held."""
    return 0 < len(test or ()) * schema.outputs <= MOST_OUTPUTS


def outputs_alone(
    learner: Learner,
    start: Callable[[], Weights],
    train: Samples,
    test: Samples,
    rounds: int,
    epochs: int = 0,
) -> Floats:
    """For `test`, of a model that has seen only `train`. Trees leave the `learner` as it is."""
    if takes_trees(learner.schema):
        every = len(train) * learner.schema.shape[0] // MOST_CELLS + 1
        return _of_trees(learner, train.take(slice(None, None, every)), test)
    learner.load(start())
    return _at_best_round(learner, train, test, rounds, epochs)


def _of_trees(learner: Learner, train: Samples, test: Samples) -> Floats:
    """scikit-learn's gradient boosting with its defaults, on the columns that the model gets."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    objective, seed = learner.objective, learner.settings.seed % 2**32
    with threadpool_limits(1, "openmp"):  # a process that has started its threads cannot fork
        if isinstance(objective, Amounts):
            trees = HistGradientBoostingRegressor(random_state=seed).fit(train.read(), train.labels)
            return objective.outputs_for(trees.predict(test.read()))
        present, counts = np.unique(train.labels, return_counts=True)
        chances = np.full((len(test), learner.schema.outputs), 1e-6)
        if len(present) == 1:
            chances[:, present] = 1
        else:
            stops = bool(len(train) > _STOPS_EARLY and counts.min() > 1 and len(present) < 1000)
            trees = HistGradientBoostingClassifier(random_state=seed, early_stopping=stops)
            chances[:, present] += trees.fit(train.read(), train.labels).predict_proba(test.read())
        return np.asarray(np.log(chances))


def _at_best_round(
    learner: Learner, train: Samples, test: Samples, rounds: int, epochs: int
) -> Floats:
    """The best of rounds 1, 2, 4, ... and the last.

    A small site overfits long before a federation does, and would stop in time if it were alone.
    """
    best, found, usual = -np.inf, np.zeros(0), learner.settings.local_epochs
    epochs = max(epochs or usual, math.ceil(FEWEST_STEPS * usual / learner.steps(len(train))))
    for round in range(1, rounds + 1):
        seed = derive(learner.settings.seed, "alone", round)
        learner.fit(train, train.labels, round, seed, epochs)
        if round == rounds or round.bit_count() == 1:
            outputs = np.nan_to_num(learner.logits(test)).clip(-1e3, 1e3)  # it may have diverged
            if (value := np.nan_to_num(learner.objective.score(outputs, test.labels))) >= best:
                best, found = value, outputs
    return found
