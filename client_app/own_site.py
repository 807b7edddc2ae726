"""A real node's site: its owner's data, price and receipts."""

import json
from functools import cached_property
from logging import INFO, WARNING
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from flwr.common import log

from client_app.faults import Fault, blamed_on
from client_app.node_config import NodeConfig
from client_app.proofs import ProofChecker
from client_app.receipts import ReceiptBook
from client_app.results import keep_results
from client_app.sites import Site
from fpin_core.base.files import write_whole
from fpin_core.base.plugins import source_of
from fpin_core.config.settings import A_FOLDER, Settings
from fpin_core.data.checks import unknown_classes
from fpin_core.data.commitment import commitment_to, salt_in
from fpin_core.data.findings import refuse_problems
from fpin_core.data.schema import Schema
from fpin_core.data.sources import open_for
from fpin_core.data.store import Samples, Store
from fpin_core.data.summaries import samples_to_tell
from fpin_core.protocol.messages import (
    NO_ENCODER,
    UNREADABLE_DATA,
    WRONG_NODE_SETTINGS,
    Acknowledgement,
    Request,
)

if TYPE_CHECKING:
    from fpin_core.learning.learner import Learner

LAST_MODEL, LAST_RUN = "model.pt", "last-run.json"


class OwnSite(Site):
    def __init__(self, config: NodeConfig, settings: Settings, hold_out: bool) -> None:
        self.config, self.hold_out, self.folder = config, hold_out, config.folder
        own = {"device": config.device, "data-dir": ""}
        if config.encoder and settings.encoder:
            own["encoder"] = str(config.encoder.expanduser().resolve())
        elif settings.encoder.startswith(A_FOLDER):
            name = settings.encoder.removeprefix(A_FOLDER)
            cause = f"The run's encoder is the operator's folder {name!r}."
            raise Fault(NO_ENCODER, f"{cause} Name a copy of it in the node setting encoder.")
        self.settings = settings.changed(own)
        self.book, self.trains_alone = ReceiptBook(self.folder), config.train_alone
        self.has_a_fixed_price = not config.cost_function

    @cached_property
    def store(self) -> Store:  # type: ignore[override]
        with blamed_on(UNREADABLE_DATA):
            store = open_for(self.settings.objective, self.config.source, self.settings)
            refuse_problems(each for each in store.findings if not each.unsettled)
            return store

    def acknowledge(self, request: Request) -> Acknowledgement:
        """Receipts are kept with their proofs, or not at all."""
        run, account, checker = request.run, request.account, ProofChecker(self.book, request)
        before = self.book.count(run, account) if request.receipts else 0
        log_now = checker.take()
        held = self.book.count(run, account)
        keep_results(self.book, request, [r for r in request.receipts if before < r.number <= held])
        return Acknowledgement(
            token=request.token,
            round=request.round,
            receipts_held=held,
            log_size=log_now.size,
            log_root=log_now.root,
        )

    def check_willing(self, request: Request) -> None:
        ProofChecker(self.book, request).check_willing()

    def check_order(self, request: Request) -> None:
        self.acknowledge(request)
        ProofChecker(self.book, request).check_award()
        log(INFO, "Round %d: won. Training.", request.round)

    def count(self, request: Request) -> int:
        return samples_to_tell(self.store.manifest, request.classes, self.hold_out)

    def size_in_training(self, samples: Samples, schema: Schema) -> int:
        return samples_to_tell(self.store.manifest, schema.classes, self.hold_out)

    def commitment(self) -> str:
        with blamed_on(UNREADABLE_DATA):
            return commitment_to(Path(self.config.source), salt_in(self.folder))

    def bid(self, request: Request) -> int | None:
        with blamed_on(WRONG_NODE_SETTINGS):
            bid = self.config.bid(request.round, self.size(request))
        ProofChecker(self.book, request).note_bid(bid)
        if bid is None:
            log(INFO, "Round %d: no bid, as cost-function gave none.", request.round)
        return bid

    def stored(self, schema: Schema, round: int) -> Samples:
        for finding in unknown_classes(self.store.source, self.store.manifest, schema, stop=False):
            log(WARNING, "%s", finding.text)
        with blamed_on(UNREADABLE_DATA):
            return self.store.split(schema, self.hold_out)[0]

    def held_out(self, schema: Schema) -> Samples:
        return self.store.split(schema, self.hold_out)[1]

    def remember(self, learner: "Learner", is_start: bool) -> None:
        """Keep what `fpin labels` and `fpin predict` need to work with no server."""
        from fpin_core.learning.model_file import model_bytes

        run = {
            "version": 1,
            "node": {"data": self.config.source, "cost": 0, "device": self.config.device},
            "settings": self.settings.model_dump() | {"app-dir": _home_of(self.settings)},
            "schema": learner.schema.model_dump(),
            "hold_out": self.hold_out,
            "is_start": is_start,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self.folder / LAST_MODEL, model_bytes(learner.whole(learner.weights())))
        write_whole(self.folder / LAST_RUN, json.dumps(run))

    @classmethod
    def recall(cls, folder: Path) -> tuple[Self, Schema, bool]:
        run: dict[str, Any] = json.loads((folder / LAST_RUN).read_bytes())
        config = NodeConfig.parse({**run["node"], "state-dir": folder})
        site = cls(config, Settings.stored(run["settings"]), run["hold_out"])
        schema = Schema.model_validate({**run["schema"], "frozen": ""})  # the file is whole
        return site, schema, run.get("is_start", False)


def _home_of(settings: Settings) -> str:
    """Where this node has found the run's own task, if there is one."""
    if not settings.task:
        return ""
    source = source_of(settings.task, settings.app_dir)
    depth = settings.task.partition(":")[0].count(".") + (source.name == "__init__.py")
    return str(source.parents[depth])
