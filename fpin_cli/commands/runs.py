"""Making a run, and writing out what it gave."""

from argparse import Namespace
from pathlib import Path

from fpin.api import runs
from fpin_cli.given import assignments, given_values
from fpin_cli.output import table, warn
from fpin_core.base.errors import listed, printable
from fpin_core.base.money import exact, show, to_millionths
from fpin_core.data.overview import DataSummary
from fpin_core.ledger.run_folder import REPORT, SUMMARY, settings_to_resume
from server_app.report.alternatives import read_alternatives
from server_app.report.run_report import write_report
from server_app.report.summary import NO_BETTER, summary_of

MOST_INPUTS = 40
MOST_ROWS, MOST_ABSENT = 100, 20


def run(args: Namespace) -> int:
    after = {"after": args.after} if args.after else {}
    runs.run(out=args.out, link=args.link, on_data=print_data, **given_values(args) | after)
    return _close(args.out)


def resume(args: Namespace) -> int:
    runs.Run(args.folder).resume(link=args.link, on_data=print_data, **assignments(args.set))
    return _close(args.folder)


def _close(out: Path) -> int:
    print(closing_table(out))
    if useless := summary_of(out).beats_guessing is False:
        warn(NO_BETTER)
    return int(useless)


def report(args: Namespace) -> None:
    print(write_report(args.folder))


def export(args: Namespace) -> None:
    description = runs.open_run(args.folder).export(args.out)
    rows = [
        [
            each["name"],
            each["type"],
            " × ".join(map(str, each["shape"])),
            listed(each.get("categories", ()), 5) or each["meaning"],
        ]
        for each in description["inputs"]
    ]
    print(table(["input", "type", "shape", "holds"], rows[:MOST_INPUTS]))
    if len(rows) > MOST_INPUTS:
        print(f"and {len(rows) - MOST_INPUTS} more")
    classes = description["classes"]
    more = f"and probabilities of {listed(classes)}" if classes else "in the label's own unit"
    print(printable(f"Outputs: prediction, {more}."))
    print(f"Wrote {args.out}. Its metadata has the whole description, under the key fpin.")


def print_data(data: DataSummary) -> None:
    print("\n".join(map(printable, data.lines())), end="\n\n", flush=True)


def closing_table(out: Path) -> str:
    summary, settings = summary_of(out), settings_to_resume(out, {})
    clients, valued = summary.clients, summary.valued
    if crowded := len(clients) > MOST_ROWS:
        clients = sorted(clients, key=lambda client: -client.paid)[:20]
    columns: dict[str, list[object]] = {
        "account": [client.account for client in clients],
        "name": [None if client.label == client.account else client.label for client in clients],
        "true noise": [client.true_noise for client in clients],
        "estimated noise": [client.estimated_noise for client in clients],
        "rows": [client.rows for client in clients],
        "appraisal": [None if valued else client.appraisal for client in clients],
        "quality": [client.quality for client in clients],
        "overlap": [c.overlap if (c.overlap or 1) > 1 else None for c in clients],
        "worth": [client.worth for client in clients],
        "weight": [client.weight for client in clients],
        "noise score": [None if summary.appraised else client.noise_score for client in clients],
        "selected": [client.times_selected for client in clients],
        "failed": [client.failures or None for client in clients],
        "paid": [exact(to_millionths(client.paid), aligned=True) for client in clients],
    }
    shown = {name: cells for name, cells in columns.items() if set(cells) - {None}}
    lines = [table(list(shown), list(zip(*shown.values(), strict=True))), ""] if clients else []
    if crowded:
        lines += [f"These are the best paid; {out / SUMMARY} has all {len(summary.clients)}."]
    if absences := summary.absences:
        silent = [[each.label, len(each.rounds), each.cause] for each in absences[:MOST_ABSENT]]
        more = [f"{out / SUMMARY} has all {len(absences)}."] * (len(absences) > MOST_ABSENT)
        lines += [table(["no bid from", "rounds", "because"], silent), *more, ""]
    if summary.baseline.loss is not None:
        sides = {"the model": summary.metrics, summary.guess: summary.baseline}
        sides |= {"the earlier model": summary.earlier} if summary.earlier else {}
        titles = summary.metrics.titles
        rows = [[side, *map(each.shown, titles)] for side, each in sides.items()]
        lines += [table(["", *titles.values()], rows), ""]
    lines += [f"Notice: {printable(notice)}" for notice in summary.notices]
    if (alternatives := read_alternatives(out, summary.rounds)) and alternatives.rows:
        lines += [alternatives.verdict(summary.metrics)]
    if summary.stopped and summary.rounds < settings.rounds:
        lines += [f"Stopped after round {summary.rounds}. {printable(summary.stopped)}"]
    elif summary.rounds < settings.rounds:
        lines += [f"The budget of {settings.budget:g} allows no round after {summary.rounds}."]
    accuracy = "not measured" if summary.accuracy is None else f"{summary.accuracy:.1%}"
    score = f"accuracy {accuracy}"
    if summary.data and summary.data.amount:
        score = (
            f"R² {'not measured' if summary.metrics.r2 is None else summary.metrics.shown('r2')}"
        )
    spent = show(to_millionths(summary.total_paid))
    lines += [f"{settings.policy}, {summary.rounds} rounds: {score}, spent {spent}."]
    return "\n".join([*lines, f"Report: {out / REPORT}"])
