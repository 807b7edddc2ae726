"""report.html: what was spent and what it bought, whose data looks noisy, and why each was paid."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from fpin.base.files import write_whole
from fpin.base.money import to_millionths
from fpin.config.settings import Settings
from fpin.ledger.ledger import Ledger
from fpin.ledger.run_folder import REPORT
from fpin.ledger.scores import TITLES
from fpin.ledger.statement import Line, statement
from fpin.report import charts
from fpin.report.alternatives import read_alternatives
from fpin.report.charts import Books, drawn
from fpin.report.page import compiled, render
from fpin.report.run_template import TEMPLATE
from fpin.report.summary import summarise
from mechanism import flag_noisy

MOST_LINES = 20_000  # of all statements together; past that, each shows its latest
MOST_COLUMNS = 12  # of the confusion matrix; with more classes, the worst are listed first
NOISY_RATE = 0.5
_SMALL = (3.7, 3.0)


def get_ready() -> None:
    """Load the fonts and compile the page, which the first report would otherwise wait for."""
    drawn(lambda axes, _: axes.set_title("0"), Books([], [], [], 0), _SMALL)
    compiled(TEMPLATE)


def write_report(folder: Path) -> Path:
    with Ledger.snapshot(folder) as ledger:
        settings, summary = ledger.settings(), summarise(ledger)
        books = Books(ledger.rounds(), summary.clients, statement(ledger), settings.budget)
        simulated = ledger.facts()["simulated"]
    known = [client for client in books.clients if books.noise(client) is not None]
    known.sort(key=lambda client: books.noise(client) or 0)
    books = replace(books, clients=known + [c for c in books.clients if books.noise(c) is None])
    statements: dict[str, list[Line]] = defaultdict(list)
    for line in books.lines:
        statements[line.account].append(line)
    classes, recalls = summary.data.classes if summary.data else [], summary.metrics.recall.items()
    defaults = Settings().model_dump()
    page = render(
        TEMPLATE,
        title=f"A paid federation under {settings.policy}",
        settings=settings,
        changed={
            key: value for key, value in settings.model_dump().items() if value != defaults[key]
        },
        simulated=simulated,
        summary=summary,
        titles=TITLES,
        alternatives=read_alternatives(folder, summary.rounds),
        confusion=classes if len(classes) <= MOST_COLUMNS else (),
        recalls=recalls if len(classes) <= MOST_COLUMNS else sorted(recalls, key=lambda r: r[1]),
        books=books,
        budget=to_millionths(settings.budget) if math.isfinite(settings.budget) else None,
        labels={client.account: client.label for client in books.clients},
        statements=statements,
        latest=max(MOST_LINES // max(len(statements), 1), 1),
        failures=_failures(books),
        noisy=_noisy(books),
        correlation=None if math.isnan(summary.noise_correlation) else summary.noise_correlation,
        charts=_charts(books) if summary.rounds else None,
    )
    write_whole(folder / REPORT, page)
    return folder / REPORT


def _charts(books: Books) -> dict[str, dict[str, str]]:
    has_truth = any(client.true_noise for client in books.clients)
    noise = [charts.score_against_truth if has_truth else charts.noisiest]
    if has_truth:
        noise.append(charts.estimate_against_truth if books.estimates else charts.noisiest)
    if has_truth and books.appraised:
        noise[0] = charts.appraisal_against_truth
    sections = {
        "spend": (
            [charts.accuracy_by_round, charts.spend_by_round, charts.accuracy_by_spend],
            _SMALL,
        ),
        "noise": (noise, (5.5, 3.3) if has_truth else (11, 3.3)),
        "selection": ([charts.selections], (11, 2.6 + min(len(books.clients), 40) * 0.08)),
        "pay": ([charts.pay_against_bid, charts.pay_against_noise], (5.5, 3.3)),
    }
    return {
        section: {chart.__name__.replace("_", " "): drawn(chart, books, size) for chart in wanted}
        for section, (wanted, size) in sections.items()
    }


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
