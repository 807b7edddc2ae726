"""What the same data gives without a federation: alternatives.json."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fpin_core.base.files import write_whole
from fpin_core.ledger.run_folder import ALTERNATIVES
from fpin_core.ledger.scores import Metrics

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


class Alternatives(BaseModel):
    """They stand beside the model of one `round`. `left_out` counts those that were not trained."""

    version: int = 1
    round: int
    metric: str
    rows: list[Alternative] = []
    left_out: int = 0

    @property
    def measure(self) -> str:
        return "AUC" if self.metric == "auc" else "accuracy"

    def ranked(self) -> list[Alternative]:
        return sorted(self.rows, key=lambda row: (row.kind == "site", -self._of(row.metrics)))

    def lead(self, row: Alternative, federation: Metrics) -> str:
        if (gap := self._gap(row, federation)) is None:
            return "–"
        return f"{gap:+z.3f}" if self.metric == "auc" else f"{100 * gap:+z.1f} points"

    def verdict(self, federation: Metrics) -> str:
        gaps = [(row, gap) for row in self.rows if (gap := self._gap(row, federation)) is not None]
        sentences = []
        if sites := [gap > 0 for row, gap in gaps if row.kind == "site"]:
            sentences.append(f"beats {sum(sites)} of {len(sites)} sites that trained alone.")
        for row, gap in gaps:
            if row.kind != "site":
                size, side = self.lead(row, federation)[1:], "behind" if gap < 0 else "ahead of"
                sentences.append(f"is {size} {side} {row.title[0].lower()}{row.title[1:]}.")
        if sentences:
            return f"In {self.measure}, the federation {' It '.join(sentences)}"
        if self.left_out:
            return "Nothing has been trained to compare the federation with yet."
        return (
            "There is nothing to compare the federation with. That takes validation-samples on "
            "the server, or nodes that hold test samples out and have set train-alone."
        )

    def write(self, folder: Path) -> None:
        write_whole(folder / ALTERNATIVES, self.model_dump_json())

    def _of(self, metrics: Metrics) -> float:
        return getattr(metrics, self.metric) or 0.0

    def _gap(self, row: Alternative, federation: Metrics) -> float | None:
        ours, theirs = (
            getattr(m, self.metric) for m in (row.federation or federation, row.metrics)
        )
        return None if None in (ours, theirs) else ours - theirs


def read_alternatives(folder: Path, round: int) -> Alternatives | None:
    """None if the run has gone on since they were trained."""
    if not (folder / ALTERNATIVES).exists():
        return None
    found = Alternatives.model_validate_json((folder / ALTERNATIVES).read_bytes())
    return found if found.round == round else None
