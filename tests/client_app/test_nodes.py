import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from client_app.node_config import NodeConfig
from fpin_core.base.errors import FpinError
from fpin_core.base.money import UNIT
from fpin_core.protocol.messages import SimulatedClient

from nodes import Node, deploy, on
from support import PROJECT, ledger


def test_a_cost_can_be_fixed_per_sample_or_the_owners_function():
    Path("price.py").write_text(
        "def cost(round, samples):\n    return None if round == 2 else samples / 25\n"
    )
    nodes = [Node(0, cost=2), Node(1, **{"cost": 1, "cost-per-sample": 0.02}), Node(2)]
    nodes[2].config |= {"cost": None, "cost-function": f"{Path('price.py').absolute()}:cost"}
    deploy(nodes, rounds=2, test_data="digits")
    first, second = ({bid.account: bid.bid / UNIT for bid in ledger().bids(n)} for n in (1, 2))
    assert [first[node.account] for node in nodes] == [2, 3, 4]
    assert nodes[2].account not in second


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"cots": 1}, "Did you mean 'cost'"),
        ({"cost": -1}, "cost"),
        ({"cost": "a"}, "cost"),
        ({}, "needs"),
    ],
)
def test_a_bad_node_config_names_its_cause(config, message):
    with pytest.raises(FpinError, match=message):
        NodeConfig.parse({"data": "x", **config})


def test_a_server_with_no_data_evaluates_on_the_nodes_held_out_samples():
    deploy([Node(number) for number in range(4)], rounds=8)
    assert {bid.samples for bid in ledger().bids(1)} == {75}
    assert ledger().last_round().accuracy > 0.8


def test_a_node_that_lacks_two_classes_uses_the_federations_indices():
    nodes = [Node(0, cost=0.1), Node(1, cost=9), Node(2, cost=9)]
    with np.load(nodes[0].data) as data:
        x, y = data["x"][data["y"] > 1], data["y"][data["y"] > 1]
    np.savez(nodes[0].data, x=x, y=y)
    deploy(nodes, policy="mcp", winners=1, rounds=12, test_data="digits")
    assert {award.account for award in ledger().awards()} == {nodes[0].account}
    assert 0.6 < ledger().last_round().accuracy < 0.81


def test_a_nodes_error_text_stays_on_the_node(caplog):
    nodes, errors = [Node(0), Node(1, data="/private/patients.csv")], []
    nodes[1].tamper = lambda message, reply: errors.append(reply.error.reason) or [reply]
    deploy(nodes, rounds=1)
    assert set(errors) == {"see the node's log"}
    assert "/private/patients.csv does not exist" in caplog.text


def test_an_account_is_its_key_whatever_its_name_or_node_id():
    nodes = [Node(0), Node(1)]
    nodes[1].name = nodes[0].name
    deploy(nodes, rounds=1)
    nodes[0].id = 99
    deploy(nodes, rounds=2, resume=True)
    assert ledger().labels() == {node.account: "owner-0" for node in nodes}
    assert [len(node.receipts()) for node in nodes] == [2, 2]


def test_a_node_that_was_away_or_lost_its_disk_gets_every_receipt(fpin):
    nodes = [Node(number) for number in range(3)]

    def upset(entry):
        nodes[0].online = entry.round not in (1, 2, 3)
        if entry.round == 3:
            shutil.rmtree(nodes[1].folder)

    deploy(nodes, on_round=upset)
    assert [len(node.receipts()) for node in nodes] == [1, 4, 4]
    assert all(node.receipts() == ledger().receipts(node.account) for node in nodes)
    shown = json.loads(fpin("earnings", nodes[1].folder, "--format", "json"))
    assert [row["payment"] for row in shown] == [
        each.payment / UNIT for each in nodes[1].receipts()
    ]
    assert f"owes {nodes[0].account} 1.00" in fpin("earnings", nodes[0].folder)
    assert "no receipts.sqlite" in fpin("earnings", fails=True)


@pytest.mark.parametrize("lost_after", [2, 4])
def test_a_node_that_lost_its_disk_gets_its_receipts_back_without_winning_again(lost_after):
    nodes = [Node(0, cost=1), Node(1, cost=2)]

    def upset(entry):
        nodes[0].config["cost"] = 9
        if entry.round == lost_after:
            assert nodes[0].receipts()
            shutil.rmtree(nodes[0].folder)

    deploy(nodes, policy="mcp", winners=1, on_round=upset)
    assert [receipt.round for receipt in nodes[0].receipts()] == [1]


def test_a_node_away_at_the_end_gets_its_receipts_from_a_resume():
    nodes = [Node(0), Node(1)]
    deploy(nodes, rounds=1, on_round=lambda _: setattr(nodes[0], "online", False))
    assert nodes[0].receipts() == []
    nodes[0].online = True
    deploy(nodes, rounds=1, resume=True)
    assert nodes[0].receipts() == ledger().receipts(nodes[0].account) != []


def test_without_a_quorum_the_model_stays_and_those_who_delivered_are_paid():
    nodes = [Node(number) for number in range(3)]
    nodes[0].tamper = lambda m, r: (
        [] if (m.metadata.message_type, m.metadata.group_id) == ("train", "2") else [r]
    )
    deploy(nodes, rounds=3, quorum=3)
    models = [entry.model_sha256 for entry in ledger().rounds()]
    assert models[0] != models[1] == models[2] != models[3]
    assert sorted(bool(payment.amount) for payment in ledger().payments(2)) == [False, True, True]


def test_a_failed_awards_reservation_is_released():
    nodes = [Node(0, cost=1), Node(1, cost=2)]
    nodes[0].tamper = on("train", lambda message, reply: [])
    deploy(nodes, policy="fedavg", budget=10, rounds=2)
    assert [ledger().terms(round).available / UNIT for round in (1, 2)] == [10, 8]


def test_too_few_nodes_get_a_message():
    with pytest.raises(FpinError, match="Only 1 nodes connected.*min-nodes is 2"):
        deploy([Node(0)], min_nodes=2)


def test_standing_bids_bring_a_round_down_to_one_trip():
    nodes = [Node(number) for number in range(3)]
    grid = deploy(nodes, rounds=6, bid_every=3, test_data="digits")
    assert sorted({request.round for kind, request in grid.sent if kind == "query.bid"}) == [1, 4]
    assert all(node.receipts() == ledger().receipts(node.account) for node in nodes)


def test_a_deployments_draws_come_from_a_secret_that_nodes_never_see():
    nodes, scores = [Node(number) for number in range(3)], []
    for _ in range(2):
        shutil.rmtree("run", ignore_errors=True)
        grid = deploy(nodes, policy="fedavg", rounds=1)
        scores.append([bid.score for bid in ledger().bids(1)])
    assert scores[0] != scores[1]
    assert Path("run/secret").read_text() not in repr(grid.sent)
    assert Path("run/secret").stat().st_mode & 0o077 == 0


def test_a_real_node_and_a_real_server_load_nothing_of_the_simulation():
    script = "import sys, client_app.work, server_app.main; print(*sys.modules)"
    assert "client_app.simulation" not in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )


def test_answering_a_bid_loads_neither_torch_nor_the_simulation():
    node = Node(0)
    request = dict(deploy([node], rounds=1, test_data="digits").sent)["query.bid"]
    shutil.rmtree(node.folder)  # it has seen later checkpoints than this request's
    request.simulated_client = SimulatedClient(client=0, run_folder="run")  # it has its own data
    script = f"""
import sys, client_app
from flwr.app import Context, Message, RecordDict
from fpin_core.protocol.messages import Request, pack
from flwr.supercore.task_identity import TaskIdentity as Identity
Identity.run_id = Identity.node_id = Identity.task_id = 1
message = Message(pack(Request.model_validate_json(sys.argv[1])), 1, "query.bid")
reply = client_app.app(message, Context(1, 1, {node.config!r}, RecordDict(), {{}}))
heavy = "torch", "polars", "client_app.simulation"
print(reply.content["body"]["json"], any(map(sys.modules.get, heavy)))
"""
    command, env = (
        [sys.executable, "-c", script, request.model_dump_json()],
        {**os.environ, "PYTHONPATH": str(PROJECT)},
    )
    reply, heavy = subprocess.check_output(command, text=True, env=env).split()
    assert '"bid":1000000,"samples":100,' in reply
    assert heavy == "False"
