"""A run as the terminal shows it: a progress bar, then a closing table."""

import shlex
import sqlite3
from contextlib import ExitStack
from pathlib import Path

from fpin.data.overview import DataSummary
from fpin.errors import printable
from fpin.ledger.entries import Round
from fpin.money import exact, show, to_millionths
from fpin.progress import progress_bar
from fpin.run_folder import REPORT, SETTINGS, SUMMARY
from fpin.scores import TITLES
from fpin.settings import Settings
from fpin.summary import Summary, summary_of
from fpin_cli.output import table

MOST_ROWS = 100


def launch(settings: Settings, out: Path, link: str | None, *, resume: bool) -> None:
    with ExitStack() as stack:
        bar = None

        def begin(data: DataSummary) -> None:
            """Until now the terminal was the encoder's, for its own bar."""
            nonlocal bar
            print("\n".join(map(printable, data.lines())), end="\n\n", flush=True)
            bar = stack.enter_context(progress_bar())
            bar.add_task(settings.policy, total=settings.rounds)

        def advance(entry: Round) -> None:
            accuracy = "" if entry.accuracy is None else f"accuracy {entry.accuracy:.1%}, "
            status = f"{settings.policy}: {accuracy}spent {show(entry.spent)}"
            if bar:
                bar.update(bar.task_ids[0], completed=entry.round, description=status, refresh=True)

        try:
            if link:
                from fpin_cli.link import run_on_link

                run_on_link(settings, out, link, resume=resume, on_round=advance, on_data=begin)
            else:
                from fpin_cli.engine import run_locally

                run_locally(settings, out, resume=resume, on_round=advance, on_data=begin)
        except (KeyboardInterrupt, OSError, sqlite3.OperationalError) as error:
            if (out / SETTINGS).exists():
                command = shlex.join(
                    ["fpin", "resume", str(out), *(["--link", link] if link else [])]
                )
                error.add_note(f"Nothing is lost. Go on with: {command}")
            raise
    print(closing_table(summary_of(out), settings, out))


def closing_table(summary: Summary, settings: Settings, out: Path) -> str:
    clients = summary.clients
    if crowded := len(clients) > MOST_ROWS:
        clients = sorted(clients, key=lambda client: -client.paid)[:20]
    columns: dict[str, list[object]] = {
        "account": [client.account for client in clients],
        "name": [None if client.label == client.account else client.label for client in clients],
        "true noise": [client.true_noise for client in clients],
        "estimated noise": [client.estimated_noise for client in clients],
        "noise score": [client.noise_score for client in clients],
        "selected": [client.times_selected for client in clients],
        "failed": [client.failures or None for client in clients],
        "paid": [exact(to_millionths(client.paid), aligned=True) for client in clients],
    }
    shown = {name: cells for name, cells in columns.items() if set(cells) - {None}}
    lines = [table(list(shown), list(zip(*shown.values(), strict=True))), ""] if clients else []
    if crowded:
        lines += [f"These are the best paid; {out / SUMMARY} has all {len(summary.clients)}."]
    if summary.baseline.accuracy is not None:
        sides = {"the model": summary.metrics, "the commonest class": summary.baseline}
        rows = [[side, *map(each.shown, TITLES)] for side, each in sides.items()]
        lines += [table(["", *TITLES.values()], rows), ""]
    if summary.rounds < settings.rounds:
        lines += [f"The budget of {settings.budget:g} allows no round after {summary.rounds}."]
    accuracy = "not measured" if summary.accuracy is None else f"{summary.accuracy:.1%}"
    spent = show(to_millionths(summary.total_paid))
    lines += [f"{settings.policy}, {summary.rounds} rounds: accuracy {accuracy}, spent {spent}."]
    return "\n".join([*lines, f"Report: {out / REPORT}"])
