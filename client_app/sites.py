"""Where a node's data, price and receipts come from: its owner, unless it is handed a site."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from logging import ERROR, WARNING
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from flwr.app import Error
from flwr.common import log

from client_app.conduct import Conduct
from client_app.corrections import FILE_NAME as CORRECTIONS
from client_app.corrections import corrected
from client_app.faults import EXPECTED, Fault, blamed_on
from client_app.node_config import NodeConfig
from client_app.receipts import ReceiptBook
from client_app.witness import Witness
from fpin.base.files import write_whole
from fpin.config.settings import Settings
from fpin.data.checks import unknown_classes
from fpin.data.schema import Schema, class_places
from fpin.data.sources import open_store
from fpin.data.store import Samples, Store
from fpin.data.summaries import named_classes
from fpin.protocol.messages import (
    NODE_FAILED,
    UNREADABLE_DATA,
    WRONG_NODE_SETTINGS,
    Acknowledgement,
    Request,
)

if TYPE_CHECKING:
    from fpin.learning.learner import Learner

LAST_MODEL, LAST_RUN = "model.pt", "last-run.json"


class Site(ABC):
    settings: Settings
    store: Store
    folder: Path
    book: ReceiptBook
    conduct = Conduct()
    trains_alone = False

    @classmethod
    @abstractmethod
    def of(cls, request: Request, settings: Settings, config: Mapping[str, Any]) -> Self:
        """`settings` are the run's, and `config` is the node's."""

    @classmethod
    def error_for(cls, error: Exception, doing: str) -> Error:
        """An exception's text may hold a private path or a cell, so it stays in the node's log."""
        log(ERROR, "%s failed: %s", doing, error, exc_info=not isinstance(error, EXPECTED))
        return Error(error.code if isinstance(error, Fault) else NODE_FAILED, "see the node's log")

    @abstractmethod
    def size(self, request: Request) -> int:
        """The number of training samples."""

    @abstractmethod
    def bid(self, request: Request) -> int | None: ...

    @abstractmethod
    def stored(self, schema: Schema, round: int) -> Samples:
        """The training samples, with the labels that are in the data."""

    @abstractmethod
    def held_out(self, schema: Schema) -> Samples: ...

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
        """Which samples are of classes that the node has named. Counts would reveal the others."""
        return np.isin(
            samples.labels, class_places(named_classes(self.store.manifest), schema.classes)
        )

    def learner(self, schema: Schema) -> "Learner":
        from fpin.learning.learner import learner_for

        return learner_for(self.settings, schema)

    def training(self, learner: "Learner", round: int) -> Samples:
        samples = self.stored(learner.schema, round)
        if (self.folder / CORRECTIONS).exists():
            samples = corrected(samples, self.ids(samples), self.folder, learner.schema)
        shown = self.conduct.shown_labels(samples.labels, lambda: learner.logits(samples))
        return samples.relabelled(shown)

    def remember(self, learner: "Learner") -> None:  # noqa: B027
        """Called with each global model that arrives."""

    def worked(self, round: int, kind: str, passes: int) -> None:  # noqa: B027
        """Called with the computing that each request took."""


class OwnSite(Site):
    def __init__(self, config: NodeConfig, settings: Settings, hold_out: bool) -> None:
        self.config, self.hold_out, self.folder = config, hold_out, config.folder
        own = {"device": config.device, "data-dir": ""}
        if config.encoder and settings.encoder:
            own["encoder"] = str(config.encoder.expanduser().resolve())
        self.settings = settings.changed(own)
        self.book, self.trains_alone = ReceiptBook(self.folder), config.train_alone

    @classmethod
    def of(cls, request: Request, settings: Settings, config: Mapping[str, Any]) -> Self:
        with blamed_on(WRONG_NODE_SETTINGS):
            return cls(NodeConfig.parse(config), settings, request.hold_out)

    @cached_property
    def store(self) -> Store:  # type: ignore[override]
        with blamed_on(UNREADABLE_DATA):
            return open_store(self.config.source, self.settings)

    def acknowledge(self, request: Request) -> Acknowledgement:
        size = Witness(self.book, request).take()
        if request.proofs and size != request.proofs.checkpoint.size:  # its receipts are unproven
            request = request.model_copy(update={"receipts": []})
        return super().acknowledge(request).model_copy(update={"log_size": size})

    def check_willing(self, request: Request) -> None:
        Witness(self.book, request).check_willing()

    def check_order(self, request: Request) -> None:
        if self.acknowledge(request).log_size:
            Witness(self.book, request).check_award()

    def size(self, request: Request) -> int:
        return self.store.training_samples(request.classes, self.hold_out)

    def bid(self, request: Request) -> int | None:
        with blamed_on(WRONG_NODE_SETTINGS):
            bid = self.config.bid(request.round, self.size(request))
        if request.proofs:
            Witness(self.book, request).note_bid(bid)
        return bid

    def stored(self, schema: Schema, round: int) -> Samples:
        for finding in unknown_classes(self.store.source, self.store.manifest, schema, stop=False):
            log(WARNING, "%s", finding.text)
        with blamed_on(UNREADABLE_DATA):
            return self.store.split(schema, self.hold_out)[0]

    def held_out(self, schema: Schema) -> Samples:
        return self.store.split(schema, self.hold_out)[1]

    def remember(self, learner: "Learner") -> None:
        """Keep what `fpin labels` needs to work with no server."""
        from fpin.learning.model_file import model_bytes

        run = {
            "version": 1,
            "node": {"data": self.config.source, "cost": 0, "device": self.config.device},
            "settings": self.settings.model_dump(),
            "schema": learner.schema.model_dump(),
            "hold_out": self.hold_out,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self.folder / LAST_MODEL, model_bytes(learner.whole(learner.weights())))
        write_whole(self.folder / LAST_RUN, json.dumps(run))

    @classmethod
    def recall(cls, folder: Path) -> tuple[Self, Schema]:
        run: dict[str, Any] = json.loads((folder / LAST_RUN).read_bytes())
        config = NodeConfig.parse({**run["node"], "state-dir": folder})
        site = cls(config, Settings.parse(run["settings"]), run["hold_out"])
        return site, Schema.model_validate({**run["schema"], "frozen": ""})  # the file is whole
