"""A simulation's clients, as the Strategy sees them."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from flwr.app import Error
from flwr.serverapp import Grid

from client_app.main import bid_for, settings_in
from client_app.simulation.site import SimulatedSite, book_in
from fpin_core.base.errors import FpinError
from fpin_core.base.seeds import Seed
from fpin_core.config.groups import MarketSettings
from fpin_core.config.settings import Settings
from fpin_core.ledger.entries import Admission
from fpin_core.ledger.run_folder import RunFolder
from fpin_core.protocol.messages import (
    BID,
    SETTLE,
    SIMULATION_FAILED,
    Reply,
    Request,
    SimulatedClient,
)
from strategies.transport.roster import Member, Roster


class SimulatedRoster(Roster):
    """A simulated client keeps nothing in its node, so any number of nodes can share them.

    The accounts in `away` are not connected.
    """

    poll_seconds, take_turns = 0.02, True
    may_leave = want_proofs = behind_a_link = False
    answers = (BID, SETTLE)  # in less time than a message takes to make

    def __init__(self, admissions: Mapping[str, Admission], run_folder: Path, store: Path) -> None:
        self.store, self._admissions = str(store), admissions
        self.accounts, self.run_folder = list(admissions), str(run_folder.absolute())
        self.away: set[str] = set()

    def reachable(self, grid: Grid) -> dict[str, Member]:
        nodes, found = sorted(grid.get_node_ids()), {}
        for client, account in enumerate(self.accounts if nodes else ()):
            if account not in self.away:
                played = SimulatedClient(
                    client=client, run_folder=self.run_folder, store=self.store
                )
                address = {"simulated_client": played, "classes": ()}  # its node knows the classes
                found[account] = Member(nodes[client % len(nodes)], account, address)
        return found

    def members(self, grid: Grid, settings: MarketSettings) -> dict[str, Member]:
        return super().members(grid, settings.model_copy(update={"min_nodes": 1}))

    def admissions(self) -> Mapping[str, Admission]:
        return self._admissions

    def settings_to_send(self, settings: Settings, objective: str) -> str:
        return settings.model_dump_json(exclude={"currency", "signing_key", "payer"})

    def facts(self) -> dict[str, Any]:
        return {"run": "simulation", "simulated": True}

    def seed(self, folder: RunFolder) -> Seed:
        return folder.settings.seed

    def answer(self, kind: str, requests: Sequence[Request]) -> list[Reply | Error]:
        """By the ClientApp's own code. One transaction keeps all of the receipts."""
        settings, book = settings_in(requests[0].settings), book_in(Path(self.run_folder))
        with book.open(write=True) if any(each.receipts for each in requests) else nullcontext():
            return [_answer(kind, request, settings) for request in requests]

    def failed(self, account: str, round: int, error: Error) -> None:
        if error.code == SIMULATION_FAILED:
            raise FpinError(f"Simulated {account} failed in round {round}: {error.reason}")


def _answer(kind: str, request: Request, settings: Settings) -> Reply | Error:
    try:
        site = SimulatedSite.of(request, settings, {})
        return bid_for(request, site) if kind == BID else site.acknowledge(request)
    except Exception as error:
        return SimulatedSite.error_for(error, kind)
