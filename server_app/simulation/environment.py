"""The server's side of a simulation: one data set, dealt out to clients that nodes play."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from flwr.serverapp import Grid

from client_app.simulation.behaviours import BEHAVIOURS, behaviour_of
from client_app.simulation.effort import effort_of
from client_app.simulation.world import World, share_world
from fpin_core.base.errors import FpinError, look_up
from fpin_core.base.files import write_whole
from fpin_core.base.money import to_units
from fpin_core.base.seeds import Seed
from fpin_core.config.settings import BUILT_IN_DATA, Settings
from fpin_core.data import checks
from fpin_core.data.agreement import agree
from fpin_core.data.evidence import FEWEST_ROWS, Summaries, summaries_of_site
from fpin_core.data.findings import Finding, noting, problem
from fpin_core.data.layout import Layout
from fpin_core.data.overview import Overview
from fpin_core.data.schema import ENCODED, NUMERIC, Manifest, Schema
from fpin_core.data.sides import keep_sides
from fpin_core.data.sources import open_as_it_is, open_for
from fpin_core.data.spelling import class_places, column_places
from fpin_core.data.store import Samples, Store
from fpin_core.ledger.entries import Admission
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import SIDES, TRUTH, RunFolder
from server_app.earlier import Earlier
from server_app.environment import MAY_HAVE_SEEN, Environment, private_notice
from server_app.report.alternatives import Alternatives
from server_app.simulation.roster import SimulatedRoster
from server_app.standalone import in_simulation
from strategies import PaidFederation

MOST_SKETCHES = 50  # more would hardly move a bin


class Simulation(Environment):
    def __init__(self, settings: Settings, out: Path) -> None:
        super().__init__(settings, out)
        torch.set_num_threads(1)  # sums round differently on different numbers of threads

    def follow(self, earlier: Earlier, overview: Overview) -> None:
        if _splits_own_data(self.settings) and not Path(self.settings.after, SIDES).exists():
            overview.findings.append(Finding(MAY_HAVE_SEEN))

    def check_resumable(self, facts: dict[str, Any]) -> None:
        if not facts["simulated"]:
            raise FpinError(
                f"{self.out} holds a deployment. Resume it with --link and its SuperLink's name."
            )

    def describe(
        self, grid: Grid, overview: Overview, own: Manifest | None, agreed: Schema | None
    ) -> str:
        settings = self.settings
        with noting(overview.findings):
            look_up("behaviour", settings.behaviour, BEHAVIOURS)
        self.store = open_as_it_is(settings.dataset, settings, silos=settings.real_silos)
        self.manifests = [self.store.manifest]
        overview.findings += self.store.findings
        if settings.epsilon < math.inf:
            notice = (
                f"Each client has a privacy budget of ε = {settings.epsilon:g}, for "
                f"{settings.private_jobs} jobs. {private_notice(settings)} Simulated noise follows "
                "from seed, so it shows what privacy costs, and protects nothing."
            )
            overview.findings.append(Finding(notice))
        return self.store.manifest.objective

    def agree(self, own: Manifest | None) -> Schema:
        return agree(self.manifests, self.settings)

    def count(self, schema: Schema, overview: Overview, resumed: bool) -> Samples:
        settings, store, classes = self.settings, self.store, len(schema.classes)
        if resumed and not (settings.after or _as_before(store, schema, settings)):
            raise FpinError(f"{settings.dataset} has changed since the run began.")
        overview.findings += checks.unknown_classes(store.source, store.manifest, schema, stop=True)
        self.world = world = World(settings, schema, store)
        self.train, overview.splits["train"] = world.train, world.train.counts(classes)
        if classes and np.count_nonzero(overview.splits["train"]) < 2:
            overview.findings.append(problem("The training samples hold fewer than two classes."))
        with noting(overview.findings):
            if settings.real_silos:
                sites = dict(
                    zip(world.accounts, map(world.train.take, world.positions), strict=True)
                )
                self.owners = np.concatenate(world.positions).tobytes()
                overview.sites = {name: own.counts(classes) for name, own in sites.items()}
                self.sites = {
                    name: summaries_of_site(own, schema)
                    for name, own in sites.items()
                    if len(own) >= FEWEST_ROWS
                }
            world.check()
            self.settings = world.settings
            agreed = {each.account: each for each in _admissions(world)}
            self.roster = SimulatedRoster(agreed, self.out, store.folder)
            if settings.samples_per_client:
                dealt = world.train.take(np.concatenate(world.positions))
                overview.splits["train"] = dealt.counts(classes)
        return world.test

    def sketches(self, schema: Schema) -> list[Summaries]:
        """As real nodes would give them, so private clients give none."""
        if self.settings.epsilon < math.inf:
            return []
        largest = sorted(self.world.positions, key=len, reverse=True)[:MOST_SKETCHES]
        return [
            summaries_of_site(self.world.train.take(own), schema) for own in largest if len(own)
        ]

    def train_alone(self, grid: Grid, strategy: PaidFederation, found: Alternatives) -> None:
        store, settings = self.store, self.settings
        if settings.test_data:
            store = open_for(self.world.schema.objective, settings.test_data, settings)
        in_simulation(self.world, strategy, store, found)

    def hidden_seed(self) -> Seed:
        return self.settings.seed

    def record(self, folder: RunFolder) -> None:
        share_world(self.world, folder.path)
        write_truth(self.world, folder.ledger, folder.path)
        if _splits_own_data(self.settings) and not (folder.path / SIDES).exists():
            keep_sides(folder.path / SIDES, self.world.train, self.world.test)


def _admissions(world: World) -> Iterator[Admission]:
    for client, account in enumerate(world.accounts):
        rows = behaviour_of(world, client).admitted_size(len(world.positions[client]))
        yield Admission(account, rows, "", world.settings.epsilon < math.inf)


def _splits_own_data(settings: Settings) -> bool:
    return not settings.test_data and settings.dataset.lower() not in BUILT_IN_DATA


def _as_before(store: Store, agreed: Schema, settings: Settings) -> bool:
    """Runs of `data-version` 1 scaled a table by its plain means, and read it in older ways."""
    if settings.data_version == 1 and agreed.used:
        layout = (samples := store.everything(agreed)).layout
        numbers = [c for c in agreed.used if c.kind in NUMERIC]
        held = layout.held if isinstance(layout, Layout) else store.held
        places = column_places([each.name for each in numbers], [each.name for each in held])
        means = (
            np.nanmean(samples.inputs[:, places], axis=0, dtype=float)
            if held
            else [c.fill for c in numbers]
        )
        same = bool(settings.classes) or -1 not in class_places(
            agreed.classes, store.manifest.classes
        )
        return same and bool(np.allclose(means, [each.fill for each in numbers], 1e-4, 1e-6))
    now = agree([store.manifest], settings)
    if (now.classes, now.shape, now.features) != (agreed.classes, agreed.shape, agreed.features):
        return False
    one, other = ((a.mean, a.scale) if a else (0, 0) for a in (now.amount, agreed.amount))
    if not np.allclose(one, other, rtol=1e-9, atol=0):
        return False
    # Another machine may encode in another precision.
    within = 0.1 if any(each.kind in ENCODED for each in now.columns) else 1e-9
    pairs = (now.mean, agreed.mean), (now.scale, agreed.scale)
    return all(_close(*pair, agreed.scale, within) for pair in pairs)


def _close(one: Sequence[float], other: Sequence[float], scale: Sequence[float], by: float) -> bool:
    return bool((np.abs(np.subtract(one, other)) <= by * (np.abs(other) + scale)).all())


def write_truth(world: World, ledger: Ledger, folder: Path) -> None:
    rounds = ledger.last_round().round
    awards = Counter(payment.account for payment in ledger.payments())
    clients = {}
    for client, account in enumerate(world.accounts):
        shard, behaviour = world.shard(client), behaviour_of(world, client)
        clients[account] = {
            "noise": shard.noise_rate(behaviour.stored_labels(shard, rounds)),
            "cost": to_units(behaviour.cost),
            "behaviour": world.behaviour(client),
            "expenses": to_units(behaviour.expenses(awards[account], rounds)),
            "owner": world.accounts[world.owners[client]],
            "passes": effort_of(folder, client),
        }
    write_whole(folder / TRUTH, json.dumps({"version": 1, "clients": clients}, indent=1))
