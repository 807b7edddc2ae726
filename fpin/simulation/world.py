"""The simulated truth. Every process builds the same one from the settings; no policy sees it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from fpin.data.agreement import agree
from fpin.data.outside import are_pictures, outside_images
from fpin.data.sources import open_store
from fpin.data.store import Samples, Store
from fpin.errors import FpinError
from fpin.ledger.ledger import Ledger
from fpin.schema import Schema
from fpin.seeds import generator
from fpin.settings import Settings, names_in
from fpin.simulation.costs import client_costs
from fpin.simulation.noise import NOISES, Damage
from fpin.simulation.partitions import PARTITIONS
from fpin.spelling import fold, ordered_names
from mechanism.arrays import Indices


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
        self.schema = schema or agree([self.store.manifest], names_in(settings.classes))
        self.train, self.test = self.store.split(self.schema, hold_out=not settings.test_data)
        self.truth = self.store.labels(self.schema.classes, true=True)[self.train.rows]
        self.accounts, self.positions = (
            real_silos(self.store, self.train, settings) if silos else self._deal()
        )
        as_it_is = silos or settings.true_label_column
        self.noise = NOISES[settings.noise or ("none" if as_it_is else "symmetric")]
        self._check()
        self.costs = client_costs(settings, self.accounts)
        self.rates = self.noise.rates(settings, self.accounts)
        count = len(self.accounts)
        deviating = max(round(settings.behaviour_share * count), settings.behaviour_share > 0)
        self._deviates = generator(settings.seed, "behaviour").permutation(count) < deviating

    def behaviour(self, client: int) -> str:
        return self.settings.behaviour if self._deviates[client] else "honest"

    def shard(self, client: int) -> Shard:
        clean, truth = self.train.take(self.positions[client]), self.truth[self.positions[client]]
        rng = generator(self.settings.seed, "noise", 0, self.accounts[client])
        damage = Damage(rng, len(self.schema.classes), lambda count: self._outside(count, rng))
        spoiled = rng.permutation(len(clean))[: round(self.rates[client] * len(clean))]
        kinds = len(self.noise.to_labels) + len(self.noise.to_images)
        parts = iter(np.array_split(spoiled, max(kinds, 1)))
        labels, touched = clean.labels.copy(), np.zeros(len(clean), dtype=bool)
        for flip, part in zip(self.noise.to_labels, parts, strict=False):
            labels[part] = flip(labels[part], damage)
        if not (self.noise.to_images and len(spoiled)):
            return Shard(clean.relabelled(labels), truth, touched)
        images = clean.read()
        for spoil, part in zip(self.noise.to_images, parts, strict=True):
            images[part], touched[part] = spoil(images[part], damage), True
        return Shard(Samples.of(images, labels), truth, touched)

    def _deal(self) -> tuple[list[str], list[Indices]]:
        settings, clients = self.settings, self.settings.clients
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
        return accounts, deal(self.truth, clients, size, settings.dirichlet_alpha, rng)

    def _check(self) -> None:
        if self.settings.winners > len(self.accounts):
            raise FpinError(
                f"winners ({self.settings.winners}) exceeds the {len(self.accounts)} clients "
                f"in {self.settings.dataset}."
            )
        if (column := self.settings.true_label_column) and not self.store.has("true_labels"):
            raise FpinError(f"{self.settings.dataset} has no true-label-column {column!r}.")
        is_picture = are_pictures(self.train.inputs) and min(self.schema.shape[:2]) >= 4
        if self.noise.to_images and not is_picture:
            raise FpinError(
                f"noise = {self.settings.noise!r} needs images of 0 to 255, not encoded."
            )
        if self.noise.to_images:
            self._outside(1, generator(0, "check"))

    def _outside(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return outside_images(self.settings, self.schema.shape, count, rng)


def real_silos(store: Store, train: Samples, settings: Settings) -> tuple[list[str], list[Indices]]:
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


@lru_cache(maxsize=1)
def world_for(settings: Settings, run_folder: Path) -> World:
    """Under the schema that the run has agreed, which an earlier release may have written."""
    with Ledger.of(run_folder) as ledger:
        return World(settings, Schema.model_validate(ledger.facts()["schema"]))
