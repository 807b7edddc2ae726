"""An owner's node: running it, and seeing to it."""

import getpass
import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator

from client_app.node.approvals import Approvals
from client_app.node.folders import node_folders, one_node_folder
from client_app.node.loop import run_node
from client_app.node.owner_file import OwnerFile
from client_app.node.presence import FILE_NAME as PRESENCE
from client_app.node.serve import log_with_times
from client_app.privacy import FILE_NAME as SPENDING
from client_app.receipts import FILE_NAME as RECEIPTS
from client_app.status import Status, status_of
from fpin_cli.output import print_rows
from fpin_core.base.errors import printable
from fpin_core.base.money import show, to_units
from fpin_core.protocol.invitation import Invitation
from server_app.link.services import until_stopped

_UNIT = """\
[Unit]
Description=fpin node
Wants=network-online.target time-sync.target
After=network-online.target time-sync.target

[Service]
User={user}
ExecStart={command}
Restart=always
RestartSec=10
KillMode=mixed
NoNewPrivileges=true
ProtectSystem=full

[Install]
WantedBy=multi-user.target"""
MOST_ROUNDS = 10  # of the latest run, on the terminal


def node(args: Namespace) -> None:
    invitation, owner = Invitation.read(args.invitation), OwnerFile.read(args.file)
    if args.systemd:
        words = [
            sys.executable,
            "-P",
            "-m",
            "fpin_cli",
            "node",
            args.invitation.absolute(),
            owner.path,
        ]
        command = " ".join(json.dumps(str(word), ensure_ascii=False) for word in words)
        escaped = command.replace("%", "%%").replace("$", "$$")
        print(_UNIT.format(user=getpass.getuser(), command=escaped))
        return
    log_with_times()
    with until_stopped():
        run_node(owner, invitation)


def approve(args: Namespace) -> None:
    folder = one_node_folder(args.folder, [PRESENCE], "fpin node has not run there")
    approvals = Approvals(folder)
    for hash in args.hash:
        print(f"Approved: {approvals.approve(hash)}.")
    if args.hash:
        return
    for hash, text in (waiting := approvals.waiting()).items():
        command = shlex.join(["fpin", "approve", str(args.folder or folder), "--hash", hash])
        print(f"{text}\nTo allow it: {command}\n")
    if waiting:
        print("Approved code can read all that the node's user can, and can ignore epsilon.")
    else:
        print("Nothing waits for your approval.")


def status(args: Namespace) -> None:
    lack = "either the node has never started, or its state-dir is elsewhere"
    found = [*map(status_of, node_folders(args.folder, [PRESENCE, RECEIPTS, SPENDING], lack))]
    if args.format == "json":
        print(json.dumps([*map(_document, found)]))
    elif args.format == "csv":
        rows = [
            (run.name, *result) for each in found for run in each.runs for result in run.results
        ]
        print_rows(["run", "round", "won", "result"], rows, "csv")
    else:
        print("\n\n".join("\n".join(map(printable, _lines(each))) for each in found))


def _lines(status: Status) -> Iterator[str]:
    yield f"The node in {status.folder}"
    if here := status.presence:
        yield here.text + f" Since {here.since}." * bool(here.since)
    else:
        yield "It is not run by fpin node, so only its own log says whether it is connected."
    if status.alarm:
        yield f"THIS NODE REFUSES TO WORK. {status.alarm}"
    for title in status.waiting.values():
        yield f"Waiting for your approval: {title}"
    if status.waiting:
        yield f"See: fpin approve {shlex.quote(str(status.folder))}"
    yield str(status.privacy or "Privacy: no bound has been set.")
    if not status.runs:
        yield "The node has bid in no run yet."
        return
    *earlier, run = status.runs
    wins = sum(result.won for result in run.results)
    yield f"Run {run.name}: won {wins} of {len(run.results)} rounds, and earned {show(run.earned)}."
    if run.appraisal is not None:
        yield f"Your data is appraised at {run.appraisal:.2f}, where the best member's is 1."
    yield from (f"  Round {each.round}: {each.text}." for each in run.results[-MOST_ROUNDS:])
    yield from (f"An earlier run, {each.name}, earned {show(each.earned)}." for each in earlier)


def _document(status: Status) -> dict[str, object]:
    here, privacy = status.presence, status.privacy
    return {
        "folder": str(status.folder),
        "connected": here and here.connected,
        "connection": here and here.text,
        "alarm": status.alarm or None,
        "waiting": status.waiting,
        "privacy": privacy
        and {
            "epsilon": privacy.budget.epsilon,
            "delta": privacy.budget.delta,
            "spent": privacy.spent,
            "jobs": privacy.jobs,
            "used_up": privacy.used_up,
        },
        "runs": [
            {
                "run": run.name,
                "earned": to_units(run.earned),
                "appraisal": run.appraisal,
                "rounds": [result._asdict() for result in run.results],
            }
            for run in status.runs
        ],
    }
