"""Asking a SuperLink of its nodes and its runs."""

import os
from pathlib import Path
from typing import Any

from fpin_core.base.offline import loopback_past_any_proxy
from fpin_core.config.settings_file import read_toml
from fpin_core.protocol import flower_private as flower
from fpin_core.protocol.invitation import LINK_NAME


def control_of(home: Path, name: str = LINK_NAME) -> flower.ControlHttpClient:
    """By its `name` in that Flower home. Each `flwr` command would take seconds to start."""
    entry = read_toml(home / "config.toml")["superlink"][name]
    insecure = entry.get("insecure", False)
    file = "" if insecure else entry.get("root-certificates")
    authority = Path(file).expanduser().read_bytes() if file else None
    os.environ.update(loopback_past_any_proxy())
    return flower.ControlHttpClient.from_server_address(entry["address"], insecure, authority, [])


def nodes_of(control: flower.ControlHttpClient) -> dict[bytes, flower.NodeInfo]:
    """By their keys."""
    found = control.ListNodes(flower.control_pb2.ListNodesRequest()).nodes_info
    return {node.public_key: node for node in found}


def runs_of(control: flower.ControlHttpClient) -> list[Any]:
    """Flower's statuses, the oldest first."""
    found = control.ListRuns(flower.control_pb2.ListRunsRequest()).run_dict.values()
    return [run.status for run in sorted(found, key=lambda run: run.pending_at)]
