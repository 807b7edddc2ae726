"""Clients that do their first job honestly, and then harm the model or fake their work."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from client_app.simulation.honest import Honest
from fpin_core.learning.weights import Weights
from fpin_core.ledger.entries import Receipt

if TYPE_CHECKING:
    from fpin_core.learning.recipes.recipe import Recipe


class Tampering(Honest):
    """Trains, and multiplies its change by `FACTOR` from its second job on."""

    FACTOR = 1.0

    def work(self, recipe: "Recipe") -> None:
        learner, start = recipe.learner, recipe.learner.weights()
        recipe.train()
        if "seen" in recipe.memory:
            moved = {n: self.FACTOR * (a - start[n]) for n, a in learner.weights().items()}
            learner.load(learner.weights() | {n: start[n] + moved[n] for n in learner.trainable})
        recipe.memory = {**recipe.memory, "seen": np.array(1)}


class Reverse(Tampering):
    FACTOR = -1.0


class Scale(Tampering):
    FACTOR = 100.0


class Poison(Honest):
    """From its second job on, trains towards the class after each label, or a shifted amount."""

    def work(self, recipe: "Recipe") -> None:
        learner, samples = recipe.learner, recipe.samples
        if "seen" in recipe.memory:
            wrong = learner.objective.shifted(samples.labels)
            learner.fit(samples, wrong, recipe.round, recipe.seed)
        else:
            recipe.train()
        recipe.memory = {**recipe.memory, "seen": np.array(1)}


class Attack(Honest):
    """Reverses, scales or poisons. The clients that attack share the three ways out evenly."""

    def work(self, recipe: "Recipe") -> None:
        before = sum(self.world.behaviour(each) != "honest" for each in range(self.client))
        (Reverse, Scale, Poison)[before % 3](self.world, self.client).work(recipe)


class Slack(Honest):
    """From its second job on, trains on a random quarter of its samples, for a quarter the cost."""

    def work(self, recipe: "Recipe") -> None:
        if "seen" in recipe.memory:
            order = np.random.default_rng(recipe.seed).permutation(len(recipe.samples))
            recipe.samples = recipe.samples.take(order[::4])
        recipe.train()
        recipe.memory = {**recipe.memory, "seen": np.array(1)}

    def expenses(self, awards: int, rounds: int) -> int:
        return min(awards, 1) * self.cost + max(awards - 1, 0) * self.cost // 4


class Faking(Honest):
    """Trains once. After that it makes a change up, at no cost."""

    SHORTER = 3  # than its first change, which makes it about as long as a real one

    def change(
        self, now: Weights, first: Weights, last: Weights, own: Weights, seed: int
    ) -> Weights:
        """From the models that it was sent `now`, `first` and `last`, and its `own` change."""
        return own

    def work(self, recipe: "Recipe") -> None:
        learner, memory, whole = recipe.learner, dict(recipe.memory), recipe.learner.weights()
        now = {name: whole[name] for name in learner.trainable}
        if "seen" in memory:
            first, last, own = (
                {n: memory[f"{k}/{n}"] for n in now} for k in ("first", "last", "own")
            )
            change, kept = self.change(now, first, last, own, recipe.seed), {"last": now}
            length = _length(own) * self.settings.decay(recipe.round) / self.SHORTER
            scale = length / max(_length(change), 1e-30)
            learner.load(
                whole | {name: np.asarray(now[name] + scale * change[name]) for name in now}
            )
        else:
            recipe.train()
            own = {
                name: array - now[name] for name, array in learner.weights().items() if name in now
            }
            kept, memory = {"first": now, "last": now, "own": own}, dict(recipe.memory)
        arrays = {f"{kind}/{name}": array for kind in kept for name, array in kept[kind].items()}
        recipe.memory = {**memory, **arrays, "seen": np.array(1)}

    def expenses(self, awards: int, rounds: int) -> int:
        return min(awards, 1) * self.cost


class ReplayGlobal(Faking):
    def change(
        self, now: Weights, first: Weights, last: Weights, own: Weights, seed: int
    ) -> Weights:
        return {name: now[name] - last[name] for name in now}


class Extrapolate(Faking):
    def change(
        self, now: Weights, first: Weights, last: Weights, own: Weights, seed: int
    ) -> Weights:
        return {name: now[name] - first[name] for name in now}


class MaskedReplay(Faking):
    """Its own first change, under as much random noise."""

    def change(
        self, now: Weights, first: Weights, last: Weights, own: Weights, seed: int
    ) -> Weights:
        rng = np.random.default_rng(seed)
        return {name: each + rng.normal(0, each.std(), each.shape) for name, each in own.items()}


class MakeUp(Faking):
    """Short random changes whose rows are related as a gradient's are. It then bids `min-bid`."""

    SHORTER = 10

    def bid(self, receipts: Callable[[], list[Receipt]]) -> int:
        return 0 if receipts() else self.cost

    def change(
        self, now: Weights, first: Weights, last: Weights, own: Weights, seed: int
    ) -> Weights:
        rng, made = np.random.default_rng(seed), {}
        for name, each in own.items():
            rows = rng.normal(size=(len(each), 3))
            rows -= rows.mean(axis=0) * (len(each) > 1)
            columns = rng.normal(0, each.std(), (3, each.size // len(each)))
            made[name] = (rows @ columns).reshape(each.shape)
        return made


def _length(change: Weights) -> float:
    return float(np.sqrt(sum(np.square(array).sum() for array in change.values())))
