"""A simulation's clients, as the Strategy sees them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from flwr.app import Context, Error, Message, RecordDict
from flwr.serverapp import Grid

import client_app
from fpin.base.errors import FpinError
from fpin.base.seeds import Seed
from fpin.config.groups import MarketSettings
from fpin.config.settings import Settings
from fpin.ledger.run_folder import RunFolder
from fpin.protocol.flower_private import set_id
from fpin.protocol.messages import SIMULATION_FAILED, SimulatedClient
from strategies.transport.roster import Member, Roster


def deliver(message: Message) -> Message:
    """Neither app changes a message that it is given, so nothing needs copying."""
    return client_app.app(message, Context(1, message.metadata.dst_node_id, {}, RecordDict(), {}))


class SimulatedRoster(Roster):
    """A simulated client keeps nothing in its node, so any number of nodes can share them.

    The accounts in `away` are not connected.
    """

    poll_seconds, take_turns, may_leave, want_proofs = 0.02, True, False, False

    def __init__(self, accounts: Sequence[str], run_folder: Path) -> None:
        self.accounts, self.run_folder = accounts, str(run_folder.absolute())
        self.away: set[str] = set()

    def connected(self, grid: Grid) -> dict[str, Member]:
        nodes, found = sorted(grid.get_node_ids()), {}
        for client, account in enumerate(self.accounts if nodes else ()):
            if account not in self.away:
                played = SimulatedClient(client=client, run_folder=self.run_folder)
                address = {"simulated_client": played, "classes": ()}  # its node knows the classes
                found[account] = Member(nodes[client % len(nodes)], account, address)
        return found

    def members(self, grid: Grid, settings: MarketSettings) -> dict[str, Member]:
        return super().members(grid, settings.model_copy(update={"min_nodes": 1}))

    def settings_to_send(self, settings: Settings) -> str:
        return settings.for_nodes()

    def facts(self) -> dict[str, Any]:
        return {"run": "simulation", "simulated": True}

    def seed(self, folder: RunFolder) -> Seed:
        return folder.settings.seed

    def answers_for(self, messages: Sequence[Message]) -> Iterator[Message] | None:
        """A bid is answered in less time than it takes to reach a worker, or one of Ray's."""
        if not all(each.metadata.message_type.startswith("query") for each in messages):
            return None
        for number, message in enumerate(messages):
            set_id(message, f"query-{number}")
        return map(deliver, messages)

    def failed(self, account: str, round: int, error: Error) -> None:
        if error.code == SIMULATION_FAILED:
            raise FpinError(f"Simulated {account} failed in round {round}: {error.reason}")
