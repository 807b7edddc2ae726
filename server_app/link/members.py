"""Admitting whoever has a .pub file in the link's `members` folder, and saying who is there."""

from collections.abc import Iterator
from pathlib import Path

from fpin_core.base.errors import FpinError
from fpin_core.base.files import visible
from fpin_core.base.node_keys import account_of
from fpin_core.protocol.flower_private import ControlHttpClient, control_pb2
from fpin_core.protocol.member_file import members_in, read_member_file
from server_app.link.control import nodes_of

_STATES = {
    "online": "is connected",
    "unregistered": "has been unregistered in Flower, and needs a new key to come back",
}


def roll_call(control: ControlHttpClient, folder: Path) -> Iterator[str]:
    """A line for each member, and for each file that admits nobody."""
    nodes, members = nodes_of(control), members_in(folder)
    named: dict[bytes, Path] = {}
    for file in visible(folder):
        try:
            key, admission = read_member_file(file)
        except FpinError as error:
            yield str(error)
            continue
        if named.setdefault(key, file) != file:
            yield f"{file} holds the same key as {named[key]}, so it admits nobody else."
        elif key not in nodes:
            control.RegisterNode(control_pb2.RegisterNodeRequest(public_key=key, name=file.stem))
            nodes = nodes_of(control)
        if admission:
            yield f"{file.name} agrees to {admission.rows:,} rows."
        else:
            yield f"{file.name} names no rows, so each run takes the node's word for them."
    for key, node in nodes.items():
        state = _STATES.get(node.status, "is admitted, but not connected")
        state = state if key in members else f"has no file in {folder}, so it takes no part"
        yield f"{members.get(key) or node.name or 'A node'} ({account_of(key)}) {state}."
