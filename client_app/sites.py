"""Where a node's data, price and receipts come from: its owner, or the simulation."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from logging import WARNING
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import numpy as np
from flwr.common import log

from client_app.corrections import FILE_NAME as CORRECTIONS
from client_app.corrections import corrected
from client_app.node_config import NodeConfig
from client_app.receipts import ReceiptBook
from fpin.conduct import Conduct
from fpin.data.checks import unknown_classes
from fpin.data.sources import open_store
from fpin.data.store import Samples, Store
from fpin.data.summaries import named_classes
from fpin.files import write_whole
from fpin.messages import Request
from fpin.run_folder import NODES
from fpin.schema import Schema, class_places
from fpin.settings import Settings
from fpin.simulation.behaviours import Honest, behaviour_of
from fpin.simulation.effort import note_effort
from fpin.simulation.world import world_for

if TYPE_CHECKING:
    from fpin.learning.learner import Learner

LAST_MODEL, LAST_RUN = "model.pt", "last-run.json"


class Site(ABC):
    settings: Settings
    store: Store
    folder: Path
    book: ReceiptBook
    conduct = Conduct()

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

    def ids(self, samples: Samples) -> list[str]:
        return self.store.ids(samples.rows)

    def may_count(self, samples: Samples, schema: Schema) -> np.ndarray:
        """Which samples are of classes that the node has named. Counts would reveal the others."""
        return np.isin(
            samples.labels, class_places(named_classes(self.store.manifest), schema.classes)
        )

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
        self.book = ReceiptBook(self.folder)

    @cached_property
    def store(self) -> Store:  # type: ignore[override]
        return open_store(self.config.source, self.settings)

    def size(self, request: Request) -> int:
        return self.store.training_samples(request.classes, self.hold_out)

    def bid(self, request: Request) -> int | None:
        return self.config.bid(request.round, self.size(request))

    def stored(self, schema: Schema, round: int) -> Samples:
        for finding in unknown_classes(self.store.source, self.store.manifest, schema, stop=False):
            log(WARNING, "%s", finding.text)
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


class SimulatedSite(Site):
    conduct: Honest

    def __init__(self, settings: Settings, client: int, run_folder: Path) -> None:
        self.client, self.run_folder = client, run_folder
        self.world = world_for(settings, run_folder.absolute())
        self.settings, self.store = settings, self.world.store
        self.folder = run_folder / NODES / f"_{quote(self.world.accounts[client])}"
        # The ledger is on the same disk and can issue the receipts again, so they need no sync.
        self.book = ReceiptBook(run_folder / NODES, durable=False)
        self.conduct = behaviour_of(self.world, client)

    def size(self, request: Request) -> int:
        return len(self.world.positions[self.client])

    def bid(self, request: Request) -> int | None:
        return self.conduct.bid(lambda: self.book.of(request.run, request.account))

    def stored(self, schema: Schema, round: int) -> Samples:
        shard = self.world.shard(self.client)
        return shard.samples.relabelled(self.conduct.stored_labels(shard, round))

    def held_out(self, schema: Schema) -> Samples:
        return self.world.test.take(slice(0))  # the server has the test set

    def ids(self, samples: Samples) -> list[str]:
        return self.store.ids(self.world.train.rows[self.world.positions[self.client]])

    def worked(self, round: int, kind: str, passes: int) -> None:
        note_effort(self.run_folder, self.client, round, kind, passes)
