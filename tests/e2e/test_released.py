"""What the released commit stored, and what it says on the wire, still work."""

import json
from pathlib import Path

import numpy as np
import pytest

import client_app
from fpin_core.learning.model_file import read_model

import released
from nodes import Node, deploy
from support import OWN_DATA, PROJECT, books, flags, ledger, points, same, write

FROZEN = """
from torch import nn
from fpin import Task

class Frozen(Task):
    def build_model(self, schema):
        body = nn.Linear(len(schema.features), 16).requires_grad_(False)
        return nn.Sequential(body, nn.ReLU(), nn.Linear(16, len(schema.classes)))
"""


@pytest.mark.parametrize("case", ["digits", "table", "frozen"])
def test_a_seeded_run_gives_the_released_books_and_a_released_half_resumes(fpin, code, case):
    """The table has a row number and a class of NA, which the released run was trained with."""
    Path("frozen_task.py").write_text(FROZEN)
    rows = [[n, x, y, label if n % 9 else "NA"] for n, (x, y, label) in enumerate(points(300))]
    write("t.csv", "Row_ID,Size-X,y,label", rows)
    write("plain.csv", "Size-X,y,label", points(300))
    own = {
        "digits": {"policy": "fpin-plus"},
        "table": OWN_DATA | {"dataset": "t.csv"},
        "frozen": OWN_DATA | {"dataset": "plain.csv", "task": "frozen_task:Frozen"},
    }[case]
    for out, rounds in (("whole", 5), ("half", 2)):
        options = flags(**own | {"rounds": rounds, "alternatives": None})
        released.python(code, "-m", "fpin_cli", "run", "--out", out, *options)
    fpin("report", "whole")
    fpin("resume", "half", "--set=rounds=5", "--set=workers=2")
    assert books("half") == books("whole")
    assert "Verified" in fpin("ledger", "half", "--verify")
    before, after = (json.loads(Path(f, "summary.json").read_text()) for f in ("whole", "half"))
    after["clients"] = [{key: c[key] for key in before["clients"][0]} for c in after["clients"]]
    assert {key: after[key] for key in before} == before
    assert "Up to round 2, fpin 0.1 left it unsigned" in fpin("ledger", "half", "--verify")
    assert "Up to round 5, fpin 0.1 left it unsigned" in fpin("ledger", "whole", "--verify")
    assert fpin("owed", "half") == fpin("owed", "whole")
    if case != "table":
        fpin("run", "--out", "new", *flags(**own | {"rounds": 5}))
        assert books("new") == books("whole")
    else:
        predict = ("predict", "whole", "t.csv", "--format", "json")
        old = json.loads(released.python(code, "-m", "fpin_cli", *predict))
        assert [{key: row[key] for key in old[0]} for row in json.loads(fpin(*predict))] == old


def test_released_nodes_work_beside_new_ones(fpin, code, monkeypatch):
    Path("frozen_task.py").write_text(FROZEN)
    nodes = [Node(n, data=write(f"{n}.csv", "Size_X,y,label", points(200, n))) for n in range(3)]
    new = client_app.app
    with released.client_app_of(code) as old:
        monkeypatch.setattr(
            client_app,
            "app",
            lambda m, context: (old if context.node_id == 10 else new)(m, context),
        )
        deploy(nodes, policy="fpin-plus", task="frozen_task:Frozen", app_dir=str(Path.cwd()))
    assert [node.failures() for node in nodes] == [[None] * 4] * 3
    assert ledger().last_round().accuracy > 0.9
    assert "labels look wrong" in fpin("labels", nodes[0].folder)


def test_a_released_server_works_with_new_nodes(code):
    for n in range(3):
        write(f"{n}.csv", "Size_X,y,label", points(200, n))
    server = f"""
import runpy, pathlib, client_app
from nodes import Node, deploy
talk = runpy.run_path({str(PROJECT / "tests" / "released.py")!r})["client_app_of"]
with talk(pathlib.Path({str(PROJECT)!r})) as client_app.app:
    deploy([Node(n, data=str(pathlib.Path(f"{{n}}.csv").absolute())) for n in range(3)])
"""
    released.python(code, "-c", server)
    assert not any(payment.failure for payment in ledger().payments())
    assert np.isclose(ledger().last_round().accuracy, 1, atol=0.1)


def test_work_that_was_delivered_to_a_released_server_is_paid_after_an_upgrade(code):
    crash = """
import contextlib, nodes
from fpin_core.ledger.ledger import Ledger
Ledger.commit_round = lambda *_: 1 / 0
with contextlib.suppress(ZeroDivisionError):
    nodes.deploy([nodes.Node(n) for n in range(3)], policy="fedcorr", rounds=1)
"""
    released.python(code, "-c", crash)
    assert len(list(Path("run/inbox").glob("*.v1"))) == 3
    trained = read_model(Path("run/models/round-000001.pt"))
    deploy([Node(3)], policy="fedcorr", rounds=1, resume=True)  # all three have gone
    assert [payment.failure for payment in ledger().payments()] == [None] * 3
    assert same(read_model(Path("run/model.pt")), trained)


def test_a_released_deployment_and_its_nodes_receipts_go_on_and_are_signed(fpin, code):
    market = {"policy": "fpin-plus", "test_data": "digits", "validation_samples": 50}
    market |= {"budget": 60, "trial_price": 1.1}  # two decline the trial, and 0.1 reserved for them
    script = f"import nodes; nodes.deploy([nodes.Node(n) for n in range(3)], **{market})"
    released.python(code, "-c", script)
    nodes = [Node(n) for n in range(3)]
    held = nodes[0].receipts()
    assert "left it unsigned" in fpin("ledger", "run", "--verify")
    assert "unsigned" in fpin("earnings", nodes[0].folder, "--against", "run")
    fpin("settle", "run", "--account=owner-0", "--amount=1", "--reference=a")
    deploy(nodes, resume=True, **market | {"rounds": 6, "budget": 200})
    assert nodes[0].receipts()[: len(held)] == held != nodes[0].receipts()
    assert "Every receipt is signed" in fpin("earnings", nodes[0].folder)
    assert "1.00 was sent" in fpin("earnings", nodes[0].folder, "--against", "run")
    assert "Verified: 6 rounds" in fpin("ledger", "run", "--verify")
