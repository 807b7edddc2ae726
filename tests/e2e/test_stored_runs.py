"""Run folders and node state that each release wrote still open, verify and resume."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fpin as api
from client_app.privacy import last_standing
from fpin_core.learning.model_file import read_model
from tests.e2e.models import PICTURES, TEXT

import released
from nodes import Node, deploy
from support import OWN_DATA, books, flags, ledger, points, same, striped, write

each_release = pytest.mark.parametrize("commit", released.COMMITS)

FROZEN = """
from torch import nn
from fpin import Task

class Frozen(Task):
    def build_model(self, schema):
        body = nn.Linear(len(schema.features), 16).requires_grad_(False)
        return nn.Sequential(body, nn.ReLU(), nn.Linear(16, len(schema.classes)))
"""
COMMANDS = """
import contextlib
from fpin_cli.main import main
for name, words in {!r}.items():
    with open(f"{{name}}.txt", "w") as out, contextlib.redirect_stdout(out):
        assert main(words) == 0
"""
NOTEBOOK = """
import fpin, strategies, torch

class Tiny(fpin.Task):
    def load(self, source):
        return fpin.Data((read := super().load(source)).inputs, read.labels)

    def build_model(self, schema):
        assert isinstance(schema, fpin.Schema) and torch.zeros(1).data == 0
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10))

class Plain(fpin.Recipe):
    pass

class Mine(strategies.POLICIES["fedavg"]):
    aggregator = strategies.Median()

    def offer(self, call):
        return strategies.Offer(self.luck(call))

    def recipe(self, round, account):
        return Plain

class Keen(strategies.POLICIES["fpin-appraised"]):
    pass

for out, policy in (("mine", Mine), ("keen", Keen)):
    fpin.run(policy=policy, task=Tiny, clients=5, winners=2, rounds=2, workers=1, out=out)
"""
STUDIED = {
    released.FIRST: "fpin_cli.studies.plus_figures:WithoutRepair",
    released.LATEST: "fpin_lab.figures.plus:WithoutRepair",
}


def true_noise(out):
    clients = json.loads(Path(out, "truth.json").read_text())["clients"]
    return {account: each["noise"] for account, each in clients.items()}


def verified(fpin, out, commit):
    return fpin("ledger", out, "--verify", *["--first-release"] * (commit != released.LATEST))


@each_release
def test_simulations_open_verify_and_resume_as_they_were_recorded(fpin, releases, commit):
    """The table has a row number and a class of NA. Its run left policy and noise to defaults."""
    Path("frozen_task.py").write_text(FROZEN)
    rows = [[n, x, y, label if n % 9 else "NA"] for n, (x, y, label) in enumerate(points(300))]
    own = {"clients": 3, "samples_per_client": 0}
    cases = {
        "table": own | {"dataset": write("t.csv", "Row_ID,Size-X,y,label", rows), "policy": None},
        "frozen": own | {"dataset": write("plain.csv", "Size-X,y,label", points(300))},
        "plus": {"policy": "fpin-plus"},
        "study": {"policy": STUDIED[commit]},
    }
    cases["frozen"] |= {"task": "frozen_task:Frozen", "noise": "none"}
    if commit == released.LATEST:
        cases["appraised"] = {"policy": "fpin-appraised"}
    commands = {
        out: ["run", "--out", out, *flags(**case, rounds=2, alternatives=None)]
        for out, case in cases.items()
    }
    commands["answers"] = ["predict", "table", "t.csv", "--format", "json"]
    released.python(releases[commit], COMMANDS.format(commands))

    old, new = json.loads(Path("answers.txt").read_text()), json.loads(fpin(*commands["answers"]))
    assert [(row["prediction"], row["probability"]) for row in new] == [
        (row["prediction"], row["probability"]) for row in old
    ]
    for out in cases:
        stored, past = json.loads(Path(out, "summary.json").read_text()), books(out)
        noise, opened = true_noise(out), api.open_run(out)
        assert (opened.summary.total_paid, opened.metrics["accuracy"]) == (
            stored["total_paid"],
            stored["accuracy"],
        )
        fpin("report", out)
        assert "Verified: 2 rounds" in verified(fpin, out, commit)
        if out in ("table", "appraised"):
            later = api.run(after=opened, out=f"after-{out}", rounds=2, alternatives="none").summary
            assert later.earlier.accuracy == pytest.approx(stored["accuracy"], abs=0.03)
            for now, then in zip(later.clients, stored["clients"], strict=True):
                assert (now.appraisal or 0) <= max(then.get("appraisal") or 0, 0) + 1e-9
        opened.resume(rounds=4, workers=2)
        verdict = fpin("ledger", out, "--verify")
        assert "Verified: 4 rounds" in verdict
        assert ("left it unsigned" in verdict) == (commit == released.FIRST)
        assert {name: rows[: len(past[name])] for name, rows in books(out).items()} == past
        assert true_noise(out) == noise
    table = api.open_run("table").settings
    assert (table.policy, table.noise) == ("fpin", "symmetric")
    assert max(true_noise("table").values()) > 0


def test_a_notebooks_classes_are_found_although_their_bases_have_moved(fpin, releases):
    released.python(releases[released.LATEST], NOTEBOOK)
    for out in ("mine", "keen"):
        fpin("resume", out, "--set=rounds=3", "--set=workers=2")
        assert "Verified: 3 rounds" in fpin("ledger", out, "--verify")
        assert [each.failure for each in ledger(out).payments(3)] == [None, None]


@each_release
def test_work_that_was_delivered_before_an_upgrade_is_paid_after_it(releases, commit):
    crash = """
import contextlib, nodes
from fpin.ledger.ledger import Ledger
Ledger.commit_round = lambda *_: 1 / 0
with contextlib.suppress(ZeroDivisionError):
    nodes.deploy([nodes.Node(n) for n in range(3)], policy="fedcorr", rounds=1)
"""
    released.python(releases[commit], crash)
    assert len(list(Path("run/inbox").iterdir())) == 3
    trained = read_model(Path("run/models/round-000001.pt"))
    deploy([Node(3)], policy="fedcorr", rounds=1, resume=True)  # all three have gone
    assert [payment.failure for payment in ledger().payments()] == [None] * 3
    assert same(read_model(Path("run/model.pt")), trained)


@each_release
def test_a_deployment_and_its_nodes_go_on(fpin, releases, commit):
    market = {"policy": "fpin-plus", "test_data": "digits", "validation_samples": 50}
    market |= {"budget": 60, "trial_price": 1.1}  # two decline the trial
    own = [{}, {"epsilon": 8} if commit == released.LATEST else {}, {}]
    script = (
        f"import nodes; nodes.deploy([nodes.Node(n, **{own}[n]) for n in range(3)], **{market})"
    )
    released.python(releases[commit], script)
    nodes = [Node(n, **own[n]) for n in range(3)]
    held, spent = nodes[0].receipts(), last_standing(nodes[1].folder)
    assert "Verified: 2 rounds, 60.00 paid" in verified(fpin, "run", commit)
    assert "The books agree" in fpin("earnings", nodes[0].folder, "--against", "run")
    assert "won" in fpin("status", nodes[0].folder)
    assert "labels look wrong" in fpin("labels", nodes[0].folder)
    assert "prediction" in fpin("predict", nodes[0].folder, nodes[0].data)
    for more in ("--amount=1", "--reverse"):
        fpin("settle", "run", "--account=owner-0", "--reference=a", more)

    deploy(nodes, resume=True, **market | {"rounds": 6, "budget": 200})
    assert nodes[0].receipts()[: len(held)] == held != nodes[0].receipts()
    assert "Every receipt is signed" in fpin("earnings", nodes[0].folder)
    told = fpin("earnings", nodes[0].folder, "--against", "run")
    assert "1.00 was sent" in told
    assert "'a' was reversed" in told
    assert "Verified: 6 rounds" in fpin("ledger", "run", "--verify")
    if commit == released.LATEST:
        assert last_standing(nodes[1].folder).jobs > spent.jobs > 0


def test_a_run_with_codes_dates_and_encoders_gives_its_old_answers_and_goes_on(fpin, releases):
    rows = [
        [f"{'Good' if label else 'Bad'} {n % 9}", f"00{n % 3}", ["Red", "red", "blue"][n % 7 % 3]]
        + [f"2024-03-{1 + n % 28:02} {n % 24}:00", f"{n % 11}%", 10**6 if n == 7 else x, label]
        for n, (x, _, label) in enumerate(points(200, gap=1))
    ]
    for n in range(40):
        Path("pictures", "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * striped(n))).save(f"pictures/{'ab'[n % 2]}/{n}.png")
    own = OWN_DATA | {"rounds": 2, "encoder_precision": "float32"}
    cases = {
        write("t.csv", "text,code,colour,seen,share,x,label", rows): {
            "encoder": TEXT,
            "text_columns": "text",
        },
        "pictures": {"encoder": PICTURES, "image_size": 56},
    }
    commands = {}
    for n, (data, more) in enumerate(cases.items()):
        commands[f"run{n}"] = ["run", "--out", f"run{n}", *flags(**own, **more, dataset=data)]
        commands[f"answers{n}"] = ["predict", f"run{n}", data, "--format", "json"]
    released.python(releases[released.LATEST], COMMANDS.format(commands))
    for n in range(2):
        old, new = Path(f"answers{n}.txt").read_text(), fpin(*commands[f"answers{n}"])
        assert [row["probability"] for row in json.loads(new)] == pytest.approx(
            [row["probability"] for row in json.loads(old)], abs=2e-3
        )
        api.open_run(f"run{n}").resume(rounds=4)
        assert "Verified: 4 rounds" in fpin("ledger", f"run{n}", "--verify")
