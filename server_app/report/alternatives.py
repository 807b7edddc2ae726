"""What the same data gives without a federation: alternatives.json."""

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from fpin_core.base.files import write_whole
from fpin_core.ledger.run_folder import ALTERNATIVES
from fpin_core.ledger.scores import TITLES, Metrics, shown

Kind = Literal["pooled", "validation", "site"]
_TITLES = {"pooled": "All the data pooled", "validation": "The server's validation samples alone"}


class Alternative(BaseModel):
    """A real node has test samples of its own, so it also gives the `federation`'s metrics."""

    kind: Kind
    name: str = ""
    samples: int | None = None
    metrics: Metrics
    federation: Metrics | None = None

    @property
    def title(self) -> str:
        return _TITLES.get(self.kind, f"{self.name} alone")


class Estimate(NamedTuple):
    value: float
    standard_error: float


class SiteScore(BaseModel):
    """On so many `samples` that the site holds out. None where those are too few to say."""

    account: str
    name: str
    samples: int
    federation: Estimate | None
    alone: Estimate | None


class Alternatives(BaseModel):
    """They stand beside the model of one `round`. `left_out` counts those that were not trained.

    They are boosted `trees`, or else the run's own kind of model, as all were in version 1.
    """

    version: int = 2
    round: int
    metric: str
    rows: list[Alternative] = []
    left_out: int = 0
    trees: bool = False
    sites: list[SiteScore] = []

    @property
    def measure(self) -> str:
        return "accuracy" if self.metric == "accuracy" else TITLES[self.metric]

    def ranked(self) -> list[Alternative]:
        return sorted(self.rows, key=lambda row: (row.kind == "site", -self._of(row.metrics)))

    def lead(self, row: Alternative, federation: Metrics) -> str:
        return self._signed(self._gap(row, federation))

    def interval(self, estimate: Estimate | None) -> str:
        """The score, and where it lies with 95% confidence."""
        if estimate is None:
            return "–"
        value, margin = estimate.value, 1.96 * estimate.standard_error
        low = value - margin if self.metric == "r2" else max(value - margin, 0)
        shown_as = [shown(self.metric, each) for each in (value, low, min(value + margin, 1))]
        return "{} ({} to {})".format(*shown_as)

    def gain(self, site: SiteScore) -> str:
        return self._signed(site.federation and site.alone and site.federation[0] - site.alone[0])

    def verdict(self, federation: Metrics) -> str:
        gaps = [(row, gap) for row in self.rows if (gap := self._gap(row, federation)) is not None]
        sentences = []
        if sites := [gap > 0 for row, gap in gaps if row.kind == "site"]:
            sentences.append(f"beats {sum(sites)} of {len(sites)} sites that trained alone.")
        for row, gap in gaps:
            if row.kind != "site":
                size, side = self.lead(row, federation)[1:], "behind" if gap < 0 else "ahead of"
                sentences.append(f"is {size} {side} {row.title[0].lower()}{row.title[1:]}.")
        own = [s.federation[0] > s.alone[0] for s in self.sites if s.federation and s.alone]
        if own and not any(row.federation for row in self.rows):
            sentences.append(f"beats {sum(own)} of {len(own)} sites on their own held-out samples.")
        if sentences:
            against = "against boosted trees, " * self.trees
            return f"In {self.measure}, {against}the federation {' It '.join(sentences)}"
        if self.left_out:
            return "Nothing has been trained to compare the federation with yet."
        return (
            "There is nothing to compare the federation with. That takes validation-samples on "
            "the server, or nodes that have set train-alone."
        )

    def write(self, folder: Path) -> None:
        write_whole(folder / ALTERNATIVES, self.model_dump_json())

    def _signed(self, gap: float | None) -> str:
        if gap is None:
            return "–"
        return f"{100 * gap:+z.1f} points" if self.metric == "accuracy" else f"{gap:+z.3f}"

    def _of(self, metrics: Metrics) -> float:
        return getattr(metrics, self.metric) or 0.0

    def _gap(self, row: Alternative, federation: Metrics) -> float | None:
        ours, theirs = (
            getattr(m, self.metric) for m in (row.federation or federation, row.metrics)
        )
        return None if None in (ours, theirs) else ours - theirs


def read_alternatives(folder: Path, round: int | None) -> Alternatives | None:
    """None if they are not those of `round`, as the run has gone on since."""
    if not (folder / ALTERNATIVES).exists():
        return None
    found = Alternatives.model_validate_json((folder / ALTERNATIVES).read_bytes())
    return found if round in (None, found.round) else None
