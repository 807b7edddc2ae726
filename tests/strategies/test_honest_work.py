"""A winner that does its part is paid, and a member that cannot bid is seen."""

import json
import time
from functools import partial
from pathlib import Path
from threading import Event, Timer

import pytest
from flwr.app import Error, Message
from flwr.common.constant import ErrorCode

from fpin_cli.commands.runs import closing_table
from fpin_core.base.errors import FpinError
from fpin_core.ledger.entries import AUCTION, UNRATED
from fpin_core.ledger.ledger import Ledger
from fpin_core.protocol.messages import OVERDUE
from strategies.transport import broadcast, waiting

from nodes import Node, deploy, on
from support import fail_once, ledger

MARKET = {"policy": "fedavg", "test_data": "digits", "local_epochs": 1}


def test_a_download_that_blocks_holds_up_no_other_and_is_given_up_in_the_end(monkeypatch):
    monkeypatch.setattr(waiting, "GRACE", 1.0)
    uploads = {"slow": Event(), "endless": Event()}

    def download(name, seconds):
        if name in uploads:
            uploads[name].wait(60)
        return [name]

    def look(names):
        return {name: partial(download, name) for name in names if name != "silent"}

    replies = waiting.side_by_side(look, ["endless", "slow", "silent", "punctual"], 0.01)
    assert next(replies) == "punctual"
    time.sleep(0.05)  # past the deadline
    uploads["slow"].set()
    assert list(replies) == ["slow"]
    uploads["endless"].set()


def test_a_reply_that_came_while_the_server_was_busy_is_not_late():
    there = ["first"]
    replies = waiting.side_by_side(
        lambda names: {n: lambda _, n=n: [n] for n in names if n in there}, ["first", "next"], 0.5
    )
    assert next(replies) == "first"
    there.append("next")
    time.sleep(0.6)
    assert list(replies) == ["next"]


def test_a_message_outlives_its_deadline_but_a_node_starts_no_work_that_is_overdue(monkeypatch):
    nodes, seen = [Node(0)], []
    nodes[0].tamper = lambda message, reply: seen.append((message, reply)) or [reply]
    deploy(nodes, rounds=1, **MARKET)
    assert min(message.metadata.ttl for message, _ in seen) > 3600
    monkeypatch.setattr(broadcast, "GRACE", -1)
    deploy(nodes, rounds=2, resume=True, quorum=1, **MARKET)
    assert seen[-1][1].error.code == OVERDUE


def crashed_with_open_awards(monkeypatch, nodes):
    fail_once(monkeypatch, Ledger, "record_awards", KeyboardInterrupt(), at=2, after=True)
    with pytest.raises(KeyboardInterrupt):
        deploy(nodes, rounds=2, **MARKET)


def test_after_a_resume_a_winner_has_until_the_deadline_to_reconnect(monkeypatch):
    crashed_with_open_awards(monkeypatch, nodes := [Node(n) for n in range(3)])
    errors = [Error(ErrorCode.NODE_UNAVAILABLE)] * 2  # the link still lists a node that is gone
    nodes[1].tamper = on(
        "query.settle", lambda m, r: [Message(errors.pop(), reply_to=m) if errors else r]
    )
    nodes[0].online = False
    nodes[2].tamper = on(
        "train", lambda _, r: Timer(0.3, setattr, [nodes[0], "online", True]).start() or [r]
    )
    deploy(nodes, rounds=2, resume=True, train_deadline=60, **MARKET)
    assert [node.failures() for node in nodes] == [[None, None]] * 3
    assert not errors


def test_and_one_that_stays_away_fails_at_the_deadline(monkeypatch):
    crashed_with_open_awards(monkeypatch, nodes := [Node(n) for n in range(2)])
    nodes[0].online = False
    deploy(nodes, rounds=2, resume=True, **MARKET)
    assert [node.failures()[1] for node in nodes] == ["the node was offline", None]


@pytest.mark.parametrize(("cost", "next_round"), [(99, AUCTION), (1, UNRATED)])
def test_a_node_that_missed_a_survey_fills_an_empty_seat_and_is_asked_again(cost, next_round):
    nodes = [Node(0), Node(1), Node(2, cost=cost)]
    nodes[0].tamper = on("evaluate", lambda m, r: [] if m.metadata.group_id == "7" else [r])
    deploy(nodes, **MARKET | {"policy": "fpin-plus", "winners": 2, "rounds": 9})
    bids = [bid for n in (8, 9) for bid in ledger().bids(n) if bid.account == nodes[0].account]
    assert [bid.standing for bid in bids] == [next_round, AUCTION]
    assert len(ledger().awards(8)) == 2


def test_the_operator_sees_every_node_that_did_not_bid_and_nothing_of_its_data(fpin, caplog):
    Path("patients.csv").write_text("name,label\nMs Private,\n")
    Path("never.py").write_text("def cost(round, samples):\n    return None\n")
    nodes = [Node(0), Node(1, data=str(Path("patients.csv").absolute())), Node(2, cost=-1), Node(3)]
    nodes += [Node(4, **{"cost": None, "cost-function": f"{Path('never.py').absolute()}:cost"})]
    leave = lambda _: setattr(nodes[3], "online", False)  # noqa: E731
    deploy(nodes, rounds=2, bid_every=2, report=True, on_round=leave, **MARKET)
    expected = {
        "owner-1": ("its data could not be read", [1, 2]),
        "owner-2": ("its node settings are wrong", [1, 2]),
        "owner-3": ("it was not connected", [2]),
        "owner-4": ("it chose to sit the round out", [1, 2]),
    }
    absences = json.loads(Path("run/summary.json").read_text())["absences"]
    assert {each["label"]: (each["cause"], each["rounds"]) for each in absences} == expected
    assert len(ledger().absences()) == 7
    assert "no bid from owner-1: its data could not be read" in caplog.text
    for shown in (closing_table(Path("run")), Path("run/report.html").read_text()):
        assert all(name in shown and cause in shown for name, (cause, _) in expected.items())
    stored = b"".join(file.read_bytes() for file in Path("run").rglob("*.*"))
    assert b"patients" not in stored
    assert b"Private" not in stored


def test_a_run_in_which_fewer_than_min_nodes_could_ever_bid_does_not_end_well(fpin):
    with pytest.raises(FpinError, match=r"min-nodes is 2.*owner-1 \(its data could not be read"):
        deploy([Node(0), Node(1, data="nowhere.csv")], rounds=2, min_nodes=2, **MARKET)
    assert Path("run/model.pt").exists()
    assert "Verified: 2 rounds" in fpin("ledger", "run", "--verify")
