"""Which accounts can be reached now, and at which node."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass

from flwr.serverapp import Grid

from fpin.errors import FpinError
from fpin.settings import Settings


@dataclass(frozen=True)
class Member:
    """`client` is the simulated client that the node is to play."""

    node: int
    label: str
    client: int | None = None


def members(grid: Grid, settings: Settings, simulated: Sequence[str] | None) -> dict[str, Member]:
    """In account order. Waits up to the bid deadline for `min-nodes` to be connected."""
    needed = 1 if simulated else settings.min_nodes
    give_up = time.monotonic() + settings.bid_deadline
    while len(found := connected(grid, simulated)) < needed:
        if time.monotonic() > give_up:
            raise FpinError(
                f"Only {len(found)} nodes connected within {settings.bid_deadline:g} s, "
                f"but min-nodes is {needed}."
            )
        time.sleep(0.2)
    return found


def connected(grid: Grid, simulated: Sequence[str] | None) -> dict[str, Member]:
    if simulated is None:
        found = {account_of(node.public_key): node for node in grid.get_nodes()}
        return {key: Member(found[key].node_id, found[key].name or key) for key in sorted(found)}
    # Simulated clients keep nothing in their node, so any number of nodes can share them.
    nodes = sorted(grid.get_node_ids())
    return {
        account: Member(nodes[client % len(nodes)], account, client)
        for client, account in enumerate(simulated if nodes else ())
    }


def account_of(public_key: bytes) -> str:
    """An account is its registered key, never anything that a node says of itself."""
    return f"node-{hashlib.sha256(public_key).hexdigest()[:16]}"
