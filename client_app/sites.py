"""Where a node's data, price and receipts come from: its owner, or a simulation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from logging import ERROR
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from flwr.app import Error
from flwr.common import log

from client_app.faults import EXPECTED, Fault
from client_app.labels.corrections import FILE_NAME as CORRECTIONS
from client_app.labels.corrections import corrected
from client_app.privacy import Privacy
from client_app.receipts import ReceiptBook
from fpin_core.config.settings import Settings
from fpin_core.data.schema import FEW, Schema
from fpin_core.data.spelling import class_places
from fpin_core.data.store import Samples, Store
from fpin_core.data.summaries import named_classes
from fpin_core.protocol.messages import (
    NODE_FAILED,
    Acknowledgement,
    Request,
    Survey,
    TrainReply,
)
from mechanism.arrays import Floats, Indices

if TYPE_CHECKING:
    from fpin_core.learning.learner import Learner
    from fpin_core.learning.recipes.recipe import Recipe


class Behaviour:
    """Where a simulated client may cheat. A real node passes these points by."""

    def shown_labels(self, stored: Indices, global_logits: Callable[[], Floats]) -> Indices:
        """The labels that it lets the honest code see."""
        return stored

    def work(self, recipe: "Recipe") -> None:
        recipe.train()

    def tell_training(self, reply: TrainReply) -> TrainReply:
        return reply

    def tell_survey(self, survey: Survey) -> Survey:
        return survey


class Site(ABC):
    settings: Settings
    store: Store
    folder: Path
    book: ReceiptBook
    behaviour = Behaviour()
    trains_alone = has_a_fixed_price = False
    privacy: Privacy | None = None

    @classmethod
    def error_for(cls, error: Exception, doing: str) -> Error:
        """An exception's text may hold a private path or a cell, so it stays in the node's log."""
        log(ERROR, "%s failed: %s", doing, error, exc_info=not isinstance(error, EXPECTED))
        return Error(error.code if isinstance(error, Fault) else NODE_FAILED, "see the node's log")

    @abstractmethod
    def count(self, request: Request) -> int:
        """The number of training samples."""

    @abstractmethod
    def bid(self, request: Request) -> int | None: ...

    @abstractmethod
    def stored(self, schema: Schema, round: int) -> Samples:
        """The training samples, with the labels that are in the data."""

    @abstractmethod
    def held_out(self, schema: Schema) -> Samples: ...

    def size(self, request: Request) -> int:
        """The number that the server is told."""
        if self.privacy:
            return self.privacy.size(lambda: self.count(request))
        return self.count(request)

    def size_in_training(self, samples: Samples, schema: Schema) -> int:
        """It must be that of the bid."""
        return len(samples)

    def notices(self) -> list[str]:
        """For the node's own log. It raises if the data cannot be read."""
        return [finding.text for finding in self.store.findings]

    def commitment(self) -> str:
        """To the file that holds its data. A simulated client has none of its own."""
        return ""

    def keep_receipts(self, request: Request) -> int | None:
        """How many it now holds without a gap. The server sends the others again."""
        if not (request.receipts or self.book.path.exists()):
            return 0
        return self.book.keep(request.run, request.account, request.receipts)

    def acknowledge(self, request: Request) -> Acknowledgement:
        """Keep what has come with `request`, and say what the node holds."""
        held = self.keep_receipts(request)
        return Acknowledgement(token=request.token, round=request.round, receipts_held=held)

    def check_willing(self, request: Request) -> None:  # noqa: B027
        """Called before any work, paid or not. It raises to refuse."""

    def check_order(self, request: Request) -> None:  # noqa: B027
        """The same, before training."""

    def ids(self, samples: Samples) -> list[str]:
        return self.store.ids(samples.rows)

    def may_count(self, samples: Samples, schema: Schema) -> np.ndarray:
        """Which samples are of classes that the node has named. Counts would reveal the others.

        Of amounts it is all, unless they are so few that their sums would reveal them.
        """
        if schema.amount:
            return np.full(len(samples), len(samples) >= FEW)
        return np.isin(
            samples.labels, class_places(named_classes(self.store.manifest), schema.classes)
        )

    def learner(self, schema: Schema) -> "Learner":
        from fpin_core.learning.learner import learner_for

        return learner_for(self.settings, schema)

    def training(self, learner: "Learner", round: int) -> Samples:
        samples = self.stored(learner.schema, round)
        if (self.folder / CORRECTIONS).exists():
            samples = corrected(samples, self.ids(samples), self.folder, learner.schema)
        shown = self.behaviour.shown_labels(samples.labels, lambda: learner.logits(samples))
        return samples.relabelled(shown)

    def remember(self, learner: "Learner", is_start: bool) -> None:  # noqa: B027
        """Called with each global model that arrives, and whether no round has trained it yet."""

    def note_privacy_spent(self, round: int) -> None:  # noqa: B027
        """Called in each round in which that keeps the node from bidding."""

    def worked(self, round: int, kind: str, passes: int) -> None:  # noqa: B027
        """Called with the computing that each request took."""
