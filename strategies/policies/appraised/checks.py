"""fpin-appraised's check of every delivery. docs/appraised.md gives each rule's reason."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fpin_core.base.seeds import generator
from fpin_core.learning.weights import Weights, last_matrix, squared_distance
from mechanism import deliveries
from mechanism.arrays import Floats
from strategies.policies.training_signs import shows_training
from strategies.values import Assessment, Setup, Update

UNTRAINED = "the model shows no sign of training"
REPLAYED = "the change is made of earlier models, not of new work"
HARMFUL = "the change makes the model worse"
OVERSIZED = "the change is far larger than the others, and makes the model worse"
BACKWARDS = "the model has learnt the opposite of the true labels"


SCATTERED, BLOCK = 1024, (16, 64)  # a sketch's numbers: from anywhere, and from the last matrix
# What is remembered. Together these stay under the share of a sketch that could explain anything.
OWN_KEPT, PUBLIC_KEPT = 30, 150
SIMILARITIES_KEPT = 64  # several rounds' worth, so that one round's winners do not set the bar

# Each of these can cost a winner its pay, so each lies far from what honest work gives.
LEAST_NOVELTY = 1e-3  # of a change. A replay leaves only float32's rounding unexplained
ROUNDING = 3e-7  # of the model's length, at most. A tiny site's honest steps can be under 0.1% new
LEAST_LENGTH = 1e-3  # of the usual. The smallest site's change is far longer
MOST_LENGTH = 10  # times the usual. A large site may pass it, so the model must also be worse
MOST_GROWTH = 2  # of the usual length in a round, or one round's winners could raise it at will
LEAST_GAIN = -4  # standard errors. Late in a run, honest steps scatter around zero
LEAST_LOSS = 1e-4  # of the round's model. Below it, honest gradients vanish in float32's rounding
# A first model is backwards if turning it round would give over this appraisal, and this share of
# the best one. Of two classes, a model that has learnt nothing gets one of two orders by chance.
BACKWARDS_OF_TWO, BACKWARDS_OF_MANY = (0.2, 0.85), (0.1, 0.3)

# The keys of `arrays`, which stored runs hold.
_PUBLIC, _SIMILARITIES, _USUAL, _BEST = "public", "imprints", "usual length", "best correlation"
_FIRST, _OWN = "first/", "own/"


@dataclass(frozen=True)
class Delivery:
    """`change` is a sketch, and `length` the whole's. `outputs` are for the validation samples.

    `balanced` says that the change to the last matrix has no independent noise in it.
    """

    account: str
    trained: bool
    balanced: bool
    change: Floats
    length: float
    outputs: np.ndarray

    @property
    def logits(self) -> Floats:
        """They are kept in float32, as the model gave them: a round has many deliveries."""
        return self.outputs.astype(np.float64)


class Inspector:
    """It remembers models by sketches, a few secret coordinates of each, in the policy's `arrays`.

    A linear relation between models holds in any of their coordinates, so a sketch shows a replay.
    """

    def __init__(self, setup: Setup) -> None:
        assert setup.validation is not None
        self.learner, self.validation = setup.learner, setup.validation
        self.labels, self.objective = self.validation.labels, self.learner.objective
        rng, weights = generator(setup.seed, "sketch"), self.learner.weights()
        total, self._block = 0, np.zeros((0, 0), int)
        for array in (weights[name] for name in self.learner.trainable):  # as stored runs drew
            is_head = self.learner.schema.amount and array.shape[:1] == (1,) and self._block.size
            if array.ndim > 1 and array.size and not is_head:  # one row could show no structure
                width = array.size // len(array)
                rows, columns = (rng.permutation(side) for side in (len(array), width))
                self._block = total + width * rows[: BLOCK[0], None] + columns[: BLOCK[1]]
            total += array.size
        scattered = np.setdiff1d(rng.choice(total, min(total, SCATTERED), False), self._block)
        self._places = np.concatenate([self._block.ravel(), scattered])

    def logits(self, weights: Weights) -> Floats:
        self.learner.load(weights)
        return np.nan_to_num(self.learner.logits(self.validation), nan=0).clip(-1e6, 1e6)

    def loss(self, logits: Floats) -> float:
        return float(self.objective.losses(logits, self.labels).mean())

    def look_at(self, update: Update, start: Weights) -> Delivery:
        weights, trainable = update.weights(), self.learner.trainable
        last = last_matrix({name: start[name] for name in trainable})
        return Delivery(
            update.account,
            shows_training(weights, start, self.learner),
            any(deliveries.is_balanced(weights[name] - start[name]) for name in last),
            self._sketch(weights) - self._sketch(start),
            squared_distance(start, weights, trainable) ** 0.5,
            self.logits(weights).astype(np.float32),
        )

    def publish(self, model: Weights, arrays: Weights) -> None:
        """Note a model that nodes may be sent."""
        arrays[_PUBLIC] = _with(arrays.get(_PUBLIC), self._sketch(model), PUBLIC_KEPT)

    def first_jobs(
        self, jobs: Sequence[Delivery], before: Floats, arrays: Weights
    ) -> dict[str, Assessment]:
        """`before` are the untrained model's logits."""
        found = {each.account: Assessment(UNTRAINED) for each in jobs if not each.trained}
        for each in (each for each in jobs if each.trained):  # a winner may have passed a model on
            new = np.linalg.norm(self._new_part(each, (), arrays))
            if new < LEAST_NOVELTY * np.linalg.norm(each.change):
                found[each.account] = Assessment(REPLAYED)
        if not (jobs := [each for each in jobs if each.account not in found]):
            return found
        every = np.array([*_firsts(arrays).values(), *(each.change for each in jobs)])
        typical = _middle(np.linalg.norm(every, axis=1))
        correlations = [self.objective.agreement(e.logits - before, self.labels) for e in jobs]
        best = max(*correlations, float(arrays.get(_BEST, 0)))
        arrays[_BEST] = np.array(best)
        least, share = BACKWARDS_OF_TWO if before.shape[1] <= 2 else BACKWARDS_OF_MANY
        backwards = max(least, share * best)
        for each, correlation in zip(jobs, correlations, strict=True):
            refusal = None
            if np.linalg.norm(each.change) > MOST_LENGTH * typical and self._worse(each, before):
                refusal = OVERSIZED
            elif (
                correlation < 0
                and self.objective.agreement(before - each.logits, self.labels) > backwards
            ):
                refusal = BACKWARDS
            else:
                arrays[_FIRST + each.account] = each.change.astype(np.float32)
            found[each.account] = Assessment(refusal, {"correlation": correlation})
        return found

    def later_jobs(
        self, jobs: Sequence[Delivery], start: Weights, arrays: Weights
    ) -> dict[str, Assessment]:
        if not jobs:
            return {}
        before, firsts, found = self.logits(start), _firsts(arrays), {}
        most = MOST_GROWTH * float(arrays.get(_USUAL, np.inf))
        usual = min(_middle([each.length for each in jobs]), most)
        first_length = _middle([np.linalg.norm(change) for change in firsts.values()])
        similarities = {each.account: _similarity(each, firsts) for each in jobs}
        lately = arrays.get(_SIMILARITIES, np.zeros(0))
        least_similarity = deliveries.least_similarity(
            np.array([*lately, *similarities.values()]), len(firsts)
        )
        more_to_learn = self.loss(before) > LEAST_LOSS
        errors = self.objective.errors(before, self.labels)
        rounding = ROUNDING * float(np.linalg.norm(self._sketch(start)))
        for place, each in enumerate(jobs):
            new = self._new_part(each, jobs[:place], arrays)
            size, similarity = float(np.linalg.norm(each.change)), similarities[each.account]
            novelty = float(np.linalg.norm(new)) / max(size, 1e-30)
            length = each.length / max(usual, 1e-30)
            gain = deliveries.gain(each.logits - before, errors)
            block, refusal = new[: self._block.size].reshape(self._block.shape), None
            masked = block.any() and not (each.balanced or deliveries.looks_trained([block]))
            replayed = novelty < LEAST_NOVELTY and novelty * size <= rounding
            if more_to_learn and (not each.trained or length < LEAST_LENGTH):
                refusal = UNTRAINED
            elif more_to_learn and (replayed or masked):
                refusal = REPLAYED
            elif length > MOST_LENGTH and size > first_length and self._worse(each, before):
                refusal = OVERSIZED
            elif gain / LEAST_GAIN + min(similarity, 0) / least_similarity > 1:
                refusal = HARMFUL
            measures = {
                "novelty": novelty,
                "length": length,
                "gain": gain,
                "similarity": similarity,
            }
            found[each.account] = Assessment(refusal, measures)
        if passed := [each for each in jobs if not found[each.account].refusal]:
            arrays[_USUAL] = np.array(_middle([each.length for each in passed]))
            arrays[_SIMILARITIES] = np.array(
                [*lately, *(similarities[each.account] for each in passed)]
            )
            arrays[_SIMILARITIES] = arrays[_SIMILARITIES][-SIMILARITIES_KEPT:]
        for each in passed:
            own = _OWN + each.account
            arrays[own] = _with(arrays.get(own), each.change, OWN_KEPT)
        return found

    def _new_part(self, job: Delivery, peers: Sequence[Delivery], arrays: Weights) -> Floats:
        """What its maker could not have copied. In a tiny model, many changes explain any other."""
        public = np.diff(arrays[_PUBLIC].astype(np.float64), axis=0, prepend=0)
        own = [
            arrays[name + job.account] for name in (_OWN, _FIRST) if name + job.account in arrays
        ]
        known = np.vstack([*(each.change for each in peers), public, *own])
        return deliveries.unexplained(
            job.change, known[::-1][: len(job.change) // deliveries.NUMBERS_PER_CHANGE]
        )

    def _worse(self, job: Delivery, before: Floats) -> bool:
        return self.loss(job.logits) > self.loss(before)

    def _sketch(self, weights: Weights) -> Floats:
        every = np.concatenate([weights[name].ravel() for name in self.learner.trainable])
        return np.asarray(every[self._places], np.float64)


def _similarity(job: Delivery, firsts: dict[str, Floats]) -> float:
    others = [change for account, change in firsts.items() if account != job.account]
    crowd = np.reshape(others[: deliveries.CROWD], (-1, len(job.change)))
    return deliveries.similarity(job.change, firsts[job.account], crowd)


def _firsts(arrays: Weights) -> dict[str, Floats]:
    names = (name for name in arrays if name.startswith(_FIRST))
    return {name.removeprefix(_FIRST): arrays[name].astype(np.float64) for name in names}


def _middle(values: Sequence[float | np.floating] | Floats) -> float:
    """Of two, the lower."""
    return float(np.sort(np.asarray(values))[(len(values) - 1) // 2])


def _with(rows: np.ndarray | None, row: Floats, most: int) -> np.ndarray:
    """The oldest row always stays."""
    kept = () if rows is None else (rows[:1], rows[1:][2 - most :])
    return np.vstack([*kept, row]).astype(np.float32)
