"""What makes a delivery or an evaluation unusable. No reason quotes a node's own words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from tokenize import TokenError

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict

from fpin_core.base.errors import FpinError
from fpin_core.learning.weights import LARGEST_STATISTIC, Weights, has_diverged
from fpin_core.protocol.joining import is_joined, parted
from fpin_core.protocol.messages import LARGEST_MEAN_LOSS, EvaluateReply, TrainReply
from fpin_core.protocol.records import decode
from mechanism.amounts import Errors
from strategies.transport.broadcast import Answer
from strategies.transport.replies import Unusable
from strategies.values import Assessment, Update

LARGEST_ARRAY_HEADER = 1024  # bytes
ROUNDING = 1e-3  # of a node's sums, which it may have added up in float32
DIVERGED = "the model holds NaN, infinity or a huge value"
IMPOSSIBLE_LOSSES = "the losses are huge or impossible"


def delivery(
    answer: Answer, start: Weights, notes: Weights, sizes: Mapping[str, int], trainable: list[str]
) -> tuple[TrainReply, Weights, Weights]:
    """A winner's sums, model and notes. The model is read first, to tell if training diverged."""
    if is_joined(answer.parts()):
        answer = replace(answer, content=_parted(answer.parts(), start))
    weights = _read_arrays(answer.parts().get("model"), start, "the model")
    if has_diverged(weights, start, trainable):
        raise Unusable(DIVERGED)
    for name, array in weights.items():
        if name.endswith(("running_var", "num_batches_tracked")) and (array < 0).any():
            raise Unusable("the model has a negative batch-norm variance or count")
    _check_training(reply := answer.body(TrainReply), sizes[answer.account])
    return reply, weights, _read_notes(answer.parts(), notes)


def _parted(content: RecordDict, like: Weights) -> RecordDict:
    try:
        return parted(content, sum(a.nbytes + 2 * LARGEST_ARRAY_HEADER for a in like.values()))
    except OverflowError:
        raise Unusable("the model is too large") from None
    except ValueError:
        raise Unusable("the model cannot be decoded") from None


def _read_notes(content: RecordDict, sent: Weights) -> Weights:
    """A recipe's notes must come back in the shapes in which they were `sent`."""
    if not sent and "notes" in content:
        raise Unusable("the reply has missing or extra parts")
    notes = _read_arrays(content.get("notes"), sent, "the recipe's record") if sent else {}
    if not all((np.abs(array) <= LARGEST_STATISTIC).all() for array in notes.values()):
        raise Unusable("the recipe's record holds NaN, infinity or a huge value")
    return notes


def _read_arrays(record: object, like: Weights, what: str) -> Weights:
    if not isinstance(record, ArrayRecord) or set(record) != set(like):
        raise Unusable(f"{what} has missing or extra arrays")
    return {name: _read_array(record[name], array, what) for name, array in like.items()}


def _read_array(array: Array, like: np.ndarray, what: str) -> np.ndarray:
    if len(array.data) > like.nbytes + LARGEST_ARRAY_HEADER:
        raise Unusable(f"{what} is too large")
    try:
        values = decode(array.data)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError, OverflowError):
        raise Unusable(f"{what} cannot be decoded") from None
    if (values.shape, values.dtype) != (like.shape, like.dtype):
        raise Unusable(f"{what} has a wrong shape or type")
    return values


def _check_training(reply: TrainReply, samples_bid: int) -> None:
    if reply.samples != samples_bid:
        raise Unusable("the number of samples differs from the bid's")
    # For losses of zero or more, Σ loss ≤ |D|·√(mean loss²) ≤ √|D|·Σ loss.
    low = reply.loss_sum * (1 - ROUNDING) - 1e-9
    high = reply.loss_sum * math.sqrt(reply.samples) * (1 + ROUNDING)
    if reply.loss_sum > LARGEST_MEAN_LOSS * reply.samples or not low <= reply.importance <= high:
        raise Unusable(IMPOSSIBLE_LOSSES)


def check_assessments(
    found: Mapping[str, Assessment], updates: Sequence[Update], policy: str
) -> None:
    if not (isinstance(found, Mapping) and all(isinstance(a, Assessment) for a in found.values())):
        raise FpinError(f"Policy {policy!r} must return a dictionary of accounts and Assessments.")
    if strangers := found.keys() - {update.account for update in updates}:
        raise FpinError(f"Policy {policy!r} assessed {min(strangers)!r}, which delivered nothing.")
    if not all(math.isfinite(value) for each in found.values() for value in each.measures.values()):
        raise FpinError(f"Policy {policy!r} must give finite numbers as an assessment's measures.")


def check_evaluation(reply: EvaluateReply, most_samples: int, classes: int) -> None:
    survey = reply.survey
    if (
        not reply.correct <= reply.samples <= most_samples
        or reply.loss_sum > LARGEST_MEAN_LOSS * reply.samples
        or (survey and not survey.disagreements <= survey.samples <= most_samples)
        or (reply.details and not _adds_up(reply, classes))
        or (reply.errors and (classes or not _are_possible(reply.errors, reply.samples)))
    ):
        raise Unusable("the evaluation is impossible")
    if reply.alone:
        check_evaluation(reply.alone, most_samples, classes)


def _are_possible(errors: Errors, samples: int) -> bool:
    signed = errors._replace(guess_signed=abs(errors.guess_signed), gain=abs(errors.gain))
    return errors.samples == samples > 0 and all(0 <= each < 1e140 for each in signed)


def _adds_up(reply: EvaluateReply, classes: int) -> bool:
    """The details leave out the classes that the node has too few of to name."""
    tally = reply.tally()
    counts = tally.by_class()
    sums = [(counts[n], tally.samples - counts[n]) for n in range(classes)]
    return (
        tally.samples > 0
        and 0 <= reply.correct - tally.correct <= reply.samples - tally.samples
        and max(map(max, tally.confusion)) < classes
        and [tuple(each[1:].sum(axis=1)) for each in tally.ranks] in ([], sums)
    )
