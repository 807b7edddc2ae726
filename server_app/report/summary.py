"""A run in a few figures: summary.json."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from fpin_core.base.errors import listed
from fpin_core.base.files import write_whole
from fpin_core.base.money import show, to_units
from fpin_core.data.overview import DataSummary
from fpin_core.data.schema import Schema
from fpin_core.ledger.entries import AFTER, Payment
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import SUMMARY, TRUTH
from fpin_core.ledger.scores import Metrics, Scores, read_scores
from mechanism.ranks import rank_correlation

NO_BETTER = "The model is no better than guessing, as far as the test samples can tell."


class Client(BaseModel):
    """`worth` and `weight` are shares of the whole run's. `weight` is in the model as it stands."""

    account: str
    label: str
    times_selected: int
    failures: int
    paid: float
    noise_score: float | None
    estimated_noise: float | None
    true_noise: float | None
    appraisal: float | None = None
    rows: int | None = None
    quality: float | None = None
    overlap: float | None = None
    worth: float | None = None
    weight: float = 0.0


class Absent(BaseModel):
    """The rounds in which a member had no bid, for one cause."""

    account: str
    label: str
    cause: str
    rounds: list[int]


class Summary(BaseModel):
    """`earlier` scores the model that the run came after, on the same test samples.

    The pay includes that of the ledger's first `recoveries`.
    """

    version: int = 1
    rounds: int
    accuracy: float | None
    total_paid: float
    recoveries: int = 0
    model_sha256: str
    metrics: Metrics = Metrics()
    baseline: Metrics = Metrics()
    earlier: Metrics | None = None
    data: DataSummary | None = None
    rows_used: int = 0
    notices: list[str] = []
    stopped: str | None = None
    beats_guessing: bool | None = None
    clients: list[Client]
    absences: list[Absent] = []

    def against_truth(self, field: str) -> np.ndarray:
        """Two rows: the true noise and another field, for the clients that have both."""
        pairs = [(client.true_noise, getattr(client, field)) for client in self.clients]
        return np.reshape([pair for pair in pairs if None not in pair], (-1, 2)).T

    def correlation(self, field: str) -> float:
        return rank_correlation(*self.against_truth(field))

    @property
    def guess(self) -> str:
        """What the `baseline` always answers."""
        return "the mean" if self.data and self.data.amount else "the commonest class"

    @property
    def valued(self) -> bool:
        return any(client.worth is not None for client in self.clients)

    @property
    def appraised(self) -> bool:
        return any(client.appraisal is not None for client in self.clients)

    @property
    def noise_correlation(self) -> float:
        """With the truth: of a low appraisal, or the policy's estimate, or the noise score."""
        if self.appraised:
            return -self.correlation("appraisal")
        estimates = any(client.estimated_noise is not None for client in self.clients)
        return self.correlation("estimated_noise" if estimates else "noise_score")


def read_truth(folder: Path) -> dict[str, dict[str, Any]]:
    """What a simulation knows of each account; nothing, for a deployment."""
    path = folder / TRUTH
    return dict(json.loads(path.read_bytes())["clients"]) if path.exists() else {}


def data_of(ledger: Ledger) -> DataSummary:
    """A run of the first release has recorded only its schema."""
    facts = ledger.facts()
    if "data" in facts:
        return DataSummary.model_validate(facts["data"])
    return DataSummary.of(Schema.model_validate(facts["schema"]))


def summarise(ledger: Ledger) -> Summary:
    truth, labels = read_truth(ledger.path.parent), ledger.labels()
    estimates, rounds = ledger.latest_estimates(), ledger.rounds()
    payments: dict[str, list[Payment]] = {account: [] for account in sorted({*labels, *truth})}
    for payment in ledger.payments():
        payments[payment.account].append(payment)
    recovered = Counter[str]()
    for each in ledger.recoveries():
        recovered[each.account] += each.amount
    appraisals, rows, weights = ledger.appraisals(), ledger.counted_rows(), _weights(ledger)
    valued = {account: each for account, each in ledger.valuations().items() if account in rows}
    all_worth = sum(each.worth for each in valued.values()) or 1
    clients = [
        Client(
            account=account,
            label=labels.get(account, account),
            times_selected=len(own),
            failures=sum(bool(payment.failure) for payment in own),
            paid=to_units(sum(payment.amount for payment in own) + recovered[account]),
            noise_score=next((p.noise_score for p in reversed(own) if not p.failure), None),
            estimated_noise=estimates.get(account),
            appraisal=appraisals.get(account),
            rows=rows.get(account),
            quality=valued[account].quality if account in valued else None,
            overlap=valued[account].overlap if account in valued else None,
            worth=valued[account].worth / all_worth if account in valued else None,
            weight=weights.get(account, 0.0),
            true_noise=truth[account]["noise"] if account in truth else None,
        )
        for account, own in payments.items()
    ]
    tested = (each for each in reversed(rounds) if (each.accuracy, each.loss) != (None, None))
    scored = next(tested, rounds[0])
    in_the_ledger = Scores(metrics=Metrics(accuracy=scored.accuracy, log_loss=scored.loss))
    scores = read_scores(ledger.path.parent).get(scored.round, in_the_ledger)
    return Summary(
        rounds=rounds[-1].round,
        accuracy=scored.accuracy,
        metrics=scores.metrics,
        baseline=scores.baseline,
        earlier=ledger.facts().get(AFTER, {}).get("metrics"),
        data=data_of(ledger),
        rows_used=sum(client.rows or 0 for client in clients if client.weight),
        notices=list(_notices(ledger, clients)),
        total_paid=to_units(ledger.spent()),
        recoveries=len(ledger.recoveries()),
        model_sha256=rounds[-1].model_sha256,
        stopped=ledger.stop_reason(),
        beats_guessing=scores.beats_guessing(data_of(ledger).test_groups),
        clients=clients,
        absences=_absences(ledger, labels),
    )


def _weights(ledger: Ledger) -> dict[str, float]:
    """Over the rounds up to the one that made the model. A policy may keep an earlier round's."""
    rounds, sums = ledger.rounds(), defaultdict[str, float](float)
    made = next(each.round for each in rounds if each.model_sha256 == rounds[-1].model_sha256)
    for each in ledger.payments():
        sums[each.account] += (each.weight or 0) * (each.round <= made)
    total = sum(sums.values()) or 1
    return {account: own / total for account, own in sums.items()}


def _notices(ledger: Ledger, clients: Sequence[Client]) -> Iterator[str]:
    """Of pay that was recovered, and of rows that are not in the model or not counted."""
    last = ledger.last_round()
    if recovered := ledger.recoveries():
        yield (
            f"The books were restored from a backup, and had lost {len(recovered)} awards that the "
            f"nodes have proved. The pay includes {show(ledger.spent() - last.spent)} for those."
        )
    if not last.round:
        return
    if last.model_sha256 == ledger.rounds()[0].model_sha256:
        yield "No round improved on the model that the run began with, so that is still the model."
    elif unused := [each for each in clients if each.rows and not each.weight]:
        rows, names = sum(each.rows or 0 for each in unused), [each.label for each in unused]
        yield f"The model has none of the {rows:,} rows of {listed(names)}."
    if not ((rules := ledger.rules(last.round)) and rules.by_worth):
        return
    bids, known = ledger.bids(last.round), {each.account: each for each in clients}
    dear = [bid for bid in bids if bid.bid > bid.ceiling and known[bid.account].quality != 0]
    all_rows = sum(each.rows or 0 for each in clients)
    for bid in (each for each in dear if (known[each.account].rows or 0) > all_rows / 4):
        client = known[bid.account]
        if (client.quality or 1) > 0.5:
            asked = to_units(1000 * bid.bid) / (client.rows or 1) / (client.quality or 1)
            yield (
                f"{client.label} bid {show(bid.bid)}, and was offered {show(bid.ceiling)}. It "
                f"works at a price of {math.ceil(100 * asked) / 100:g} for a thousand good rows."
            )
    agreed = ledger.admissions()
    for bid in (b for b in bids if b.account in agreed and b.samples > agreed[b.account].rows):
        name, rows = known[bid.account].label, agreed[bid.account].rows
        yield f"{name} says that it has {bid.samples:,} rows, but only {rows:,} are agreed."


def _absences(ledger: Ledger, labels: dict[str, str]) -> list[Absent]:
    """The longest first."""
    rounds: dict[tuple[str, str], list[int]] = {}
    for round, account, cause in ledger.absences():
        rounds.setdefault((account, cause), []).append(round)
    found = [Absent(account=a, label=labels[a], cause=c, rounds=n) for (a, c), n in rounds.items()]
    return sorted(found, key=lambda each: (-len(each.rounds), each.label))


def summary_of(folder: Path) -> Summary:
    with Ledger.snapshot(folder) as ledger:
        return summarise(ledger)


def write_summary(folder: Path) -> None:
    write_whole(folder / SUMMARY, summary_of(folder).model_dump_json(indent=1) + "\n")
