"""What a recipe can rely on: notes both ways, and a memory on the node."""

from pathlib import Path

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord

from client_app.memory import Memory
from fpin_core.data.store import Samples
from fpin_core.ledger.ledger import Ledger
from server_app.report.summary import read_truth

from nodes import Node, deploy, on
from support import books, fail_once, flags, ledger, run

COUNTING = """
import numpy as np
from fpin import Recipe
from strategies import Offer, Policy

class Tally(Recipe):
    def train(self):
        super().train()
        self.memory["turns"] = self.memory.get("turns", np.array(0)) + 1
        self.notes["share"] = self.notes["share"] * self.memory["turns"]

class Counting(Policy):
    def offer(self, call):
        return Offer(self.luck(call))

    def recipe(self, round, account):
        return "counting:Tally"

    def notes(self, round, account):
        return {"share": np.array(0.01)}

    def learn(self, call, outcomes):
        self.arrays |= {each.update.account: each.update.notes["share"] for each in outcomes}

    def estimated_noise(self):
        return {account: float(share) for account, share in self.arrays.items()}
"""


@pytest.fixture
def counting(tmp_path):
    (tmp_path / "counting.py").write_text(COUNTING)
    return {"policy": "counting:Counting", "app_dir": str(tmp_path), "rounds": 6}


def turns_told():
    return {account: round(100 * told) for account, told in ledger().latest_estimates().items()}


def test_a_round_that_is_trained_again_is_remembered_and_counted_once(counting, monkeypatch):
    run("whole", **counting)
    fail_once(monkeypatch, Ledger, "commit_round", KeyboardInterrupt(), at=4)
    with pytest.raises(KeyboardInterrupt):
        run(**counting)
    clients = run(resume=True, **counting).clients
    assert turns_told() == {c.account: c.times_selected for c in clients if c.times_selected}
    assert books() == books("whole")
    passes = [truth["passes"] for truth in read_truth(Path("run")).values()]
    assert passes == [c.times_selected * 30 * (3 * 3 + 1) for c in clients]
    assert max(len(list(folder.iterdir())) for folder in Path("run").glob("**/memory/*")) == 2


def test_notes_that_arrived_before_a_crash_are_kept_with_their_model(counting, monkeypatch):
    node = Node(0)
    fail_once(monkeypatch, Ledger, "commit_round", KeyboardInterrupt(), at=6)
    with pytest.raises(KeyboardInterrupt):
        deploy([node], **counting)
    node.tamper = on("train", lambda message, reply: [])
    deploy([node], resume=True, **counting)
    assert turns_told() == {node.account: 6}


def test_memory_ends_with_the_run_or_with_the_labels():
    samples = Samples.of(np.zeros((3, 1)))
    Memory(Path("node"), "../run", samples).keep(1, {"x": np.array(7)})
    assert Memory(Path("node"), "../run", samples).recall(2) == {"x": 7}
    assert Memory(Path("node"), "another", samples).recall(2) == {}
    assert Memory(Path("node"), "../run", samples.relabelled(np.arange(3))).recall(2) == {}
    assert [path.name for path in Path().iterdir()] == ["node"]


@pytest.mark.parametrize(
    ("policy", "notes", "reason"),
    [
        (None, None, "missing or extra arrays"),
        (None, {"share": 0.1, "more": 0.1}, "missing or extra arrays"),
        (None, {"share": [0.1]}, "wrong shape or type"),
        (None, {"share": np.nan}, "NaN"),
        (None, {"share": -1e30}, "huge value"),
        ("fedavg", {"share": 0.1}, "missing or extra parts"),
    ],
)
def test_missing_or_misshapen_notes_make_a_reply_unusable(counting, policy, notes, reason):
    def change(message, reply):
        reply.content.pop("notes", None)
        if notes:
            reply.content["notes"] = ArrayRecord({k: Array(np.array(v)) for k, v in notes.items()})
        return [reply]

    nodes = [Node(0), Node(1)]
    nodes[0].tamper = on("train", change)
    deploy(nodes, **{**counting, "policy": policy or counting["policy"], "rounds": 1})
    assert reason in nodes[0].failures()[0]
    assert [bool(node.receipts()[0].payment) for node in nodes] == [False, True]


def test_an_unknown_recipe_is_named(fpin, tmp_path):
    (tmp_path / "misspelt.py").write_text(COUNTING.replace("counting:Tally", "repare"))
    options = flags(policy="misspelt:Counting")
    assert "Did you mean 'repair'" in fpin("run", "--out", "run", *options, fails=True)
