"""What makes a reply unusable. No reason quotes a node's own words."""

import math
from tokenize import TokenError

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import ValidationError

from fpin.messages import Description, EvaluateReply, R, TrainReply
from fpin.records import decode
from fpin.weights import Weights

LARGEST_BODY, LARGEST_DESCRIPTION = 2**12, 2**23  # characters
LARGEST_ARRAY_HEADER = 1024  # bytes
LARGEST_MEAN_LOSS = 1e4
LARGEST_PARAMETER, LARGEST_STATISTIC = 1e6, 1e12
DIVERGED = "the model holds NaN, infinity or a huge value"
IMPOSSIBLE_LOSSES = "the losses are huge or impossible"


class Unusable(Exception):
    """Its message goes into the ledger as the reason."""


def read_body(content: RecordDict, kind: type[R], token: str, round: int) -> R:
    records = {"body", "model"} if kind is TrainReply else {"body"}
    body = content.get("body")
    notes = {"notes"} if kind is TrainReply else set()  # `read_notes` knows if they are due
    if (
        set(content) - notes != records
        or not isinstance(body, ConfigRecord)
        or set(body) != {"json"}
    ):
        raise Unusable("the reply has missing or extra parts")
    if not isinstance(text := body["json"], str):
        raise Unusable("the reply is not JSON")
    if len(text) > (LARGEST_DESCRIPTION if kind in (Description, EvaluateReply) else LARGEST_BODY):
        raise Unusable("the reply is too large")
    try:
        reply = kind.model_validate_json(text)
    except ValidationError as error:
        place = error.errors()[0]["loc"][:1]
        field = f" {place[0]}" if place and place[0] in kind.model_fields else " fields"
        raise Unusable(f"the reply has missing or invalid{field}") from None
    if reply.token != token:
        raise Unusable("the reply does not echo the node's token")
    if reply.round != round:
        raise Unusable("the reply is for another round")
    return reply


def read_weights(content: RecordDict, like: Weights, trainable: list[str]) -> Weights:
    weights = _read_arrays(content.get("model"), like, "the model")
    if has_diverged(weights, like, trainable):
        raise Unusable(DIVERGED)
    for name, array in weights.items():
        if name.endswith(("running_var", "num_batches_tracked")) and (array < 0).any():
            raise Unusable("the model has a negative batch-norm variance or count")
    return weights


def has_diverged(weights: Weights, start: Weights, trainable: list[str]) -> bool:
    for name, array in weights.items():
        limit = LARGEST_PARAMETER if name in trainable else LARGEST_STATISTIC
        # A model may hold larger constants of its own, such as an attention mask of -inf.
        sane = not array.size or -limit <= float(array.min()) <= float(array.max()) <= limit
        if not (sane or np.array_equal(array, start[name])):
            return True
    return False


def read_notes(content: RecordDict, sent: Weights) -> Weights:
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


def check_training(reply: TrainReply, samples_bid: int) -> None:
    if reply.samples != samples_bid:
        raise Unusable("the number of samples differs from the bid's")
    # For losses of zero or more, Σ loss ≤ |D|·√(mean loss²) ≤ √|D|·Σ loss.
    low, high = reply.loss_sum * 0.999 - 1e-9, reply.loss_sum * math.sqrt(reply.samples) * 1.001
    if reply.loss_sum > LARGEST_MEAN_LOSS * reply.samples or not low <= reply.importance <= high:
        raise Unusable(IMPOSSIBLE_LOSSES)


def check_evaluation(reply: EvaluateReply, most_samples: int, classes: int) -> None:
    survey = reply.survey
    if (
        not reply.correct <= reply.samples <= most_samples
        or reply.loss_sum > LARGEST_MEAN_LOSS * reply.samples
        or (survey and not survey.disagreements <= survey.samples <= most_samples)
        or (reply.details and not _adds_up(reply, classes))
    ):
        raise Unusable("the evaluation is impossible")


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
