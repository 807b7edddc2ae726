"""A run in a few figures: summary.json."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fpin.files import write_whole
from fpin.ledger.entries import Payment
from fpin.ledger.ledger import Ledger
from fpin.money import to_units
from fpin.run_folder import SUMMARY, TRUTH


class Client(BaseModel):
    account: str
    label: str
    times_selected: int
    failures: int
    paid: float
    noise_score: float | None
    estimated_noise: float | None
    true_noise: float | None


class Summary(BaseModel):
    version: int = 1
    rounds: int
    accuracy: float | None
    total_paid: float
    model_sha256: str
    clients: list[Client]


def read_truth(folder: Path) -> dict[str, dict[str, Any]]:
    """What a simulation knows of each account; nothing, for a deployment."""
    path = folder / TRUTH
    return dict(json.loads(path.read_bytes())["clients"]) if path.exists() else {}


def summarise(ledger: Ledger) -> Summary:
    truth, labels = read_truth(ledger.path.parent), ledger.labels()
    estimates, rounds = ledger.latest_estimates(), ledger.rounds()
    payments: dict[str, list[Payment]] = {account: [] for account in sorted({*labels, *truth})}
    for payment in ledger.payments():
        payments[payment.account].append(payment)
    clients = [
        Client(
            account=account,
            label=labels.get(account, account),
            times_selected=len(own),
            failures=sum(bool(payment.failure) for payment in own),
            paid=to_units(sum(payment.amount for payment in own)),
            noise_score=next((p.noise_score for p in reversed(own) if not p.failure), None),
            estimated_noise=estimates.get(account),
            true_noise=truth[account]["noise"] if account in truth else None,
        )
        for account, own in payments.items()
    ]
    return Summary(
        rounds=rounds[-1].round,
        accuracy=next(
            (each.accuracy for each in reversed(rounds) if each.accuracy is not None), None
        ),
        total_paid=to_units(rounds[-1].spent),
        model_sha256=rounds[-1].model_sha256,
        clients=clients,
    )


def summary_of(folder: Path) -> Summary:
    with Ledger.snapshot(folder) as ledger:
        return summarise(ledger)


def write_summary(folder: Path) -> None:
    write_whole(folder / SUMMARY, summary_of(folder).model_dump_json(indent=1) + "\n")
