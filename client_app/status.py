"""A node's state folder, as `fpin status` tells it."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from client_app.node.approvals import Approvals
from client_app.node.presence import Presence, presence
from client_app.privacy import Standing, last_standing
from client_app.proofs import ALARM
from client_app.receipts import ReceiptBook
from client_app.results import lost, won
from fpin_core.base.money import show
from fpin_core.protocol.messages import Loss


class Result(NamedTuple):
    round: int
    won: bool
    text: str


class Run(NamedTuple):
    """`earned` is in millionths. `results` has each round that has run with it, in order."""

    name: str
    earned: int
    appraisal: float | None
    results: list[Result]


class Status(NamedTuple):
    """`waiting` has the title of each thing that waits for approval, by its hash."""

    folder: Path
    presence: Presence | None
    alarm: str
    waiting: dict[str, str]
    runs: list[Run]
    privacy: Standing | None


def status_of(folder: Path) -> Status:
    alarm = (folder / ALARM).read_text("utf-8").strip() if (folder / ALARM).exists() else ""
    waiting = {hash: text.partition("\n")[0] for hash, text in Approvals(folder).waiting().items()}
    book = ReceiptBook(folder)
    runs = _runs(book) if book.path.exists() else []
    return Status(folder, presence(folder), alarm, waiting, runs, last_standing(folder))


def _runs(book: ReceiptBook) -> list[Run]:
    """The oldest first. What is known later of a round replaces what was known before."""
    results, earned, receipts = dict[str, dict[int, Result]](), Counter[str](), book.everything()
    results |= {run: {} for run, *_ in receipts}

    def note(run: str, round: int, has_won: bool, text: str) -> None:
        results.setdefault(run, {})[round] = Result(round, has_won, text)

    with book.open() as db:
        told = dict(db.execute("SELECT run, rounds FROM runs").fetchall())
        bids = db.execute("SELECT run, round, bid FROM bids ORDER BY rowid").fetchall()
        for run, round in db.execute("SELECT run, round FROM proofs WHERE book = 'awards'"):
            note(run, round, True, "won, and not paid yet")
        for run, round, bid, limit, cause in db.execute("SELECT * FROM losses"):
            note(run, round, False, lost(Loss(round=round, bid=bid, limit=limit, cause=cause)))
        appraisals = dict(db.execute("SELECT * FROM appraisals").fetchall())
    recovered = defaultdict(list)
    for run, _, receipt in receipts:
        earned[run] += receipt.payment
        if receipt.number:
            note(run, receipt.round, True, won(receipt))
        else:
            text = f"{won(receipt)}, before the operator's books were restored"
            recovered[run].append(Result(receipt.round, True, text))
    for run, round, bid in bids:  # the last may be for a round that never ran
        results[run] = own = results.pop(run, {})
        if round <= told.get(run, max(own, default=0)) and round not in own:
            text = "no bid" if bid is None else f"a bid of {show(bid)}, with no word of it"
            note(run, round, False, text)
    return [
        Run(run, earned[run], appraisals.get(run), sorted([*own.values(), *recovered[run]]))
        for run, own in results.items()
    ]
