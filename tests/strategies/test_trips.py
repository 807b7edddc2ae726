"""A real round asks little of the link: one trip, and few parts in a message."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from client_app.status import status_of
from fpin_core.ledger.verify import first_difference
from fpin_core.protocol import joining
from fpin_core.protocol.flower_private import get_all_nested_objects
from fpin_core.protocol.messages import BID, TRAIN
from strategies.round import standing_bids
from strategies.round.early_bids import EarlyBids

from nodes import Node, NodeGrid, deploy, on
from support import ledger

MARKET = {"policy": "mcp", "test_data": "digits", "local_epochs": 1, "winners": 2, "rounds": 5}
QUICK = MARKET | {"bid_deadline": 30}


class Watched(NodeGrid):
    """It notes the last committed round at each push, and the number of parts in each order."""

    def __init__(self, nodes):
        super().__init__(nodes)
        self.pushed_by, self.parts = {}, []

    def push_messages(self, messages):
        if (round := int(messages[0].metadata.group_id)) > 1:
            self.pushed_by[messages[0].metadata.message_type, round] = ledger().last_round().round
        orders = [each for each in messages if each.metadata.message_type == TRAIN]
        self.parts += [len(get_all_nested_objects(each)) for each in orders]
        return super().push_messages(messages)


def priced_by_round(number):
    file = Path(f"by_round{number}.py").absolute()
    file.write_text(f"def cost(round, samples):\n    return 1 + (round + {number}) % 4\n")
    return Node(number, **{"cost": None, "cost-function": f"{file}:cost"})


def asked_for_bids(grid):
    return Counter(request.round for kind, request in grid.sent if kind == BID)


def test_the_next_bids_come_while_a_round_trains_and_change_nothing_in_the_books():
    nodes = [priced_by_round(n) for n in range(4)]
    grid = deploy(Watched(nodes), **QUICK)
    assert asked_for_bids(grid) == {1: 4, 2: 4, 3: 2, 4: 2, 5: 2}
    assert grid.pushed_by[BID, 3] == grid.pushed_by[TRAIN, 2] == 1
    assert first_difference(ledger()) is None
    for node in nodes:
        assert node.receipts() == ledger().receipts(node.account)
        told = [result.text[:4] for result in status_of(node.folder).runs[-1].results]
        assert len(told) == 5
        assert set(told) == {"won,", "lost"}
    slow = deploy(Watched(nodes), out="slow", **MARKET, bid_deadline=1e-9)
    assert asked_for_bids(slow) == dict.fromkeys(range(1, 6), 4)
    assert ledger().payments() == ledger("slow").payments()
    assert all(ledger().bids(n) == ledger("slow").bids(n) for n in range(1, 6))


def test_a_bid_that_has_waited_too_long_is_asked_for_again(monkeypatch):
    take = EarlyBids.take

    def after_a_long_round(early, grid):
        early._began -= 60 * (ledger().last_round().round == 2)
        return take(early, grid)

    monkeypatch.setattr(EarlyBids, "take", after_a_long_round)
    grid = deploy([priced_by_round(n) for n in range(3)], **QUICK)
    assert asked_for_bids(grid) == {1: 3, 2: 3, 3: 1 + 3, 4: 3, 5: 1}


def test_standing_bids_are_renewed_early_only_when_they_end():
    grid = deploy([priced_by_round(n) for n in range(3)], **QUICK, bid_every=2)
    assert asked_for_bids(grid) == {1: 3, 3: 1, 5: 1}


def test_a_fixed_price_is_asked_once_and_changes_nothing_in_the_books():
    nodes = [Node(n) for n in range(6)]
    assert asked_for_bids(deploy(nodes, **QUICK)) == {1: 6, 2: 2}
    assert first_difference(ledger()) is None
    for node in nodes:
        assert node.receipts() == ledger().receipts(node.account)
        assert len(status_of(node.folder).runs[-1].results) == 5
    deploy(nodes, out="slow", **MARKET, bid_deadline=1e-9)
    assert ledger().payments() == ledger("slow").payments()
    assert all(ledger().bids(n) == ledger("slow").bids(n) for n in range(1, 6))


def test_a_new_price_counts_after_a_job_or_once_the_old_one_has_stood_its_time(monkeypatch):
    nodes, clock = [Node(n) for n in range(4)], SimpleNamespace(now=0)
    monkeypatch.setattr(standing_bids, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def change(entry):
        if entry.round == 1:
            nodes[0].config["cost"], nodes[3].config["cost"] = 1.1, 0.5
        clock.now += QUICK["bid_deadline"] * (entry.round == 3)

    deploy(nodes, on_round=change, **QUICK)
    bids = {n: [b.bid for r in range(1, 6) for b in ledger().bids(r) if b.account == node.account]
            for n, node in enumerate(nodes)}  # fmt: skip
    assert bids[0] == [1_000_000] + [1_100_000] * 4
    assert bids[3] == [1_750_000] * 3 + [500_000] * 2
    assert not any(each.failure for each in ledger().payments())


def test_a_former_winner_gets_its_receipt_though_its_bid_stands():
    nodes, held = [Node(n) for n in range(6)], []

    def look(entry):
        settled = [each for each in ledger().payments() if each.round < entry.round - 1]
        held.append(sum(len(node.receipts()) for node in nodes) >= len(settled))

    deploy(nodes, on_round=look, **QUICK | {"policy": "fedavg", "rounds": 7})
    assert held == [True] * 7
    assert len({each.account for each in ledger().payments()}) > 3


def test_a_price_that_fails_costs_no_winner_its_pay_and_a_lost_early_bid_costs_no_round():
    Path("failing.py").write_text("def cost(round, samples):\n    return 1 / (round != 3)\n")
    nodes = [Node(0, **{"cost": None, "cost-function": f"{Path('failing.py').absolute()}:cost"})]
    Path("dear.py").write_text("def cost(round, samples):\n    return 1.5\n")
    dear = {"cost": None, "cost-function": f"{Path('dear.py').absolute()}:cost"}
    nodes += [Node(1), Node(2, **dear)]
    lost = []
    nodes[2].tamper = on(
        BID, lambda m, r: [r] if lost or m.metadata.group_id != "3" else lost.append(m) or []
    )
    deploy(nodes, **QUICK | {"bid_deadline": 3})
    assert lost
    assert [receipt.round for receipt in nodes[0].receipts() if not receipt.failure] == [1, 2, 4, 5]
    assert ledger().absences() == [(3, nodes[0].account, "its node settings are wrong")]


def test_a_small_model_travels_in_no_part_of_its_own():
    assert set(deploy(Watched([Node(0), Node(1)]), **MARKET | {"rounds": 1}).parts) == {3}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: data, None),
        (lambda data: data[:-1], "the model cannot be decoded"),
        (lambda data: b"\xff" * 8 + data[8:], "the model cannot be decoded"),
        (lambda data: "text", "the model cannot be decoded"),
        (lambda data: data * 2, "the model is too large"),
        (
            lambda data: data.replace(b"0.weight", b"X.weight"),
            "the model has missing or extra arrays",
        ),
        (lambda data: data.replace(b"<f4", b"<i4"), "the model has a wrong shape or type"),
    ],
)
def test_a_joined_model_is_checked_like_any_other(change, reason):
    def send_as_one(_, reply):
        (piece,) = joining.pieces_of(reply.content["model"])
        reply.content = joining.joined(reply.content, [{"model": change(piece["model"])}])
        return [reply]

    nodes = [Node(0), Node(1)]
    nodes[0].tamper = on(TRAIN, send_as_one)
    deploy(nodes, **MARKET | {"rounds": 1})
    assert nodes[0].failures() == [reason]


def test_a_large_model_arrives_whole_in_several_pieces(monkeypatch):
    deploy(nodes := [Node(0), Node(1)], out="whole", **MARKET | {"rounds": 1})
    monkeypatch.setattr(joining, "IN_BODY", 1000)
    monkeypatch.setattr(joining, "PIECE", 9000)
    assert min(deploy(Watched(nodes), **MARKET | {"rounds": 1}).parts) > 13
    assert Path("run/model.pt").read_bytes() == Path("whole/model.pt").read_bytes()
