"""How a simulated client behaves: honestly, or in one of the ways that might pay more."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from client_app.simulation import hostile
from client_app.simulation.honest import Honest
from client_app.simulation.world import Shard, World
from fpin_core.base.errors import look_up
from fpin_core.base.money import UNIT, to_millionths
from fpin_core.base.seeds import generator
from fpin_core.ledger.entries import Receipt
from fpin_core.protocol.messages import Survey, TrainReply
from mechanism.arrays import Floats, Indices

if TYPE_CHECKING:
    from fpin_core.learning.recipes.recipe import Recipe


class Markup(Honest):
    """Bids `markup` times its cost."""

    def bid(self, receipts: Callable[[], list[Receipt]]) -> int:
        return round(self.cost * self.settings.markup)


class Shadow(Honest):
    """Bids just under the last price that it was paid."""

    def bid(self, receipts: Callable[[], list[Receipt]]) -> int:
        prices = [receipt.payment for receipt in receipts() if not receipt.failure]
        return max(self.cost, round(0.99 * prices[-1])) if prices else self.cost


class HoldOut(Honest):
    """Bids `max-bid` until it has had a job, and its cost from then on."""

    def bid(self, receipts: Callable[[], list[Receipt]]) -> int:
        return self.cost if receipts() else to_millionths(self.settings.max_bid)


class Forge(Honest):
    """Trains honestly, then claims the best statistics that the server accepts as possible."""

    def tell_training(self, reply: TrainReply) -> TrainReply:
        loss_sum = reply.loss_sum / 100
        claims = {"loss_sum": loss_sum, "importance": loss_sum * math.sqrt(reply.samples)}
        return reply.model_copy(update=claims)

    def tell_survey(self, survey: Survey) -> Survey:
        return survey.model_copy(update={"noise_rate": 0.0})


class FreeRide(Honest):
    """Returns the global model: untouched in half of the rounds, lightly perturbed in the rest."""

    def work(self, recipe: "Recipe") -> None:
        learner, seed = recipe.learner, recipe.seed
        rng, weights = np.random.default_rng(seed), learner.weights()
        for name in learner.trainable * (seed % 2):
            weights[name] += rng.normal(0, 1e-3, weights[name].shape)
        learner.load(weights)

    def expenses(self, awards: int, rounds: int) -> int:
        return 0


class Relabel(Honest):
    """Overwrites every label with the global model's prediction."""

    def shown_labels(self, stored: Indices, global_logits: Callable[[], Floats]) -> Indices:
        return self.world.objective.answers(global_logits())


class Launder(Honest):
    """Overwrites only the labels that the global model takes to be wrong."""

    def shown_labels(self, stored: Indices, global_logits: Callable[[], Floats]) -> Indices:
        found = self.world.objective.suspects(global_logits(), stored)
        return np.where(found.chances > 0.5, found.suggestions, stored)


class Clean(Honest):
    """Puts half of its wrong labels right before round 6, if it expects that to pay.

    It expects its turnover in the next 30 rounds to rise in proportion to its share of right
    labels, and pays `cleaning-cost` a label.
    """

    FIRST_ROUND, HORIZON = 6, 30

    def stored_labels(self, shard: Shard, round: int) -> Indices:
        labels, fixed = shard.samples.labels.copy(), self._fixed(shard, round)
        labels[fixed] = shard.true_labels[fixed]
        return labels

    def expenses(self, awards: int, rounds: int) -> int:
        fixed = self._fixed(self.world.shard(self.client), rounds)
        return awards * self.cost + round(len(fixed) * self.settings.cleaning_cost * UNIT)

    def _fixed(self, shard: Shard, round: int) -> Indices:
        wrong = np.flatnonzero(shard.samples.labels != shard.true_labels)
        half = generator(self.settings.seed, "cleaning", 0, self.account).permutation(wrong)[::2]
        turnover = self.HORIZON * self.settings.winners / len(self.world.accounts) * self.cost
        gain = turnover * len(half) / max(len(shard.samples) - len(wrong), 1)
        pays = gain > len(half) * self.settings.cleaning_cost * UNIT
        return half if pays and round >= self.FIRST_ROUND else half[:0]


class CleanFirst(Clean):
    """Puts half of its wrong labels right before the run."""

    def expenses(self, awards: int, rounds: int) -> int:
        return awards * self.cost  # the cleaning serves every later run too

    def _fixed(self, shard: Shard, round: int) -> Indices:
        wrong = np.flatnonzero(shard.samples.labels != shard.true_labels)
        return generator(self.settings.seed, "cleaning", 0, self.account).permutation(wrong)[::2]


class Overstate(Honest):
    """Claims `TIMES` its samples in every bid, with sums to match."""

    TIMES = 100

    def claimed_size(self, size: int) -> int:
        return self.TIMES * size

    def tell_training(self, reply: TrainReply) -> TrainReply:
        names = ("samples", "loss_sum", "importance")
        return reply.model_copy(update={name: self.TIMES * getattr(reply, name) for name in names})


class Inflate(Overstate):
    """Has the operator agree to its claim."""

    TIMES = 10

    def admitted_size(self, size: int) -> int:
        return self.claimed_size(size)


class HideClass(Honest):
    """Labels two thirds of the federation's rarest class as its commonest."""

    def stored_labels(self, shard: Shard, round: int) -> Indices:
        counts, labels = np.bincount(self.world.truth), shard.samples.labels.copy()
        order = [each for each in np.argsort(counts, kind="stable").tolist() if counts[each]]
        rare = np.flatnonzero(labels == order[0])
        labels[np.delete(rare, slice(None, None, 3))] = order[-1]
        return labels


class Disguise(Honest):
    """Its second account has the same samples, less a random tenth, and adds noise to its model."""

    def work(self, recipe: "Recipe") -> None:
        if self.world.owners[self.client] == self.client:
            return recipe.train()
        learner, rng = recipe.learner, np.random.default_rng(recipe.seed)
        start, count = learner.weights(), len(recipe.samples)
        recipe.samples = recipe.samples.take(rng.permutation(count)[count // 10 :])
        recipe.train()
        weights = learner.weights()
        for name in learner.trainable:
            noise = rng.normal(0, (weights[name] - start[name]).std() / 3, start[name].shape)
            weights[name] += noise - noise.mean(axis=0) * (len(noise) > 1)
        return learner.load(weights)


class NoData(Honest):
    """Knows only how common each label is, so it deals them out at random. It bids `min-bid`."""

    def bid(self, receipts: Callable[[], list[Receipt]]) -> int:
        return 0

    def stored_labels(self, shard: Shard, round: int) -> Indices:
        rng = generator(self.settings.seed, "no data", 0, self.account)
        return rng.permutation(shard.true_labels)

    def expenses(self, awards: int, rounds: int) -> int:
        return 0


BEHAVIOURS: dict[str, type[Honest]] = {
    "honest": Honest,
    "markup": Markup,
    "shadow": Shadow,
    "forge": Forge,
    "free-ride": FreeRide,
    "relabel": Relabel,
    "launder": Launder,
    "clean": Clean,
    "clean-first": CleanFirst,
    "overstate": Overstate,
    "inflate": Inflate,
    "hide-class": HideClass,
    "reverse": hostile.Reverse,
    "scale": hostile.Scale,
    "replay-own": hostile.Faking,
    "replay-global": hostile.ReplayGlobal,
    "extrapolate": hostile.Extrapolate,
    "masked-replay": hostile.MaskedReplay,
    "poison": hostile.Poison,
    "attack": hostile.Attack,
    "slack": hostile.Slack,
    "make-up": hostile.MakeUp,
    "hold-out": HoldOut,
    "no-data": NoData,
    "disguise": Disguise,  # the world gives these three a second account
    "copy": Honest,
    "split": Honest,
}


def behaviour_of(world: World, client: int) -> Honest:
    return look_up("behaviour", world.behaviour(client), BEHAVIOURS)(world, client)
