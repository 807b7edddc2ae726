"""A node's answers that need the model. Only this part of the ClientApp imports torch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from flwr.app import RecordDict

from client_app.memory import Memory
from client_app.sites import Site
from fpin.base.seeds import derive
from fpin.learning.alone import best_alone
from fpin.learning.learner import Learner
from fpin.learning.recipes import recipe_class
from fpin.protocol.messages import (
    EVALUATE,
    TRAIN,
    Details,
    EvaluateReply,
    Request,
    Survey,
    TrainReply,
    pack,
)
from fpin.protocol.records import to_record, to_weights
from mechanism.arrays import Floats, Indices
from mechanism.labels import losses
from mechanism.metrics import Tally


def train(request: Request, site: Site, content: RecordDict) -> RecordDict:
    kind, round = recipe_class(request.recipe, site.settings.app_dir), request.round
    seed = derive(site.settings.seed, "train", round, request.account)
    notes = to_weights(content.array_records["notes"]) if "notes" in content else {}
    with _learner(TRAIN, request, site, content) as learner:
        samples = site.training(learner, round)
        memory = Memory(site.folder, request.run, samples)
        recipe = kind(learner, samples, round, seed, notes, memory.recall(round))
        with np.errstate(invalid="ignore"):  # the server says so if training has diverged
            site.conduct.work(recipe)
            loss = losses(learner.logits(samples), samples.labels)
    memory.keep(round, recipe.memory)
    reply = TrainReply.model_construct(
        token=request.token,
        round=round,
        samples=len(samples),
        loss_sum=float(loss.sum()),
        importance=math.sqrt(len(samples) * np.square(loss).sum()),
    )
    return pack(
        site.conduct.tell_training(reply), to_record(learner.weights()), to_record(recipe.notes)
    )


def evaluate(request: Request, site: Site, content: RecordDict) -> RecordDict:
    with _learner(EVALUATE, request, site, content) as learner:
        held_out = site.held_out(learner.schema)
        logits = learner.logits(held_out) if len(held_out) else np.zeros((0, 1))
        counted = site.may_count(held_out, learner.schema) & request.details
        more: dict[str, Any] = {}
        if request.survey:
            more["survey"] = site.conduct.tell_survey(_survey(learner, site, request.round))
        if request.alone and site.trains_alone and len(held_out):
            start, own = to_weights(content.array_records["notes"]), site.training(learner, 0)
            alone = best_alone(learner, start, own, held_out, request.round)
            more["alone"] = _scored(request, alone, held_out.labels, counted)
    return pack(_scored(request, logits, held_out.labels, counted).model_copy(update=more))


def _scored(
    request: Request, logits: Floats, labels: Indices, counted: np.ndarray
) -> EvaluateReply:
    tally = Tally.of(logits[counted], labels[counted], coarse=True)
    return EvaluateReply(
        token=request.token,
        round=request.round,
        samples=len(labels),
        correct=int((logits.argmax(axis=1) == labels).sum()),
        loss_sum=float(losses(logits, labels).sum()),
        details=Details.of(tally) if tally.samples else None,
        survey=None,
    )


def _survey(learner: Learner, site: Site, round: int) -> Survey:
    from fpin.learning.noise_rate import fit_noise

    samples = site.training(learner, round)
    logits = learner.logits(samples)
    return Survey(
        samples=len(samples),
        noise_rate=fit_noise(logits, samples.labels, learner.schema.uneven).rate,
        disagreements=int((logits.argmax(axis=1) != samples.labels).sum()),
    )


@contextmanager
def _learner(kind: str, request: Request, site: Site, content: RecordDict) -> Iterator[Learner]:
    """The learner, holding the model that was sent."""
    if request.data_schema is None:
        raise ValueError("a request for work must carry the schema")
    learner = site.learner(request.data_schema)
    learner.load(to_weights(content.array_records["model"]))
    site.remember(learner)
    before = learner.passes
    yield learner
    learner.check_frozen()
    site.worked(request.round, kind, learner.passes - before)
