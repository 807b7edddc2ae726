"""Admitting whoever has a .pub file in the link's `members` folder, and saying who is there."""

from collections.abc import Iterator
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from fpin_core.base.errors import FpinError
from fpin_core.base.files import read_text, visible
from fpin_core.base.node_keys import account_of
from fpin_core.protocol.flower_private import (
    ControlHttpClient,
    NodeInfo,
    control_pb2,
    public_key_to_bytes,
)

_STATES = {
    "online": "is connected",
    "unregistered": "has been expelled, and needs a new key to come back",
}


def roll_call(control: ControlHttpClient, folder: Path) -> Iterator[str]:
    """A line for each member, and for each file that admits nobody."""
    nodes = _nodes(control)
    named: dict[bytes, Path] = {}
    for file in visible(folder):
        try:
            key = _public_key(file)
        except FpinError as error:
            yield str(error)
            continue
        if named.setdefault(key, file) != file:
            yield f"{file} holds the same key as {named[key]}, so it admits nobody else."
        elif key not in nodes:
            control.RegisterNode(control_pb2.RegisterNodeRequest(public_key=key, name=file.stem))
            nodes = _nodes(control)
    for key, node in nodes.items():
        state = _STATES.get(node.status, "is admitted, but not connected")
        line = f"{node.name or 'A member'} ({account_of(key)}) {state}."
        if key not in named and node.status != "unregistered":
            expel = f"FLWR_HOME={folder.parent} flwr supernode unregister {node.node_id} fpin"
            line += f" It has no file in {folder}. To expel it for good: {expel}"
        yield line


def _nodes(control: ControlHttpClient) -> dict[bytes, NodeInfo]:
    found = control.ListNodes(control_pb2.ListNodesRequest()).nodes_info
    return {node.public_key: node for node in found}


def _public_key(file: Path) -> bytes:
    try:
        key = load_ssh_public_key(read_text(file, "UTF-8").strip().encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise FpinError(f"{file} admits nobody: it is not the .pub file that fpin node writes.")
    return public_key_to_bytes(key)
