"""Three nodes in ten misbehave: the run ends, the model is finite, and none of them is paid."""

import io
import json
import pickle

import numpy as np
import pytest
import torch
from flwr.app import Array, ConfigRecord, Error, Message

from fpin_core.ledger.verify import first_difference

from nodes import Node, deploy, on
from support import ledger


def body(**changes):
    def change(message, reply):
        fields = {**json.loads(reply.content["body"]["json"]), **changes}
        kept = {key: value for key, value in fields.items() if value is not ...}
        reply.content["body"]["json"] = json.dumps(kept)
        return [reply]

    return change


def array(name, make):
    def change(message, reply):
        model = reply.content["model"]
        made = make(model[name].numpy())
        raw = isinstance(made, bytes)
        model[name] = (
            Array("float32", model[name].shape, "numpy.ndarray", made) if raw else Array(made)
        )
        return [reply]

    return change


def edit(action):
    def change(message, reply):
        action(reply.content)
        return [reply]

    return change


def pickled(values):
    buffer = io.BytesIO()
    np.save(buffer, np.array([print], dtype=object))
    return buffer.getvalue()


def undecodable(message, reply):
    raise ValueError("as Flower does on a reply that it cannot decode")


BAD_MODELS = {
    "silent": (lambda message, reply: [], "no reply by the deadline"),
    "crash": (
        lambda message, reply: [Message(Error(2, "/private/x"), reply_to=message)],
        "node failed",
    ),
    "undecodable": (undecodable, "cannot be decoded"),
    "missing field": (body(loss_sum=...), "invalid loss_sum"),
    "extra field": (body(pay_me=1), "invalid fields"),
    "wrong type": (body(samples="75"), "invalid samples"),
    "NaN loss": (body(loss_sum=float("nan")), "invalid loss_sum"),
    "negative loss": (body(loss_sum=-1.0), "invalid loss_sum"),
    "huge loss": (body(loss_sum=1e30, importance=1e30), "huge or impossible"),
    "impossible importance": (body(importance=1e9), "huge or impossible"),
    "other size": (body(samples=10**6), "differs from the bid's"),
    "wrong token": (body(token="guess"), "does not echo"),
    "old round": (body(round=0), "another round"),
    "oversized body": (body(token="x" * 10**5), "too large"),
    "no model": (edit(lambda content: content.pop("model")), "missing or extra arrays"),
    "extra part": (
        edit(lambda content: content.update(x=ConfigRecord())),
        "missing or extra parts",
    ),
    "missing array": (edit(lambda content: content["model"].pop("0.weight")), "extra arrays"),
    "NaN weights": (array("0.weight", lambda a: a * np.nan), "NaN"),
    "infinite weights": (array("0.weight", lambda a: a + np.inf), "NaN"),
    "huge weights": (array("0.weight", lambda a: a + 1e30), "huge value"),
    "wrong shape": (array("0.weight", np.ravel), "wrong shape or type"),
    "wrong dtype": (array("0.weight", lambda a: a.astype(np.int32)), "wrong shape or type"),
    "oversized array": (array("0.weight", lambda a: np.zeros(10**6, "f")), "too large"),
    "negative variance": (array("1.running_var", lambda a: -a), "negative batch-norm"),
    "pickle": (array("0.weight", pickle.dumps), "cannot be decoded"),
    "object array": (array("0.weight", pickled), "cannot be decoded"),
}


BAD_BIDS = [
    lambda message, reply: [],
    *(body(bid=bid) for bid in (-1, "cheap", 1.5, float("inf"), 10**30, ..., None)),
    *(body(samples=samples) for samples in (0, -5, 10**8)),
    body(token="guess"),
    body(account="someone else"),
]


def in_threes(faults):
    """A deployment is slow, so each of its three bad nodes has a fault of its own."""
    return [[*faults, *faults][first : first + 3] for first in range(0, len(faults), 3)]


def ten_nodes(kind, changes):
    nodes = [Node(number) for number in range(10)]
    for node, change in zip(nodes[:3], changes, strict=True):
        node.tamper = on(kind, change)
    return nodes


@pytest.mark.parametrize("faults", in_threes(BAD_MODELS), ids=", ".join)
def test_an_unusable_model_is_unpaid_and_the_round_goes_on(faults):
    changes, reasons = zip(*map(BAD_MODELS.get, faults), strict=True)
    nodes = ten_nodes("train", changes)
    deploy(nodes, rounds=3, test_data="digits", local_epochs=1)
    assert ledger().last_round().round == 3
    assert all(value.isfinite().all() for value in torch.load("run/model.pt").values())
    for node, reason in zip(nodes[:3], reasons, strict=True):
        assert [reason in failure for failure in node.failures()] == [True, True]  # then suspended
        assert [receipt.payment for receipt in node.receipts()] == [0, 0]
    assert all(receipt.payment for node in nodes[3:] for receipt in node.receipts())
    assert len(ledger().awards(3)) == 3
    assert first_difference(ledger()) is None


@pytest.mark.parametrize("changes", in_threes(BAD_BIDS))
def test_a_bad_bid_takes_no_part(changes):
    nodes = ten_nodes("query.bid", changes)
    deploy(nodes, rounds=2, test_data="digits", local_epochs=1)
    assert {bid.account for bid in ledger().bids(2)} == {node.account for node in nodes[3:]}


@pytest.mark.parametrize(
    "change", [body(correct=10**6), body(loss_sum=float("nan")), lambda m, r: []]
)
def test_a_bad_evaluation_is_ignored(change):
    deploy(ten_nodes("evaluate", [change] * 3), rounds=3, policy="fpin-plus", local_epochs=1)
    assert all(0 <= entry.accuracy <= 1 for entry in ledger().rounds()[1:])


def test_repeats_old_answers_and_models_from_losers_pay_nobody_more():
    nodes, seen = [Node(number) for number in range(6)], []

    def replay(message, reply):
        stale = [each for each in seen if each.metadata.message_type == "train"]
        seen.append(reply)
        return [*stale[-4:], reply, reply]

    for node in nodes:
        node.tamper = replay
    deploy(nodes, rounds=3, winners=2, test_data="digits")
    assert [len(ledger().payments(round)) for round in (1, 2, 3)] == [6, 2, 2]
    assert not any(payment.failure for payment in ledger().payments())
    assert first_difference(ledger()) is None


def test_one_node_cannot_answer_for_another():
    nodes, stolen = [Node(number) for number in range(3)], []

    def impersonate(message, reply):
        stolen.append(reply.content)
        return [Message(stolen[0], reply_to=message)]

    for node in nodes:
        node.tamper = on("train", impersonate)
    deploy(nodes, rounds=1, test_data="digits")
    failures = [payment.failure for payment in ledger().payments()]
    assert failures == [None, *["the reply does not echo the node's token"] * 2]
