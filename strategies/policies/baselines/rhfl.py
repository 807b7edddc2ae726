"""RHFL (Fang and Ye, 2022): every client has its own model, and learns from the others' outputs.

Nothing is averaged. The server holds the models, so it runs their mutual distillation itself,
over public samples whose labels it does not read.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fpin_core.base.errors import FpinError
from fpin_core.base.seeds import derive, generator
from fpin_core.data.outside import are_pictures, outside_images, outside_store
from fpin_core.data.store import Samples
from fpin_core.learning.weights import Share, Weights
from fpin_core.protocol.messages import LARGEST_MEAN_LOSS
from mechanism.arrays import Floats
from mechanism.labels import softmax
from strategies.policies.baselines.fedavg import FedAvg
from strategies.server_training import unless_diverged
from strategies.values import CallForBids, Offer, Setup, Update

TRUST_IN_CONFIDENCE = 0.5  # the source's β


class Rhfl(FedAvg):
    """`arrays` holds each account's model under "account/name", and the first under "/name"."""

    validation_samples = 200
    needs_classes = True

    class State(BaseModel):
        losses: dict[str, float] = {}

    state: State

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if self.settings.fine_tune_epochs:
            raise FpinError("rhfl has no global model to fine-tune. Set fine-tune-epochs to 0.")
        if self.settings.outside_data:
            outside_store(self.settings)  # a bad one is refused before anyone has trained

    def offer(self, call: CallForBids) -> Offer:
        self.check_room_for_models({*call.accounts, *self.state.losses})
        return super().offer(call)

    def own_model(self, account: str) -> Weights | None:
        if not self.state.losses:
            return None
        owner = account if account in self.state.losses else ""
        return {name: self.arrays[f"{owner}/{name}"] for name in self.setup.learner.names}

    def recipe(self, round: int, account: str) -> str:
        return "rhfl"

    def notes(self, round: int, account: str) -> Weights:
        """A newcomer first trains alone, for as long as it can expect to train with the others."""
        settings = self.settings
        turns = self.setup.planned_rounds * min(settings.winners / settings.clients, 1)
        rounds = 1 if account in self.state.losses else 1 + int(turns)
        epochs = rounds * settings.local_epochs
        return {"epochs": np.array(epochs), "loss": np.array(LARGEST_MEAN_LOSS)}

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        """The run's one model is that of the winner with the lowest loss."""
        if not self.state.losses:
            self._keep("", start)
        losses = np.array([float(update.notes["loss"]) for update in updates]).clip(1e-9)
        before = [
            self.state.losses.get(each.account, loss)
            for each, loss in zip(updates, losses, strict=True)
        ]
        self._distil(round, updates, confidences(np.array(before), losses))
        self.state.losses |= zip([each.account for each in updates], losses.tolist(), strict=True)
        return [float(place == losses.argmin()) for place in range(len(updates))]

    def _distil(self, round: int, updates: Sequence[Update], trust: Floats) -> None:
        """A sum of weighted divergences from the others has the gradient of one from their mean."""
        learner, public, outputs = self.setup.learner, self._public(round), []
        for update in updates:
            learner.load(update.weights())
            with np.errstate(invalid="ignore"):
                outputs.append(softmax(learner.logits(public)))
        trust = trust * np.isfinite(outputs).all(axis=(1, 2))  # a model can overflow
        for place, update in enumerate(updates):
            learner.load(start := update.weights())
            if (shares := trust * (np.arange(len(updates)) != place)).any():
                seed = derive(self.setup.seed, "distil", round, update.account)
                learner.fit(public, np.average(np.nan_to_num(outputs), 0, shares), round, seed)
            self._keep(update.account, unless_diverged(learner, start))

    def _public(self, round: int) -> Samples:
        """The validation samples, and as many pictures from `outside-data` if there is any."""
        assert self.setup.validation is not None
        inputs = self.setup.validation.read()
        if self.settings.outside_data and are_pictures(inputs):
            rng = generator(self.setup.seed, "public", round)
            outside = outside_images(self.settings, inputs.shape[1:], len(inputs), rng)
            inputs = np.concatenate([inputs, outside])
        return Samples.of(inputs)

    def _keep(self, owner: str, weights: Weights) -> None:
        self.arrays |= {f"{owner}/{name}": array for name, array in weights.items()}


def confidences(before: Floats, losses: Floats) -> Floats:
    """How much each client's outputs count: more if its loss is low, and falling fast."""
    quality = (before - losses) / losses
    shares = quality / max(np.abs(quality).sum(), 1e-12)
    return np.asarray(softmax(TRUST_IN_CONFIDENCE * shares[None])[0])
