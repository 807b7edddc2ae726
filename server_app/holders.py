"""Who holds the training data: a simulation's clients, or real nodes that describe theirs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from flwr.serverapp import Grid

from fpin.data import checks
from fpin.data.agreement import agree
from fpin.data.findings import Finding, noting, problem
from fpin.data.overview import Overview
from fpin.data.sources import open_as_it_is
from fpin.data.store import Samples
from fpin.errors import FpinError, listed, look_up
from fpin.messages import DESCRIBE, Description
from fpin.schema import Manifest, Schema, class_places
from fpin.settings import Settings, names_in
from fpin.simulation.behaviours import BEHAVIOURS
from fpin.simulation.world import World, real_silos
from fpin.spelling import heading
from strategies import roster
from strategies.checks import Unusable
from strategies.trip import Letterhead, Trip


class Holders(ABC):
    """`up_to_date` says that none runs fpin 0.1. Only a simulation has `accounts` and `train`."""

    manifests: Sequence[Manifest]
    accounts: Sequence[str] | None = None
    train: Samples | None = None
    up_to_date = True

    @abstractmethod
    def count(self, schema: Schema, resumed: bool) -> Samples | None:
        """Fill in the overview's counts, and return the test samples if they are at hand."""


class SimulatedClients(Holders):
    def __init__(self, settings: Settings, overview: Overview) -> None:
        self.settings, self.overview = settings, overview
        with noting(overview.findings):
            look_up("behaviour", settings.behaviour, BEHAVIOURS)
        self.store = open_as_it_is(settings.dataset, settings, silos=settings.real_silos)
        self.manifests = [self.store.manifest]
        overview.findings += self.store.findings

    def count(self, schema: Schema, resumed: bool) -> Samples:
        settings, store, overview = self.settings, self.store, self.overview
        if resumed and not _as_before(store.manifest, schema, names_in(settings.classes)):
            raise FpinError(f"{settings.dataset} has changed since the run began.")
        overview.findings += checks.unknown_classes(store.source, store.manifest, schema, stop=True)
        self.train, test = store.split(schema, hold_out=not settings.test_data)
        overview.splits["train"] = self.train.counts(len(schema.classes))
        if np.count_nonzero(overview.splits["train"]) < 2:
            overview.findings.append(problem("The training samples hold fewer than two classes."))
        with noting(overview.findings):
            if settings.real_silos:
                held = zip(*real_silos(store, self.train, settings), strict=True)
                sites = {site: self.train.take(own) for site, own in held}
                overview.sites = {
                    name: own.counts(len(schema.classes)) for name, own in sites.items()
                }
                overview.findings += checks.units_of_sites(sites, schema) if schema.used else ()
            world = World(settings, schema, store)
            self.accounts = world.accounts
            if settings.samples_per_client:
                dealt = self.train.take(np.concatenate(world.positions))
                overview.splits["train"] = dealt.counts(len(schema.classes))
        return test


class RealNodes(Holders):
    """With `optional`, the server can do without their answers."""

    def __init__(self, grid: Grid, settings: Settings, overview: Overview, optional: bool) -> None:
        if settings.true_label_column:
            raise FpinError("true-label-column is for simulations: real nodes know no truth.")
        self.settings, self.overview, self.by_name = settings, overview, dict[str, Manifest]()
        head = Letterhead("", settings.for_nodes(), hold_out=True)
        trip = Trip(
            head, DESCRIBE, 0, settings.train_deadline
        )  # a node may have to decode its data
        members, answers, silent = roster.members(grid, settings, None), {}, []
        for account, member in members.items():
            trip.ask(account, member, details=True)
        for answer in trip.answers(trip.send(grid)):
            try:
                answers[answer.account] = answer.body(Description).manifest
            except Unusable as reason:
                silent.append(f"{members[answer.account].label} ({reason})")
        if not (answers or optional):
            raise FpinError(
                f"No node could describe its data: {listed(sorted(silent))}. Their logs say more."
            )
        if silent:
            notice = f"These nodes did not describe their data: {listed(sorted(silent))}."
            overview.findings.append(Finding(f"{notice} Their logs say more."))
        for account in sorted(answers):
            name = members[account].label
            self.by_name[f"{name} ({account})" if name in self.by_name else name] = answers[account]
        self.manifests = list(self.by_name.values())
        self.up_to_date = all(manifest.contents for manifest in self.manifests)

    def count(self, schema: Schema, resumed: bool) -> None:
        overview, tests = self.overview, []
        for name, manifest in self.by_name.items():
            overview.findings += checks.unknown_classes(name, manifest, schema, stop=False)
            if manifest.contents:
                counts = np.zeros((len(schema.classes) + 1, 2), dtype=int)
                by_split = np.array(manifest.counts(not self.settings.test_data), int).T
                np.add.at(counts, class_places(manifest.classes, schema.classes), by_split)
                overview.sites[name] = counts[:-1, 0].tolist()
                tests.append(counts[:-1, 1])
        overview.findings += checks.unlike_the_others(self.by_name, schema)
        if tests and self.up_to_date and not resumed:
            overview.splits["train"] = np.sum(list(overview.sites.values()), axis=0).tolist()
            overview.splits["test"] = np.sum(tests, axis=0).tolist()


def _as_before(manifest: Manifest, agreed: Schema, classes: Sequence[str]) -> bool:
    """A run of fpin 0.1 took every column for a number, and every label for a class."""
    if agreed.used and not agreed.columns:
        means = {heading(each.name): sum(each.mean) for each in manifest.columns}
        found = [means.get(heading(name), np.inf) for name in agreed.features]
        same = bool(classes) or -1 not in class_places(agreed.classes, manifest.classes)
        return same and _close(found, agreed.mean, agreed.scale, 1e-6)
    now = agree([manifest], classes)
    if (now.classes, now.shape, now.features) != (agreed.classes, agreed.shape, agreed.features):
        return False
    within = 1e-3 if any(each.kind in ("text", "picture") for each in now.columns) else 1e-9
    pairs = (now.mean, agreed.mean), (now.scale, agreed.scale)
    return all(_close(*pair, agreed.scale, within) for pair in pairs)


def _close(one: Sequence[float], other: Sequence[float], scale: Sequence[float], by: float) -> bool:
    return bool((np.abs(np.subtract(one, other)) <= by * (np.abs(other) + scale)).all())
