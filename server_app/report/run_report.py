"""report.html: what was spent and what it bought, whose data looks noisy, and why each was paid."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from fpin_core.base.extras import lacking
from fpin_core.base.files import write_whole
from fpin_core.base.money import to_millionths
from fpin_core.base.page import render
from fpin_core.config.settings import Settings
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import REPORT
from fpin_core.ledger.statement import Line, statement
from mechanism import flag_noisy
from server_app.report.alternatives import read_alternatives
from server_app.report.books import Books
from server_app.report.diagnostics import read_diagnostics
from server_app.report.run_template import TEMPLATE
from server_app.report.summary import NO_BETTER, summarise

MOST_LINES = 20_000  # of all statements together; past that, each shows its latest
MOST_COLUMNS = 12  # of the confusion matrix; with more classes, the worst are listed first
NOISY_RATE = 0.5


def write_report(folder: Path) -> Path:
    with Ledger.snapshot(folder) as ledger:
        settings, summary = ledger.settings(), summarise(ledger)
        seen = summary, read_diagnostics(folder, summary.rounds)
        books = Books(ledger.rounds(), summary.clients, statement(ledger), settings.budget, *seen)
        simulated, spent = ledger.facts()["simulated"], ledger.spent()
    known = [client for client in books.clients if books.noise(client) is not None]
    known.sort(key=lambda client: books.noise(client) or 0)
    books = replace(books, clients=known + [c for c in books.clients if books.noise(c) is None])
    statements: dict[str, list[Line]] = defaultdict(list)
    for line in books.lines:
        statements[line.account].append(line)
    classes, recalls = summary.data.classes if summary.data else [], summary.metrics.recall.items()
    defaults, shown = Settings().model_dump(), settings if simulated else settings.without_truth()
    page = render(
        TEMPLATE,
        title=f"A paid federation under {settings.policy}",
        settings=settings,
        changed={
            key: value
            for key, value in shown.model_dump().items()
            if value != defaults[key] and key not in ("reading", "encoder-digest")
        },
        simulated=simulated,
        summary=summary,
        titles=summary.metrics.titles,
        diagnostics=books.diagnostics,
        no_better=NO_BETTER,
        alternatives=read_alternatives(folder, summary.rounds),
        confusion=classes if len(classes) <= MOST_COLUMNS else (),
        recalls=recalls if len(classes) <= MOST_COLUMNS else sorted(recalls, key=lambda r: r[1]),
        books=books,
        spent=spent,
        budget=to_millionths(settings.budget) if math.isfinite(settings.budget) else None,
        labels={client.account: client.label for client in books.clients},
        statements=statements,
        latest=max(MOST_LINES // max(len(statements), 1), 1),
        failures=_failures(books),
        noisy=_noisy(books),
        correlation=None if math.isnan(summary.noise_correlation) else summary.noise_correlation,
        charts=_charts(books),
        no_charts=lacking("plots"),
    )
    write_whole(folder / REPORT, page)
    return folder / REPORT


def _charts(books: Books) -> dict[str, dict[str, str]]:
    """The page is worth having without them."""
    if lacking("plots") or not books.rounds[-1].round:
        return {}
    from server_app.report import charts

    return charts.by_section(books)


def _noisy(books: Books) -> list[str]:
    """The accounts that stand out, noisiest first."""
    known = {c.account: noise for c in books.clients if (noise := books.noise(c)) is not None}
    values = list(known.values())
    if books.estimates or books.appraised:
        return [account for account in known if known[account] > NOISY_RATE][::-1]
    flags = values and flag_noisy(values)
    return [account for account, flag in zip(known, flags, strict=True) if flag][::-1]


def _failures(books: Books) -> dict[tuple[str, str], list[int]]:
    """The rounds in which each account failed, by reason."""
    rounds: dict[tuple[str, str], list[int]] = defaultdict(list)
    for line in books.lines:
        if line.failure:
            rounds[line.account, line.failure].append(line.round)
    return dict(sorted(rounds.items(), key=lambda item: -len(item[1])))
