"""How a link or a node stands."""

import json
import shlex
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from client_app.node.folders import node_folders
from client_app.node.presence import FILE_NAME as PRESENCE
from client_app.privacy import FILE_NAME as SPENDING
from client_app.receipts import FILE_NAME as RECEIPTS
from client_app.status import Status, status_of
from fpin_cli.output import print_rows, table
from fpin_core.base.errors import printable
from fpin_core.base.money import exact, show, to_millionths, to_units
from fpin_core.protocol.invitation import is_link_folder
from server_app.link.health import Health, health_of

MOST_ROUNDS = 10  # of the latest run, on the terminal


def status(args: Namespace) -> int:
    if args.folder and is_link_folder(args.folder):
        return _of_a_link(args.folder.resolve(), args.format)
    _of_nodes(args)
    return 0


def _of_a_link(folder: Path, format: str) -> int:
    health = health_of(folder)
    header = ["name", "account", "connected", "earned", "missed_bid"]
    rows = [
        (m.name, m.account, m.connected, exact(to_millionths(m.earned), True), m.missed_bid)
        for m in health.members
    ]
    if format == "json":
        print(health.model_dump_json())
    elif format == "csv":
        print_rows(header, rows, format)
    else:
        print(*map(printable, _overview(health)), sep="\n")
        print(
            f"\n{table([*header[:-1], 'no bid, because'], rows)}" if rows else "It has no members."
        )
        if health.errors:
            print("\nThe last errors:", *health.errors, sep="\n  ")
    return int(not health.ok)


def _overview(health: Health) -> Iterator[str]:
    yield f"The link at {health.address} {'is up' if health.ok else 'needs attention'}."
    yield from (f"Problem: {each}" for each in health.problems)
    if run := health.run:
        spent = f"{show(to_millionths(run.spent))} {run.currency}".strip()
        budget = "" if run.budget is None else f" of {show(to_millionths(run.budget))}"
        state = "is running" if run.running else "is not running"
        yield f"{run.folder} {state}: round {run.round} of {run.rounds}, {spent}{budget} spent."


def _of_nodes(args: Namespace) -> None:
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
