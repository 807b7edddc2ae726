"""What a node is told, and what its owner sees of it."""

import json
import logging
from pathlib import Path

import numpy as np
import pytest

from fpin_core.config.settings import Settings

from nodes import Node, deploy

MARKET = {"model": "linear", "test_data": "digits", "max_bid": 5, "winners": 1, "rounds": 3}


def test_each_round_has_one_result_in_the_log_and_in_the_status(fpin, caplog):
    winner, loser, dear = nodes = [Node(0, cost=1), Node(1, cost=4.5), Node(2, cost=6)]
    with caplog.at_level(logging.INFO, "flwr"):
        deploy(nodes, **MARKET, policy="mcp")
        deploy(nodes, **MARKET, policy="mcp", resume=True)
    results = {
        winner: "won, and paid 4.50 for a bid of 1",
        loser: "lost: others were ranked above your bid of 4.50",
        dear: "lost: your bid of 6 is above the limit of 5",
    }
    for node, result in results.items():
        lines = [f"Round {round}: {result}." for round in (1, 2, 3)]
        assert [line for line in caplog.messages if result in line] == lines
        assert fpin("status", node.folder).split("\n  ")[1:] == [*lines[:2], f"{lines[2]}\n"]
    assert "won 3 of 3 rounds, and earned 13.50" in fpin("status", winner.folder)
    [status] = json.loads(fpin("status", dear.folder, "--format", "json"))
    assert (status["connected"], status["runs"][0]["earned"]) == (None, 0)


def test_an_owner_sees_its_appraisal_and_the_price_of_a_first_job(fpin):
    clean, noisy, dear = nodes = [Node(0), Node(1), Node(2, cost=3)]
    with np.load(noisy.data) as data:
        np.savez(
            noisy.data, x=data["x"], y=np.where(np.arange(100) % 2, data["y"], data["y"][::-1])
        )
    deploy(nodes, **MARKET | {"rounds": 1}, policy="fpin-appraised", price=25)
    assert "appraised at 1.00" in fpin("status", clean.folder)
    assert "appraised at 0." in fpin("status", noisy.folder)
    assert "your bid of 3 is above the posted price of 2.50" in fpin("status", dear.folder)


def test_a_node_predicts_from_its_own_folder_once_it_has_a_trained_model(fpin):
    node, market = Node(0), MARKET | {"policy": "fedavg", "rounds": 1}
    deploy([node], **market)
    assert "only the untrained model" in fpin("predict", node.folder, node.data, fails=True)
    ours = fpin("predict", node.folder, node.data, "--model", "run/model.pt")
    assert ours == fpin("predict", "run", node.data)
    deploy([node], **market | {"rounds": 2}, resume=True)
    Path("a.toml").write_text(f'data = "{node.data.name}"\ncost = 1\nstate-dir = "state0"')
    assert fpin("predict", "a.toml", node.data) == ours  # round 2 began with round 1's model


def test_nodes_are_sent_no_money_no_seed_and_no_path():
    Path("secret-place").mkdir()
    np.savez(test := Path("secret-place/test.npz").absolute(), **np.load(Node(5).data))
    changes = {"test_data": str(test), "budget": 77777, "seed": 88888, "data_dir": str(test.parent)}
    grid = deploy([Node(0), Node(1)], **MARKET | changes)
    for _, request in grid.sent:
        text = request.model_dump_json(exclude={"proofs", "data_schema", "token", "due"})
        assert not any(secret in text for secret in ("77777", "88888", "secret-place", "max-bid"))
        assert json.loads(request.settings)["model"] == "linear"


@pytest.mark.parametrize(("changes", "seed"), [({}, None), ({"task": "mine:Task"}, 7)])
def test_only_a_users_own_code_is_sent_the_seed_and_an_encoders_folder_only_by_name(changes, seed):
    sent = json.loads(Settings(seed=7, encoder="/srv/models/mini", **changes).for_real_nodes())
    assert (sent.get("seed"), sent["encoder"]) == (seed, "folder:mini")
