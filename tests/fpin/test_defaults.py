"""What a user gets who has set nothing but what the data is."""

import hashlib
import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import fpin as api
from fpin import FpinError, Settings
from strategies import POLICIES, Median

from nodes import Node, deploy
from support import PROJECT, ledger, points, write

QUICK = {"workers": 1, "alternatives": "none"}
FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


@pytest.fixture
def sites():
    """Three, of very unequal size."""
    rows = [
        [*row, "a" if n % 50 < 40 else "b" if n % 50 < 48 else "c"]
        for n, row in enumerate(points(600))
    ]
    table = write("t.csv", "x,y,outcome,site", rows)
    return [f"--set=dataset={table}", "--set=label-column=outcome", "--set=client-column=site"]


def assert_as_it_is(folder, clients, winners):
    run = api.open_run(folder)
    assert (run.settings.policy, run.settings.noise) == ("fpin-appraised", "none")
    assert (run.settings.clients, run.settings.winners) == (clients, winners)
    assert run.clients["true_noise"].tolist() == [0] * clients
    assert run.clients["appraisal"].notna().all()
    assert run.metrics["accuracy"] > 0.95


def test_the_default_run_is_the_papers_market_under_our_policy_and_leaves_a_whole_folder(fpin):
    shown = fpin("run", "--out", "run", *FLAGS)
    summary, settings = json.loads(Path("run/summary.json").read_text()), ledger().settings()
    assert (settings.policy, settings.clients, settings.winners) == ("fpin-appraised", 40, 8)
    assert max(client["true_noise"] for client in summary["clients"]) > 0.5
    assert summary["accuracy"] > 0.8
    assert summary["total_paid"] == pytest.approx(sum(c["paid"] for c in summary["clients"]))
    assert summary["model_sha256"] == hashlib.sha256(Path("run/model.pt").read_bytes()).hexdigest()
    assert f"accuracy {summary['accuracy']:.1%}" in shown
    assert "client-39" in Path("run/report.html").read_text()


@pytest.mark.parametrize("in_the_checkout", [False, True])
def test_a_table_of_sites_is_run_as_it_is(fpin, sites, in_the_checkout):
    if in_the_checkout:
        shutil.copy(PROJECT / "pyproject.toml", ".")
    assert "A run can start" in fpin("check", *sites)
    fpin("run", "--out", "run", *sites, *FLAGS)
    assert_as_it_is("run", 3, 3)


def test_so_is_a_data_frame_and_a_new_app(fpin, sites):
    api.run(dataset=pd.read_csv("t.csv"), label_column="outcome", out="frame", **QUICK)
    assert_as_it_is("frame", 10, 8)
    fpin("init", "app")  # for the digits, and then pointed at the table
    fpin("run", "app/pyproject.toml", "--out", "run", *sites[:2], *FLAGS)
    assert_as_it_is("run", 10, 8)


def test_honest_clients_are_paid_although_the_model_has_nothing_left_to_learn():
    frame = pd.DataFrame({"word": [*"abcdefghijkl"] * 30, "label": [0, 1] * 180})
    run = api.run(dataset=frame, clients=3, learning_rate=0.2, trust_columns="word", **QUICK)
    assert run.payments["length"].min() == 0
    assert run.payments["failure"].isna().all()
    assert "stopped improving" in run.summary.stopped


def test_flowers_own_run_of_the_checkout_is_the_papers():
    document = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    assert document["tool"]["flwr"]["app"]["config"]["policy"] == "fpin"


@pytest.mark.parametrize(
    ("given", "noise", "clients", "winners"),
    [
        ({"noise": "pair"}, "pair", 40, 8),
        ({"noise-mean": 0.3}, "symmetric", 40, 8),
        ({"noise": "", "noise-std": 0}, "symmetric", 40, 8),
        ({"clients": 3}, "none", 3, 3),
        ({"winners": 12}, "none", 12, 12),
        ({"quorum": 9}, "none", 10, 9),
    ],
)
def test_what_is_asked_for_decides_what_is_left_open(given, noise, clients, winners):
    settings = Settings.parse({"dataset": "/t.csv", **given}).changed({})
    decided = settings.decided(settings.clients_to_deal)
    assert (decided.noise, decided.clients, decided.winners) == (noise, clients, winners)


def test_a_server_without_labelled_samples_is_told_what_to_provide_before_it_waits():
    with pytest.raises(FpinError, match="Set test-data to a file of them.*fpin-plus"):
        deploy([], policy=Settings().policy)
    assert not Path("run").exists()


def test_real_nodes_need_no_setting_for_their_number():
    nodes = [Node(n) for n in range(2)]
    deploy(nodes, policy=Settings().policy, test_data="digits", clients=0, winners=0, rounds=2)
    assert [node.failures() for node in nodes] == [[None, None]] * 2
    assert ledger().settings().noise == "none"


@pytest.mark.parametrize(
    ("attributes", "suggestion"),
    [
        ({"aggregator": "medain"}, r"Median\(\)"),
        ({"aggregator": "median"}, r"Median\(\)"),
        ({"agregator": Median()}, "aggregator"),
        ({"pricing": "critcal"}, "critical"),
    ],
)
def test_a_slip_in_a_policy_is_named_before_any_award(attributes, suggestion):
    policy = type("Slip", (POLICIES["fedavg"],), attributes)
    with pytest.raises(FpinError, match=f"Did you mean '{suggestion}'"):
        api.run(policy=policy, out="run", **QUICK)
    assert not Path("run/ledger.sqlite").exists()


@pytest.mark.parametrize(
    ("words", "suggestion"),
    [
        ("run --out run --set noise=symetric", "symmetric"),
        ("run --out run --set partition=dirichlett", "dirichlet"),
        ("run --out run --set bad_files=skipp", "skip"),
        ("run --out run --set policy=strategies:Polcy", "Policy"),
        ("init app --set policy=fedavg2", "fedavg"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(fpin, words, suggestion):
    assert f"Did you mean '{suggestion}'?" in fpin(*words.split(), fails=True)


def test_so_does_an_unknown_command(fpin, capsys):
    with pytest.raises(SystemExit, match="2"):
        fpin("ledgr", "run")
    assert "Did you mean 'ledger'?" in capsys.readouterr().err
