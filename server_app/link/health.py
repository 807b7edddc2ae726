"""How a link stands, for its operator or a monitor."""

import ssl
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import psutil
from pydantic import BaseModel

from fpin_core.base.errors import FpinError, listed
from fpin_core.base.files import is_full, is_held
from fpin_core.base.money import to_units
from fpin_core.base.node_keys import account_of
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import is_running
from fpin_core.protocol.invitation import FILE_NAME, Invitation
from fpin_core.protocol.member_file import MEMBERS, members_in
from server_app.link.control import control_of, nodes_of, runs_of
from server_app.link.credentials import RENEWED_WITH, days_left
from server_app.link.folder import runs_in
from server_app.link.logs import LOG, last_lines
from server_app.link.services import NGINX, SUPEREXEC, SUPERLINK
from server_app.link.supervisor import LOCK, PID

MOST_ERRORS = 5


class Member(BaseModel):
    """`earned` and the cause of a `missed_bid` are those of the latest run."""

    name: str
    account: str
    connected: bool
    earned: float = 0.0
    missed_bid: str | None = None


class Run(BaseModel):
    """`round` is the last that is committed."""

    folder: Path
    running: bool
    round: int
    rounds: int
    spent: float
    budget: float | None
    currency: str


class Health(BaseModel):
    """It is `ok` if there are no `problems`. `errors` are the log's last, however old."""

    version: int = 1
    address: str
    ok: bool = False
    problems: list[str] = []
    certificate_days: int
    members: list[Member]
    run: Run | None = None
    errors: list[str]


def health_of(folder: Path) -> Health:
    invitation, online, problems = Invitation.read(folder / FILE_NAME), set[bytes](), []
    if not is_held(folder / LOCK):
        problems.append("fpin link is not running.")
    else:
        try:
            with control_of(folder) as control:
                online = {key for key, node in nodes_of(control).items() if node.status == "online"}
                problems += _broken_off(runs_of(control))
        except httpx.HTTPError as error:
            problems.append(f"{SUPERLINK} does not answer: {str(error).splitlines()[0]}.")
        problems += _programs(folder, invitation)
    health = Health(
        address=invitation.address,
        certificate_days=int(days_left(folder)),
        members=[
            Member(name=name, account=account_of(key), connected=key in online)
            for key, name in members_in(folder / MEMBERS).items()
        ],
        errors=last_lines(folder / LOG, MOST_ERRORS, r"ERROR|\[(emerg|alert|crit)\]"),
    )
    if away := [each.name for each in health.members if not (each.connected or problems)]:
        problems.append(f"These members are not connected: {listed(away)}.")
    for run in runs_in(folder)[-1:]:
        with suppress(FpinError), Ledger.snapshot(run) as ledger:  # it may have been moved
            _add_run(health, ledger)
    health.problems = [*problems, *_running_out(folder, health)]
    health.ok = not health.problems
    return health


def _broken_off(runs: list[Any]) -> Iterator[str]:
    """A run that fpin itself has stopped, with a cause, is among the log's errors."""
    for run in runs[-1:]:
        if run.sub_status == "failed" and "fpin: " not in run.details:
            yield f"The last run broke off ({run.details}). Go on with fpin resume."


def _programs(folder: Path, invitation: Invitation) -> Iterator[str]:
    trust = ssl.create_default_context(cadata=invitation.certificate)
    try:
        httpx.get(f"https://127.0.0.1:{invitation.port}/", verify=trust, trust_env=False)
    except httpx.HTTPError as error:
        yield f"{NGINX} does not answer: {error}."
    with suppress(psutil.Error):
        children = psutil.Process(int((folder / PID).read_text())).children()
        alive = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
        if not any("flower-superexec" in " ".join(each.cmdline()) for each in alive):
            yield f"{SUPEREXEC} is not running."


def _add_run(health: Health, ledger: Ledger) -> None:
    settings, last, folder = ledger.settings(), ledger.last_round().round, ledger.path.parent
    health.run = Run(
        folder=folder,
        running=is_running(folder),
        round=last,
        rounds=settings.rounds,
        spent=to_units(ledger.spent()),
        budget=settings.budget if settings.budget < float("inf") else None,
        currency=settings.currency,
    )
    causes = {each.account: each.cause for each in ledger.absences(last)}
    for member in health.members:
        member.earned = to_units(sum(each.payment for each in ledger.all_receipts(member.account)))
        member.missed_bid = causes.get(member.account)


def _running_out(folder: Path, health: Health) -> Iterator[str]:
    for place in [folder, *([health.run.folder] if health.run else [])]:
        if is_full(place):
            yield f"The disk that holds {place} is full."
    if health.certificate_days < RENEWED_WITH and not (folder / "ca.key").exists():
        yield (
            f"The certificate has {health.certificate_days} days left, and no ca.key to renew it "
            "with. Delete config.toml, restart the link, and send every owner the new invitation."
        )
