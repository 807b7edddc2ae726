"""Which accounts can be reached now, and at which node."""

import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from flwr.app import Error
from flwr.serverapp import Grid

from fpin_core.base.errors import FpinError
from fpin_core.base.files import flower_home
from fpin_core.base.node_keys import account_of
from fpin_core.base.seeds import Seed
from fpin_core.config.groups import MarketSettings
from fpin_core.config.settings import Settings
from fpin_core.ledger.entries import Admission
from fpin_core.ledger.run_folder import SECRET, RunFolder
from fpin_core.protocol.invitation import is_link_folder
from fpin_core.protocol.member_file import MEMBERS, admissions_in, members_in
from fpin_core.protocol.messages import Reply, Request


@dataclass(frozen=True)
class Member:
    """Every request to it carries its `address`, in a roster whose members share nodes."""

    node: int
    label: str
    address: Mapping[str, Any] = field(default_factory=dict)


class Roster:
    """The nodes of a SuperLink. A subclass can offer the Strategy other members."""

    poll_seconds = 0.25
    take_turns = False  # if they queue for the same cores, a deadline runs from the latest reply
    may_leave = True  # so what they deliver must outlast a crash of the server
    want_proofs = True  # they do not take the server's word for their awards and payments
    behind_a_link = True  # where each part of a message costs a request, so arrays go joined
    answers: tuple[str, ...] = ()  # the kinds of message that need not be sent

    def connected(self, grid: Grid) -> dict[str, Member]:
        """The members, in account order."""
        removed = self.removed(found := self.reachable(grid))
        return {account: each for account, each in found.items() if account not in removed}

    def removed(self, accounts: Iterable[str]) -> set[str]:
        """On an `fpin link`, those that have no member's file now."""
        if not (self.may_leave and is_link_folder(home := flower_home())):
            return set()
        return set(accounts) - {*map(account_of, members_in(home / MEMBERS))}

    def reachable(self, grid: Grid) -> dict[str, Member]:
        """With those that are `removed`, who are still due their receipts."""
        found = {account_of(node.public_key): node for node in grid.get_nodes()}
        return {key: Member(found[key].node_id, found[key].name or key) for key in sorted(found)}

    def members(self, grid: Grid, settings: MarketSettings) -> dict[str, Member]:
        """Waits up to the bid deadline for `min-nodes` to be connected."""
        give_up = time.monotonic() + settings.bid_deadline
        while len(found := self.connected(grid)) < settings.min_nodes:
            if time.monotonic() > give_up:
                raise FpinError(
                    f"Only {len(found)} nodes connected within {settings.bid_deadline:g} s, "
                    f"but min-nodes is {settings.min_nodes}."
                )
            time.sleep(0.2)
        return found

    def admissions(self) -> Mapping[str, Admission]:
        """What the operator has agreed to. Any other member is taken at its node's first word."""
        return admissions_in(flower_home() / MEMBERS)

    def settings_to_send(self, settings: Settings, objective: str) -> str:
        """A node's own labels may be too few to show the `objective`."""
        return settings.model_copy(update={"objective": objective}).for_real_nodes()

    def facts(self) -> dict[str, Any]:
        """What a new ledger records of them. Receipts are kept under the name of the `run`."""
        return {"run": secrets.token_hex(8), "simulated": False}

    def seed(self, folder: RunFolder) -> Seed:
        """For the policy's draws, which no member may foresee."""
        return folder.secret(self.new_secret)

    def early_seed(self, out: Path) -> Seed:
        """The same, before anything is written in `out`."""
        return (out / SECRET).read_text() if (out / SECRET).exists() else self.new_secret

    @cached_property
    def new_secret(self) -> str:
        return secrets.token_hex(32)

    def answer(self, kind: str, requests: Sequence[Request]) -> list[Reply | Error]:
        """For the kinds of message that it `answers`."""
        raise NotImplementedError

    def failed(self, account: str, round: int, error: Error) -> None:
        """Told of each error that a member returns. Raising here stops the run."""
