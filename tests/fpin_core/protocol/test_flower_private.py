"""Flower may move its private names in any release. This fails first if it does."""

import ast
import inspect

import pytest

from fpin.engines.local import LocalGrid
from fpin_core.base.own_code import TOP, source_files
from fpin_core.protocol import flower_private as flower

PUBLIC = {"flwr.app", "flwr.clientapp", "flwr.serverapp", "flwr.serverapp.strategy", "flwr.common"}
PUBLIC |= {"flwr.common.constant"}


def test_no_other_file_imports_one():
    strays = []
    for file in set(source_files()) | set((TOP / "fpin_cli").rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or each.name for each in node.names]
                strays += [file.name for n in names if n.startswith("flwr") and n not in PUBLIC]
    assert set(strays) == {"flower_private.py"}


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (flower.HttpGrid, "_runtime_client"),
        (flower.ControlHttpClient, "ListRuns ListNodes RegisterNode from_server_address"),
        (flower.FleetHttpClient, "ActivateNode DeactivateNode SendNodeHeartbeat GetRun GetFab"),
        (flower.FleetHttpClient, "PullMessages PullObject PushMessages PushObject"),
        (flower.FleetHttpClient, "ConfirmMessageReceived"),
        (flower.HttpGrid(token="t")._runtime_client, "PullMessages PullObject"),
        (flower.runtime_pb2.PullAppMessagesResponse(), "messages_list message_object_trees"),
        (flower.fleet_pb2.PushMessagesResponse(), "objects_to_push session_id"),
        (flower.control_pb2.ListRunsResponse(), "run_dict"),
    ],
)
def test_what_is_used_of_each_is_still_there(owner, names):
    assert [name for name in names.split() if not hasattr(owner, name)] == []


def test_a_download_still_takes_its_limits():
    taken = inspect.signature(flower.pull_and_inflate_object_from_tree).parameters
    assert {"max_time", "max_tries_per_object", "initial_backoff", "backoff_cap"} <= taken.keys()


def test_every_name_is_there_and_a_link_is_told_from_other_grids():
    assert [name for name in flower.__all__ if not hasattr(flower, name)] == []
    assert flower.is_link(flower.HttpGrid(token="t"))
    assert not flower.is_link(LocalGrid())
