"""A finished run as the studies read it, and its curves."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fpin_core.base.money import UNIT
from fpin_core.config.settings import Settings
from fpin_core.ledger.entries import Payment, Round
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import SUMMARY, settings_to_resume
from fpin_core.ledger.scores import TITLES
from server_app.report.summary import Summary, read_truth

SECONDS = "seconds.csv"  # round, processor seconds; the one file that a rerun does not repeat


@dataclass(frozen=True)
class Result:
    folder: Path

    @cached_property
    def settings(self) -> Settings:
        return settings_to_resume(self.folder, {})

    def ledger(self) -> Ledger:
        return Ledger.of(self.folder)

    @cached_property
    def summary(self) -> Summary:
        return Summary.model_validate_json((self.folder / SUMMARY).read_bytes())

    @cached_property
    def truth(self) -> dict[str, dict[str, Any]]:
        return read_truth(self.folder)

    @cached_property
    def payments(self) -> list[Payment]:
        with self.ledger() as ledger:
            return ledger.payments()

    @cached_property
    def scored(self) -> list[Round]:
        """The rounds that were tested. For amounts, R² takes the place of their accuracy."""
        with self.ledger() as ledger:
            rounds, last = ledger.rounds(), self.summary.baseline
        if last.rmse is None or last.r2 is None:
            return [entry for entry in rounds if entry.accuracy is not None]
        variance = last.rmse**2 / (1 - last.r2)
        tested = [(entry, entry.loss) for entry in rounds if entry.loss is not None]
        return [entry._replace(accuracy=1 - rmse**2 / variance) for entry, rmse in tested]

    @property
    def measure(self) -> str:
        """The metric that runs are compared by."""
        return "r2" if self.summary.data and self.summary.data.amount else "accuracy"

    @property
    def score(self) -> float | None:
        return self.summary.metrics.r2 if self.measure == "r2" else self.summary.accuracy

    @property
    def accuracy(self) -> float:
        """The `score` in percent."""
        return 100 * (math.nan if self.score is None else self.score)

    @property
    def spend(self) -> float:
        return self.summary.total_paid

    @property
    def client_passes(self) -> int:
        """All clients' computing, in forward passes of one sample."""
        return sum(client["passes"] for client in self.truth.values())

    def accuracy_within(self, spend: float) -> float:
        """The last measured before more than `spend` had been paid."""
        within = [
            entry.accuracy or 0 for entry in self.scored if entry.spent <= round(spend * UNIT)
        ]
        return 100 * within[-1] if within else math.nan

    def spend_to_reach(self, accuracy: float) -> float | None:
        reached = (entry for entry in self.scored if (entry.accuracy or 0) >= accuracy)
        return next((entry.spent / UNIT for entry in reached), None)

    def profit(self, owner: str) -> float:
        """Over all of its accounts."""
        own = [c for c in self.summary.clients if self.truth[c.account]["owner"] == owner]
        return sum(each.paid - float(self.truth[each.account]["expenses"]) for each in own)

    def winners_noise(self, first_round: int = 1) -> float:
        """The mean over awards of the winner's true noise, in percent."""
        winners = [payment.account for payment in self.payments if payment.round >= first_round]
        return 100 * float(np.mean([self.truth[account]["noise"] for account in winners]))

    def seconds(self) -> dict[int, float]:
        rows = (line.split(",") for line in (self.folder / SECONDS).read_text().split())
        return {int(round): float(seconds) for round, seconds in rows}


def spread(values: Iterable[float], decimals: int = 1) -> str:
    """Mean ± standard deviation over seeds."""
    array = np.array(list(values))
    if not len(array) or np.isnan(array).any():
        return "-"
    mean = f"{array.mean():.{decimals}f}"
    return f"{mean} ± {array.std(ddof=1):.{decimals}f}" if len(array) > 1 else mean


def draw_curves(axes: Axes, cases: Mapping[str, Sequence[Result]], by_spend: bool = False) -> None:
    """The band is one standard deviation. A curve ends where its shortest run does."""
    for place, (name, results), marker in zip(range(len(cases)), cases.items(), cycle("os^vDx+")):
        common = sorted(set.intersection(*({entry.round for entry in r.scored} for r in results)))
        rows = [[entry for entry in result.scored if entry.round in common] for result in results]
        accuracy = 100 * np.array([[entry.accuracy for entry in row] for row in rows])
        along = np.mean([[e.spent / UNIT if by_spend else e.round for e in row] for row in rows], 0)
        mean, deviation, colour = accuracy.mean(0), accuracy.std(0), colormaps["tab10"](place % 10)
        every = max(len(common) // 8, 1)
        axes.plot(along, mean, label=name, color=colour, marker=marker, markevery=every, ms=4)
        axes.fill_between(along, mean - deviation, mean + deviation, color=colour, alpha=0.1, lw=0)
        axes.set(
            xlabel="Spent" if by_spend else "Round", ylabel=f"{TITLES[results[0].measure]} (%)"
        )


def one_legend(drawing: Figure) -> None:
    """Of the first panel, for all."""
    drawing.legend(*drawing.axes[0].get_legend_handles_labels(), loc="outside right center")
