"""Checking a run: its books' signatures, then their rules, then the files beside them."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fpin_core.base.errors import FpinError
from fpin_core.base.money import to_units
from fpin_core.config.settings import forbidden_changes
from fpin_core.ledger import rules
from fpin_core.ledger.endings import CHECKPOINT, summary_digest
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import MODEL, SETTINGS, SUMMARY, settings_to_resume
from fpin_core.ledger.signatures import first_altered, first_of


def first_difference(ledger: Ledger, known: rules.Known = lambda _: None) -> str | None:
    """The first thing that is wrong, or None. A policy's rules are as recorded, unless `known`."""
    return first_in_books(ledger, known) or first_of(_files(ledger.path.parent))


def first_in_books(ledger: Ledger, known: rules.Known = lambda _: None) -> str | None:
    """The same, for a ledger that has come without its folder."""
    return first_altered(ledger) or first_of(rules.differences(ledger, known))


def _files(folder: Path) -> Iterator[str]:
    """A running server cannot commit while this reads, so the files belong to one moment."""
    with Ledger.of(folder) as live, live.transaction():
        last = live.last_round()
        with live.copy() as ledger:
            found = [*_ending(ledger, folder), *_settings(ledger, folder)]
        try:
            live.model_file()
        except FpinError:
            wrong = f"{last.model} is missing, or not the model that was committed"
            found.append(f"round {last.round}: {wrong}")
    yield from found


def _settings(ledger: Ledger, folder: Path) -> Iterator[str]:
    for key, recorded, saved in forbidden_changes(
        ledger.settings(), settings_to_resume(folder, {})
    ):
        yield f"{SETTINGS}: {key} is {saved!r}, but the books have {recorded!r}"


def _ending(ledger: Ledger, folder: Path) -> Iterator[str]:
    """The model, the summary and the ending are written in turn, so each may be behind the last."""
    if len(ledger.log.checkpoints()) > 1 and not (folder / CHECKPOINT).exists():
        yield f"{CHECKPOINT}: it is missing, so the log may have been cut back"
    ended = max((each.round for each in ledger.endings()), default=-1)
    if (folder / SUMMARY).exists():
        try:
            summary = json.loads((folder / SUMMARY).read_bytes())
            yield from _summary(ledger, summary, ended)
            ended = summary["rounds"]
        except (ValueError, LookupError, TypeError):
            yield f"{SUMMARY}: it is damaged"
    elif ended >= 0:
        yield f"{SUMMARY}: it is missing"
    if (folder / MODEL).exists():
        digest = hashlib.sha256((folder / MODEL).read_bytes()).hexdigest()
        if not any(each.model_sha256 == digest for each in ledger.rounds() if each.round >= ended):
            yield f"{MODEL}: it is not the model of round {max(ended, 0)}, or of a later one"
    elif ended >= 0:
        yield f"{MODEL}: it is missing"


def _summary(ledger: Ledger, summary: dict[str, Any], ended: int) -> Iterator[str]:
    rounds, number = ledger.rounds(), summary["rounds"]
    if not max(ended, 0) <= number <= rounds[-1].round:
        yield f"{SUMMARY}: it is of round {number}, but the books end with round {rounds[-1].round}"
        return
    rounds = [each for each in rounds if each.round <= number]
    accuracy = next((each.accuracy for each in rounds[::-1] if each.accuracy is not None), None)
    recovered = ledger.recoveries()[: summary.get("recoveries", 0)]
    spent = rounds[-1].spent + sum(each.amount for each in recovered)
    due = {"total_paid": to_units(spent), "model_sha256": rounds[-1].model_sha256}
    yield from _unequal("", summary, due | {"accuracy": accuracy})
    paid, won, failed = Counter[str](), Counter[str](), Counter[str]()
    for payment in (each for each in ledger.payments() if each.round <= number):
        paid[payment.account] += payment.amount
        won[payment.account] += 1
        failed[payment.account] += bool(payment.failure)
    for each in recovered:
        paid[each.account] += each.amount
    clients = {client["account"]: client for client in summary["clients"]}
    for key in sorted(clients.keys() | paid.keys()):
        own = {"paid": to_units(paid[key]), "times_selected": won[key], "failures": failed[key]}
        yield from _unequal(f", {key}", clients.get(key, {}), own)
    signed = {each.summary for each in ledger.endings() if each.round == number}
    if signed and summary_digest(summary) not in signed:
        yield f"{SUMMARY}: it has been changed since it was signed"


def _unequal(whose: str, found: dict[str, Any], due: dict[str, Any]) -> Iterator[str]:
    for key, value in due.items():
        if found.get(key) != value:
            yield f"{SUMMARY}{whose}: {key} is {found.get(key)}, but the books give {value}"
