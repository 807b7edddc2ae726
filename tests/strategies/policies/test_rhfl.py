from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from fpin_core.learning.recipes.rhfl import symmetric_loss
from fpin_core.protocol.records import to_weights
from strategies.policies.baselines.rhfl import confidences

from nodes import Node, deploy, on
from support import flags, ledger, outcome, policy, practised, same


def test_a_hopeless_label_pulls_less_than_a_doubtful_one():
    def pull(margin):
        logits = torch.tensor([[0.0, margin]], requires_grad=True)
        symmetric_loss(logits, torch.tensor([0])).backward()
        return logits.grad.abs().max().item()

    assert pull(10) == pytest.approx(0.1, abs=0.01)  # cross-entropy would pull hardest here
    assert pull(0) > 2


def test_a_client_whose_loss_falls_to_a_low_level_is_trusted_most():
    trust = confidences(np.array([2.0, 4, 1]), np.array([1.0, 3, 1]))
    assert trust[0] > trust[1] > trust[2]
    assert trust.sum() == pytest.approx(1)


def test_a_client_learns_from_the_others_outputs_on_samples_whose_labels_are_never_read():
    learner, public = practised(local_epochs=10)
    skilled, blank, taught = learner.weights(), learner.starting_weights(), []
    for labels in (public.labels, public.labels * 0):
        rhfl = policy("rhfl", learner)
        rhfl.setup = replace(rhfl.setup, validation=public.relabelled(labels))
        updates = [
            replace(outcome(name, weights=model).update, notes={"loss": np.array(loss)})
            for name, model, loss in [("novice", blank, 2.0), ("expert", skilled, 1.0)]
        ]
        assert rhfl.weigh(1, blank, updates) == [0, 1]
        taught.append(rhfl.own_model("novice"))
    assert same(*taught)
    assert same(rhfl.own_model("newcomer"), blank)
    learner.load(taught[0])
    assert learner.score(public)[0] > 60


def test_each_node_goes_on_from_a_model_of_its_own_after_training_alone_at_first():
    nodes, sent = [Node(number) for number in range(2)], []

    def listen(message, reply):
        sent.append({name: to_weights(message.content[name]) for name in ("model", "notes")})
        return [reply]

    for node in nodes:
        node.tamper = on("train", listen)
    deploy(nodes, policy="rhfl", rounds=2, clients=2, winners=2, test_data="digits")
    assert same(sent[0]["model"], sent[1]["model"])
    assert not same(sent[2]["model"], sent[3]["model"])
    assert [each["notes"]["epochs"] for each in sent] == [9, 9, 3, 3]


def test_a_model_whose_outputs_overflow_teaches_nobody():
    learner, public = practised()
    sound, rhfl = learner.weights(), policy("rhfl", learner)
    broken = sound | {name: sound[name] * 1e30 for name in learner.trainable}
    rhfl.setup = replace(rhfl.setup, validation=public)
    models = {"first": sound, "second": sound, "broken": broken}
    updates = [outcome(name, weights=model).update for name, model in models.items()]
    rhfl.weigh(1, sound, [replace(each, notes={"loss": np.array(1.0)}) for each in updates])
    learner.load(rhfl.own_model("first"))
    assert not same(learner.weights(), sound)
    assert learner.score(public)[0] > 60


def test_a_node_that_sends_its_notes_back_unread_does_not_supply_the_runs_model():
    nodes = [Node(number) for number in range(2)]

    def echo(message, reply):
        reply.content["notes"] = message.content["notes"]
        return [reply]

    nodes[0].tamper = on("train", echo)
    deploy(nodes, policy="rhfl", rounds=1, clients=2, winners=2, test_data="digits")
    assert [each.account for each in ledger().payments() if each.weight] == [nodes[1].account]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"fine_tune_epochs": 1}, "no global model"), ({"outside_data": "t.csv"}, "must hold images")],
)
def test_settings_that_it_cannot_use_are_refused_before_any_award(fpin, change, message):
    Path("t.csv").write_text("x,label\n" + "1,a\n2,b\n" * 4)
    assert message in fpin("run", "--out", "run", *flags(policy="rhfl", **change), fails=True)
    assert not Path("run/ledger.sqlite").exists()
