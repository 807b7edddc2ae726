"""The simulated truth. Every process builds the same one from the settings; no policy sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from client_app.simulation.costs import client_costs
from client_app.simulation.noise import NOISES, Damage
from client_app.simulation.partitions import PARTITIONS, spread_over_quarters, with_mistakes
from client_app.simulation.pictures import Pictures
from fpin_core.base.errors import FpinError
from fpin_core.base.seeds import generator
from fpin_core.config.settings import Settings
from fpin_core.data.agreement import agree
from fpin_core.data.labels import strata
from fpin_core.data.schema import Schema
from fpin_core.data.sides import on_former_sides
from fpin_core.data.sources import as_agreed, open_store
from fpin_core.data.spelling import fold, ordered_names
from fpin_core.data.store import Samples, Store
from fpin_core.learning.objectives import objective_of
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import SIDES
from mechanism.arrays import Floats, Indices


@dataclass(frozen=True)
class Shard:
    """A client's samples as it stores them, with the labels that they should have."""

    samples: Samples
    true_labels: Indices
    spoiled_inputs: np.ndarray

    def noise_rate(self, labels: Indices) -> float:
        spoiled = self.spoiled_inputs | (labels != self.true_labels)
        return float(spoiled.mean()) if len(spoiled) else 0.0


class World:
    """`schema` is the run's, if it has one yet, and `store` the data set's, if that is open."""

    def __init__(
        self, settings: Settings, schema: Schema | None = None, store: Store | None = None
    ) -> None:
        self.settings, silos = settings, settings.real_silos
        self.store = store or open_store(settings.dataset, settings, silos=silos)
        self.schema = schema or agree([self.store.manifest], settings)
        self.train, self.test = self.store.split(self.schema, not settings.test_data, strict=False)
        if settings.after and not settings.test_data:
            self._keep_sides(Path(settings.after, SIDES))
        self.truth = self.store.labels(self.schema.classes, true=True)[self.train.rows]
        self.noise = NOISES[settings.added_noise]
        self.objective = objective_of(self.schema)
        self._pictures = Pictures(settings, self.schema, self.store)
        if settings.noise == "label" and self.schema.used and not self._pictures.encoded:
            self.noise = replace(self.noise, to_images=())  # a table has no picture to swap

    def _keep_sides(self, file: Path) -> None:
        """A sample that changes sides takes that side's label, if the data has true ones."""
        if file.exists():
            train, test = on_former_sides(file, self.train, self.test)
            stored, true = (self.store.labels(self.schema.classes, each) for each in (False, True))
            self.train, self.test = (
                train.relabelled(stored[train.rows]),
                test.relabelled(true[test.rows]),
            )

    @cached_property
    def owners(self) -> list[int]:
        """For each account, its owner's first. One that splits or copies has a second account."""
        twice = self._deviates & (self.settings.behaviour in ("split", "copy", "disguise"))
        return [*range(len(twice)), *np.flatnonzero(twice).tolist()]

    @cached_property
    def accounts(self) -> list[str]:
        names = self._dealt[0]
        return [*names, *(f"{names[owner]}-2" for owner in self.owners[len(names) :])]

    @cached_property
    def positions(self) -> list[Indices]:
        """Of each client's samples, in `train`."""
        return [self._dealt[1][owner][self._part(n)] for n, owner in enumerate(self.owners)]

    @cached_property
    def costs(self) -> list[int]:
        """Half of the samples cost half as much to train on."""
        return [self._costs[owner] // self._part(n).step for n, owner in enumerate(self.owners)]

    @cached_property
    def rates(self) -> Floats:
        return self._rates[self.owners]

    @cached_property
    def bidders(self) -> np.ndarray:
        """Who takes part. The cleanest are half, or `winners`, and any who are as clean."""
        if self.settings.reference != "cleanest":
            return np.ones(len(self.owners), bool)
        shards = map(self.shard, range(len(self.owners)))
        noise = np.array([shard.noise_rate(shard.samples.labels) for shard in shards])
        count = max(len(noise) // 2, self.settings.winners)
        return np.asarray(noise <= np.sort(noise)[:count].max())

    @cached_property
    def _costs(self) -> list[int]:
        return client_costs(self.settings, self._dealt[0])

    @cached_property
    def _rates(self) -> Floats:
        return self.noise.rates(self.settings, self._dealt[0])

    @cached_property
    def _deviates(self) -> np.ndarray:
        count, share = len(self._dealt[0]), self.settings.behaviour_share
        deviating = max(round(share * count), share > 0)
        rng = generator(self.settings.seed, "behaviour")
        if self.settings.deviators == "spread":
            return spread_over_quarters(self._rates, np.array(self._costs), deviating, rng)
        return rng.permutation(count) < deviating

    def _part(self, client: int) -> slice:
        halved = self.behaviour(client) == "split"
        return slice(int(client != self.owners[client]), None, 2) if halved else slice(0, None, 1)

    def behaviour(self, client: int) -> str:
        return self.settings.behaviour if self._deviates[self.owners[client]] else "honest"

    def shard(self, client: int) -> Shard:
        whole, part = self._owners_shard(self.owners[client]), self._part(client)
        return Shard(whole.samples.take(part), whole.true_labels[part], whole.spoiled_inputs[part])

    def _owners_shard(self, client: int) -> Shard:
        clean, truth = self.train.take(own := self._dealt[1][client]), self.truth[own]
        touched = np.zeros(len(clean), dtype=bool)
        if self.settings.reference == "noise-free":
            return Shard(clean.relabelled(truth), truth, touched)
        labels, places, damaged = self._spoil(client)
        if not len(places):
            return Shard(clean.relabelled(labels), truth, touched)
        inputs, touched[places] = clean.read(), True
        inputs[places] = self._vectors[client] if self._pictures.encoded else damaged()
        return Shard(Samples.of(inputs, labels), truth, touched)

    def _spoil(self, client: int) -> tuple[Indices, Indices, Callable[[], np.ndarray]]:
        """Its stored labels, the places of its damaged pictures, and a function to make those."""
        clean = self.train.take(self._dealt[1][client])
        rng = generator(self.settings.seed, "noise", 0, self.accounts[client])
        damage = Damage(rng, self.objective, self.truth, partial(self._pictures.outside, rng=rng))
        spoiled = rng.permutation(len(clean))[: round(self.rates[client] * len(clean))]
        flips, spoilers = self.noise.to_labels, self.noise.to_images
        parts = np.array_split(spoiled, max(len(flips) + len(spoilers), 1))
        labels, pictured = clean.labels.copy(), parts[len(flips) :][: len(spoilers)]
        for flip, part in zip(flips, parts, strict=False):
            labels[part] = flip(labels[part], damage)

        def damaged() -> np.ndarray:
            pairs = zip(spoilers, pictured, strict=True)
            return np.concatenate([f(self._pictures.at(clean.rows[p]), damage) for f, p in pairs])

        return labels, np.concatenate([spoiled[:0], *pictured]), damaged

    @cached_property
    def _vectors(self) -> list[np.ndarray]:
        return self._pictures.vectors([self._spoil(n)[2]() for n in range(len(self._dealt[0]))])

    @cached_property
    def _dealt(self) -> tuple[list[str], list[Indices]]:
        settings, clients = self.settings, self.settings.clients_to_deal
        if settings.real_silos:
            return _real_silos(self.store, self.train, settings)
        size = settings.samples_per_client or len(self.train) // clients
        if not 0 < clients * size <= len(self.train):
            raise FpinError(
                f"{clients} clients of {max(size, 1)} samples need more than the "
                f"{len(self.train)} training samples in {settings.dataset}."
            )
        rng = generator(settings.seed, "partition")
        deal = PARTITIONS[settings.partition]
        width = max(2, len(str(clients - 1)))
        accounts = [f"client-{index:0{width}d}" for index in range(clients)]
        shards = deal(bands := strata(self.truth), clients, size, settings.dirichlet_alpha, rng)
        if settings.noise == "given":
            rates, wrong = self.noise.rates(settings, accounts), self.train.labels != self.truth
            shards = with_mistakes(shards, rates, bands, wrong, rng)
        return accounts, shards

    def check(self) -> None:
        """Find now whatever would stop a client, and decide the settings that were left open."""
        if self.settings.noise == "given" and (
            self.settings.real_silos or not self.store.has("true_labels")
        ):
            raise FpinError(
                "noise = 'given' deals out the data's own mistakes, so it needs a "
                "true-label-column, and no real sites."
            )
        self.settings = self.settings.decided(len(self._dealt[0]))
        if self.settings.winners > len(self.costs):
            raise FpinError(
                f"winners ({self.settings.winners}) exceeds the {len(self.accounts)} clients "
                f"in {self.settings.dataset}. Leave it out, and it fits them."
            )
        if (column := self.settings.true_label_column) and not self.store.has("true_labels"):
            raise FpinError(f"{self.settings.dataset} has no true-label-column {column!r}.")
        if self.schema.amount and self.settings.behaviour == "hide-class":
            raise FpinError("behaviour = 'hide-class' needs classes, but the label is an amount.")
        if self.noise.to_images:
            self._pictures.check()

    def holders_of(self, test: Samples, store: Store) -> Indices:
        """The client that would have held each of the `store`'s `test` samples out, or -1.

        Where the data names no sites, each class is dealt in the clients' shares of it.
        """
        accounts, positions = self._dealt
        if self.settings.real_silos:
            if not (named := store.clients):
                return np.full(len(test), -1)
            places = {fold(account): place for place, account in enumerate(accounts)}
            return np.array([places.get(fold(name), -1) for name in named.names])[
                named.codes[test.rows]
            ]
        bands = strata(np.concatenate([self.truth[np.concatenate(positions)], test.labels]))
        clients = np.repeat(np.arange(len(accounts)), [*map(len, positions)])
        dealt, tested, found = bands[: len(clients)], bands[len(clients) :], np.full(len(test), -1)
        for band in np.intersect1d(dealt, tested):
            own, rows = clients[dealt == band], np.flatnonzero(tested == band)
            found[rows] = own[((np.arange(len(rows)) + 0.5) * len(own) / len(rows)).astype(int)]
        return found


def _real_silos(
    store: Store, train: Samples, settings: Settings
) -> tuple[list[str], list[Indices]]:
    """The sites that the data names, and the positions in `train` that each holds."""
    if (holders := store.clients) is None:
        column = settings.client_column
        lack = f"column {column!r}" if column else "folder per client, nor a client-column"
        raise FpinError(f"{settings.dataset} has no {lack}.")
    codes = holders.codes[train.rows]
    accounts = sorted(ordered_names(holders.names[code] for code in np.unique(codes)))
    places = {fold(account): place for place, account in enumerate(accounts)}
    sites = np.array([places.get(fold(name), -1) for name in holders.names])[codes]
    return accounts, np.split(np.argsort(sites, kind="stable"), np.bincount(sites).cumsum()[:-1])


_LATEST: dict[tuple[Settings, Path], World] = {}


def world_for(settings: Settings, run_folder: Path, store: str = "") -> World:
    """Under the schema that the run has agreed, which an earlier release may have written.

    A worker on another machine does not have the server's `store`, and decodes the data itself.
    """
    if not (world := _LATEST.get((settings, run_folder.absolute()))):
        with Ledger.of(run_folder) as ledger:
            schema = Schema.model_validate(ledger.facts()["schema"])
        again = partial(as_agreed, settings=settings, silos=settings.real_silos)
        opened = (
            Store(Path(store), settings.dataset, again) if store and Path(store).is_dir() else None
        )
        share_world(world := World(settings, schema, opened), run_folder)
    return world


def share_world(world: World, run_folder: Path) -> None:
    """With the clients that this process plays."""
    _LATEST.clear()
    _LATEST[world.settings, run_folder.absolute()] = world
