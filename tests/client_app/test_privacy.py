"""What a private node lets out, and what it says that this has cost."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest import mock

import dp_accounting
import numpy as np
import pytest
import torch
from flwr.app import Context, Message, RecordDict

import client_app
from client_app.privacy import last_standing
from fpin_core.base.errors import FpinError
from fpin_core.config.settings import Settings
from fpin_core.data.agreement import agree
from fpin_core.data.sources import open_store
from fpin_core.data.store import Samples
from fpin_core.learning.accounting import Release
from fpin_core.learning.learner import Learner
from fpin_core.learning.recipes.private_sgd import PrivateSgd
from fpin_core.ledger.signing import Checkpoint
from fpin_core.ledger.verify import first_difference
from fpin_core.protocol import messages
from fpin_core.protocol.flower_private import become_server
from fpin_core.protocol.messages import Request, pack
from fpin_core.protocol.records import to_record, to_weights
from server_app.report.summary import summary_of
from strategies.transport.broadcast import EXHAUSTED

from nodes import Node, deploy
from support import books, fail_once, ledger, points, run, same, write

BUDGET = {"epsilon": 3, "private-jobs": 3}  # one for all tests, as finding its noise takes seconds
MARKET = {"policy": "fpin-appraised", "model": "linear", "test_data": "digits", "patience": 0}

# Every field of every reply, and why the bound covers it. A new field must be added here.
NOISED = "it follows from releases that the accountant counts"
FIXED = "no sample can change it"
SALTED = "it is a hash under a secret salt, and is given once"
UNSENT = "a private node leaves it empty"
FIELDS = {
    "token": FIXED,
    "round": FIXED,
    "manifest": FIXED,
    "trains_alone": UNSENT,
    "receipts_held": FIXED,
    "log_size": FIXED,
    "log_root": FIXED,
    "kept": FIXED,
    "first_lost": FIXED,
    "claims": FIXED,
    "next_bid": NOISED,
    "bid": NOISED,
    "samples": NOISED,
    "privacy_spent": FIXED,
    "private": FIXED,
    "stands": FIXED,
    "commitment": SALTED,
    "loss_sum": NOISED,
    "importance": NOISED,
    "correct": FIXED,
    "survey": FIXED,
    "details": UNSENT,
    "errors": UNSENT,
    "alone": UNSENT,
    "model": NOISED,
    "notes": FIXED,
}


class Operator:
    """Sends a node whatever it likes."""

    def __init__(self, node, source="digits"):
        become_server("flwr-serverapp")
        self.node, self.settings = node, Settings(model="linear")
        self.schema = agree([open_store(source, self.settings).manifest])
        self.model = Learner(self.settings, self.schema).weights()

    def ask(self, kind, notes=None, **more):
        fields = {"token": "t", "run": "r", "round": 1, "account": "a", "hold_out": True}
        fields |= {"settings": self.settings.for_real_nodes(), "data_schema": self.schema, **more}
        content = pack(Request(**fields), to_record(self.model), notes and to_record(notes))
        context = Context(1, 2, self.node.config, RecordDict(), {})
        with mock.patch("client_app.own_site.ProofChecker") as checker:  # it keeps no books
            checker().take.return_value = Checkpoint("r", 1, "0" * 64, "", "")
            return client_app.app(Message(content, 2, kind), context)

    def train(self, **more):
        return to_weights(self.ask("train", **more).content["model"])

    def everything(self):
        """By kind of message and field, with all that a server can ask for."""
        most = {"details": True, "survey": True, "alone": True, "recipe": "robust-fl"}
        most |= {"next_bid": True}
        kinds = [*client_app.app._registered_funcs]
        assert len(kinds) == 6
        sent = {}
        for kind in kinds:
            reply = self.ask(kind.removesuffix(".default"), {"centres": np.ones(3)}, **most)
            for name, record in reply.content.items():
                parts = json.loads(record["json"]) if name == "body" else {name: record}
                assert name != "body" or set(record) == {"json"}
                sent |= {(kind, field): value for field, value in parts.items()}
        return sent


def private(number=0, **more):
    return Node(number, **BUDGET, **more)


def second_opinion(folder):
    accountant = dp_accounting.pld.PLDAccountant()
    with closing(sqlite3.connect(folder / "privacy.sqlite")) as db:
        for noise, rate, steps in db.execute("SELECT noise, rate, steps FROM releases"):
            gaussian = dp_accounting.GaussianDpEvent(noise)
            accountant.compose(dp_accounting.PoissonSampledDpEvent(rate, gaussian), steps)
    return accountant.get_epsilon(1e-5)


def test_every_field_of_every_reply_is_listed():
    replies = [c for c in vars(messages).values() if isinstance(c, type)]
    fields = {f for c in replies if issubclass(c, messages.Reply) for f in c.model_fields}
    assert fields | {"model", "notes"} == FIELDS.keys()


def test_all_that_a_private_node_sends_follows_from_its_counted_releases():
    """A second node has other data, but the first one's releases. Nothing may tell them apart."""
    first = private(0, **{"cost-per-sample": 0.01})
    sent = Operator(first).everything()
    assert {FIELDS[field] for (_, field), value in sent.items() if value} == {NOISED, FIXED}
    second = private(1, **{"cost-per-sample": 0.01, "cost": first.config["cost"]})
    with np.load(second.data) as data:
        np.savez(second.data, x=data["x"][:37], y=data["y"][:37] % 3)
    second.folder.mkdir()
    shutil.copy(first.folder / "privacy.sqlite", second.folder)
    assert Operator(second).everything() == sent
    open_nodes = [Node(0, **{"state-dir": "open-0"}), Node(1, **{"state-dir": "open-1"})]
    one, other = (Operator(node).ask("query.describe").content for node in open_nodes)
    assert one["body"] != other["body"]


def test_a_private_nodes_commitment_shows_neither_its_data_nor_a_change_to_it():
    def commitment(node):
        return json.loads(Operator(node).ask("query.bid", commit=True).content["body"]["json"])[
            "commitment"
        ]

    first = commitment(node := private())
    assert commitment(private(**{"state-dir": "other"})) != first
    with np.load(node.data) as data:
        np.savez(node.data, x=data["x"][1:], y=data["y"][1:])
    assert commitment(node) == first != ""


def test_the_reported_epsilon_agrees_with_a_second_accountant_and_is_never_passed():
    operator = Operator(node := private())
    for job in range(1, 4):
        operator.train(round=job)
        standing = last_standing(node.folder)
        assert standing.spent == pytest.approx(second_opinion(node.folder) + 0.01, abs=0.01)
        assert (standing.jobs, standing.used_up) == (job, job == 3)
    assert 2.95 < standing.spent <= 3
    assert operator.ask("train", round=4).error.code == messages.PRIVACY_SPENT


def test_a_repeated_round_costs_nothing_but_another_model_in_it_is_another_job():
    operator = Operator(node := private())
    first = operator.train()
    assert same(operator.train(), first)
    assert last_standing(node.folder).jobs == 1
    operator.model = first
    operator.train()
    assert last_standing(node.folder).jobs == 2


def test_a_job_that_crashes_sends_nothing_and_costs_nothing(monkeypatch):
    operator = Operator(node := private())
    fail_once(monkeypatch, PrivateSgd, "train", MemoryError(), at=1, after=True)
    assert operator.ask("train").has_error()
    assert last_standing(node.folder).jobs == 0


def test_two_nodes_with_the_same_data_and_seed_draw_other_noise():
    twins = [private(0, **{"state-dir": name}) for name in ("one", "other")]
    assert not same(*(Operator(node).train() for node in twins))


def sgd(samples, learner, noise, steps=1, secret=b""):
    """The change to the model, in units of what one sample may add."""
    start = learner.weights()
    release = Release(noise, 1.0, steps)
    recipe = PrivateSgd(learner, samples, 1, 0, release=release, size=100, secret=secret)
    unit = recipe.stride / 100
    recipe.train()
    change = [(learner.weights()[name] - start[name]).ravel() for name in start]
    learner.load(start)
    return np.concatenate(change) / unit


@pytest.mark.parametrize("model", ["linear", "mlp", "cnn"])
@pytest.mark.parametrize("odd", [200, 1e6, 1e38, np.nan])
def test_one_sample_adds_at_most_the_clip_however_odd_it_is(model, odd):
    store = open_store("digits", settings := Settings(model=model))
    learner = Learner(settings, schema := agree([store.manifest]))
    some = store.everything(schema).take(slice(9))
    inputs = some.read().astype(np.float32)
    inputs[-1] = odd
    whole = Samples.of(inputs, some.labels)
    added = np.linalg.norm(sgd(whole, learner, 0) - sgd(whole.take(slice(-1)), learner, 0))
    assert added <= 1.001
    assert added > 0.5 or odd != 200


def test_a_schema_of_another_shape_cannot_spread_one_sample_over_a_batch():
    store = open_store(write("t.csv", "x,y,label", points(40)), settings := Settings())
    some = store.everything(schema := agree([store.manifest])).take(slice(4))
    learner = Learner(settings, schema.model_copy(update={"shape": (4, 4, 2)}))
    assert not sgd(some, learner, 0).any()


def test_a_model_that_dp_sgd_cannot_take_is_named_and_costs_nothing(monkeypatch):
    operator = Operator(node := private())
    monkeypatch.setattr(torch.nn.Linear, "forward", lambda _, inputs: inputs.sum().item())
    assert operator.ask("train").error.code == messages.NO_PRIVATE_TRAINING
    assert last_standing(node.folder).jobs == 0


def test_the_noise_is_as_large_as_the_accountant_is_told():
    store = open_store("digits", settings := Settings(model="mlp"))
    learner = Learner(settings, schema := agree([store.manifest]))
    hidden = sgd(store.everything(schema).take(slice(0)), learner, 2.5)[:16000]
    assert (hidden.mean(), hidden.std()) == pytest.approx((0, 2.5), abs=0.06)


def test_a_schema_that_fails_on_a_few_rows_does_not_show_that_they_exist():
    rows = [[*row, "rare" if n < 5 else "common"] for n, row in enumerate(points(60))]
    operator = Operator(private(data=(data := write("t.csv", "x,y,label,kind", rows))), data)
    x, y, kind = operator.schema.used
    trap = kind.model_copy(update={"categories": ("common", *"abcdefgh", "rare")})
    guess = x.model_copy(update={"kind": "category", "categories": ("77",)})
    for round, columns in enumerate([(x, y, trap), (guess, y, kind)], 1):
        schema = operator.schema.model_copy(update={"columns": columns})
        assert operator.ask("train", round=round, data_schema=schema).has_content()
        open_node = Operator(Node(0, data=data, **{"state-dir": "open"}), data)
        assert open_node.ask("train", data_schema=schema, hold_out=False).has_error() == (
            round == 1
        )


def test_spending_lasts_across_runs_and_a_spent_node_stops_bidding_but_has_been_paid():
    nodes = [private(0), Node(1), Node(2)]
    deploy(nodes, **MARKET, rounds=2, out="first")
    deploy(nodes, **MARKET, rounds=3)
    assert [(each.payment > 0) for each in nodes[0].receipts()] == [True] * 3
    assert [(a.round, a.cause) for a in ledger().absences()] == [(2, EXHAUSTED), (3, EXHAUSTED)]
    assert "private, and are not counted: owner-0" in str(ledger().facts()["data"])
    for key in BUDGET:
        del nodes[0].config[key]
    assert Operator(nodes[0]).ask("query.bid").error.code == messages.WRONG_NODE_SETTINGS


@pytest.mark.parametrize(
    "lost", ["the file", "the file's last jobs", "the folder's", "the machine's"]
)
def test_deleting_or_restoring_the_privacy_file_does_not_reset_what_was_spent(lost, caplog):
    market = MARKET | {"policy": "fedavg"}
    deploy(nodes := [private(0), Node(1)], **market, rounds=1)
    folder, home = nodes[0].folder, Path(".fpin")
    for place in (folder, home):
        shutil.copytree(place, f"old-{place.name}")
    deploy(nodes, **market, rounds=2, resume=True)
    spent = last_standing(folder)
    (folder / "privacy.sqlite").unlink()
    if lost == "the file":
        shutil.rmtree(home)
    elif lost == "the file's last jobs":
        shutil.copy(f"old-{folder.name}/privacy.sqlite", folder)
    for place in {"the folder's": [folder], "the machine's": [folder, home]}.get(lost, ()):
        shutil.rmtree(place)
        shutil.copytree(f"old-{place.name}", place)
    assert last_standing(folder) == spent or lost == "the machine's"  # there the books must tell
    deploy(nodes, **market, rounds=5, resume=True)
    assert nodes[0].failures() == [None] * 3
    assert len({bid.samples for n in (1, 3) for bid in ledger().bids(n)} - {100}) <= 1
    assert "They count as spent" in caplog.text


def test_a_simulation_repeats_and_ends_well_when_every_budget_is_used_up():
    market = {"policy": "fpin-appraised", "model": "linear", "patience": 0, "noise": "none"}
    market |= {**BUDGET, "clients": 3, "samples_per_client": 400, "rounds": 20, "cost_max": 2}
    summary = run(**market)
    assert (summary.rounds, summary.stopped) == (3, "Every member's privacy budget is used up.")
    assert [(each.times_selected, each.failures) for each in summary.clients] == [(3, 0)] * 3
    assert summary.accuracy > 0.6
    assert first_difference(ledger()) is None
    run("again", **market | {"rounds": 2})
    run("again", resume=True, **market)
    assert books("again") == books()
    assert summary_of(Path("again")).stopped == summary.stopped


@pytest.mark.parametrize(
    ("nodes", "settings", "message"),
    [
        (BUDGET, {}, "all of these are private: owner-0. Give the server test-data"),
        ({}, {"epsilon": 3}, "a real node's privacy is set by its owner"),
        ({"epsilon": 0}, {}, "its node settings are wrong"),
        ({"delta": 1e-6}, {}, "its node settings are wrong"),
        ({**BUDGET, "train-alone": True}, {}, "its node settings are wrong"),
    ],
)
def test_settings_that_would_promise_what_they_cannot_keep_are_refused(nodes, settings, message):
    with pytest.raises(FpinError, match=message):
        deploy([Node(0, **nodes)], **settings)
