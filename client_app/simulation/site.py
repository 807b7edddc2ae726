"""The node's side of a simulation: it plays whichever client the request names."""

import gc
import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from hashlib import sha256
from logging import ERROR
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from flwr.app import Error
from flwr.common import log

from client_app.faults import EXPECTED, Fault
from client_app.privacy import Budget, Privacy
from client_app.receipts import ReceiptBook
from client_app.simulation.behaviours import behaviour_of
from client_app.simulation.effort import note_effort
from client_app.simulation.honest import Honest
from client_app.simulation.world import world_for
from client_app.sites import Site
from fpin_core.config.settings import Settings
from fpin_core.data.schema import Schema
from fpin_core.data.store import Samples
from fpin_core.ledger.run_folder import NODES
from fpin_core.protocol.messages import PRIVACY_SPENT, SIMULATION_FAILED, Request

if TYPE_CHECKING:
    from fpin_core.learning.learner import Learner


class _SharedBook(ReceiptBook):
    """All clients' receipts. Whoever opens it while it is open joins that transaction."""

    _db: sqlite3.Connection | None = None

    @contextmanager
    def open(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        if self._db:
            yield self._db
            return
        try:
            with super().open(write=write) as self._db:
                yield self._db
        finally:
            self._db = None


@lru_cache(maxsize=1)
def book_in(run_folder: Path) -> ReceiptBook:
    """The ledger is on the same disk and can issue the receipts again, so they need no sync."""
    return _SharedBook(run_folder / NODES, durable=False)


_path = lru_cache(maxsize=1)(Path)


class SimulatedSite(Site):
    behaviour: Honest

    def __init__(self, settings: Settings, client: int, run_folder: Path, store: str = "") -> None:
        self.client, self.run_folder = client, run_folder
        self.world = world_for(settings, run_folder, store)
        self.settings, self.store = settings, self.world.store
        self.book = book_in(run_folder)
        self.behaviour = behaviour_of(self.world, client)
        if settings.epsilon < math.inf:
            budget = Budget(settings.epsilon, settings.delta, settings.private_jobs)
            self.privacy = Privacy(self.folder, budget, self._secret, durable=False)

    @cached_property
    def folder(self) -> Path:  # type: ignore[override]
        return self.run_folder / NODES / f"_{quote(self.world.accounts[self.client])}"

    def _secret(self, release: str) -> bytes:
        """It follows from the seed, as the simulated server's does, so that a run repeats."""
        account = self.world.accounts[self.client]
        return sha256(f"{self.settings.seed} privacy {account} {release}".encode()).digest()

    @classmethod
    def of(cls, request: Request, settings: Settings, config: Mapping[str, Any]) -> Self:
        played = request.simulated_client
        assert played
        if "partition-id" in config:  # a worker of Ray's
            gc.set_threshold(50_000)  # as in `fpin run`: scanning torch's objects is slow
            if settings.device.startswith("cuda:"):  # Ray shows it only the GPU that it was given
                settings = settings.model_copy(update={"device": "cuda"})
        return cls(settings, played.client, _path(played.run_folder), played.store)

    @classmethod
    def error_for(cls, error: Exception, doing: str) -> Error:
        """The node is the user's own process, so the server may as well show the cause."""
        if isinstance(error, Fault) and error.code == PRIVACY_SPENT:
            return Error(error.code, str(error))
        if not isinstance(error, EXPECTED):
            log(ERROR, "%s failed: %s", doing, error, exc_info=True)
        return Error(SIMULATION_FAILED, str(error))

    def learner(self, schema: Schema) -> "Learner":
        import torch

        torch.set_num_threads(1)  # sums round differently on different numbers of threads
        return super().learner(schema)

    def keep_receipts(self, request: Request) -> int | None:
        """The book shares the ledger's disk, so a bid need not open it to look for a loss."""
        return super().keep_receipts(request) if request.receipts else None

    def count(self, request: Request) -> int:
        return self.behaviour.claimed_size(len(self.world.positions[self.client]))

    def bid(self, request: Request) -> int | None:
        if not self.world.bidders[self.client]:
            return None
        return self.behaviour.bid(lambda: self.book.of(request.run, request.account))

    def stored(self, schema: Schema, round: int) -> Samples:
        shard = self.world.shard(self.client)
        return shard.samples.relabelled(self.behaviour.stored_labels(shard, round))

    def held_out(self, schema: Schema) -> Samples:
        return self.world.test.take(slice(0))  # the server has the test set

    def ids(self, samples: Samples) -> list[str]:
        return self.store.ids(self.world.train.rows[self.world.positions[self.client]])

    def worked(self, round: int, kind: str, passes: int) -> None:
        note_effort(self.run_folder, self.client, round, kind, passes)
