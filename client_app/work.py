"""A node's answers that need the model. Only this part of the ClientApp imports torch."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, RecordDict
from safetensors.numpy import load, save

from client_app.faults import Fault
from client_app.memory import Memory
from client_app.privacy import job_prefix
from client_app.sites import Site
from fpin_core.base.seeds import derive
from fpin_core.learning.accounting import Release
from fpin_core.learning.alone import fits_alone, outputs_alone
from fpin_core.learning.batches import batches, losses_of, suspects_in
from fpin_core.learning.learner import Learner
from fpin_core.learning.objectives import objective_of
from fpin_core.learning.objectives.objective import Objective
from fpin_core.learning.recipes import recipe_class
from fpin_core.protocol.messages import (
    EVALUATE,
    NO_PRIVATE_TRAINING,
    TRAIN,
    Details,
    EvaluateReply,
    Request,
    Survey,
    TrainReply,
    pack,
)
from fpin_core.protocol.records import to_record, to_weights
from mechanism.amounts import Errors
from mechanism.arrays import Floats
from mechanism.metrics import Tally

Trained = tuple[TrainReply, ArrayRecord, ArrayRecord | None]  # with the model and the notes


def train(request: Request, site: Site, content: RecordDict) -> Trained:
    kind, round = recipe_class(request.recipe, site.settings.app_dir), request.round
    seed = derive(site.settings.seed, "train", round, request.account)
    notes = to_weights(content.array_records["notes"]) if "notes" in content else {}
    with _learner(TRAIN, request, site, content) as learner:
        samples = site.training(learner, round)
        memory = Memory(site.folder, request.run, samples)
        recipe = kind(learner, samples, round, seed, notes, memory.recall(round))
        with np.errstate(invalid="ignore"):  # the server says so if training has diverged
            site.behaviour.work(recipe)
            loss = losses_of(learner, samples)
    memory.keep(round, recipe.memory)
    scale = (size := site.size_in_training(samples, learner.schema)) / max(len(samples), 1)
    reply = TrainReply.model_construct(
        token=request.token,
        round=round,
        samples=size,
        loss_sum=scale * float(loss.sum()),
        importance=scale * math.sqrt(len(samples) * np.square(loss).sum()),
    )
    return (
        site.behaviour.tell_training(reply),
        to_record(learner.weights()),
        to_record(recipe.notes),
    )


def train_privately(request: Request, site: Site, content: RecordDict) -> Trained:
    """Only the model comes from the data. The losses are those of chance, and no note changes."""
    from fpin_core.learning.recipes.private_sgd import NotTrainablePrivately, PrivateSgd

    assert site.privacy
    assert request.data_schema
    round, size = request.round, site.size(request)

    def trained(release: Release, secret: bytes) -> bytes:
        with _learner(TRAIN, request, site, content) as learner:
            samples = site.training(learner, round)
            memory = Memory(site.folder, request.run, samples)
            kept = memory.recall(round)
            recipe = PrivateSgd(
                learner, samples, round, 0, memory=kept, release=release, size=size, secret=secret
            )
            site.behaviour.work(recipe)
        memory.keep(round, recipe.memory)
        return save({name: np.array(each, order="C") for name, each in learner.weights().items()})

    job = hashlib.sha256()
    for name, array in sorted(content.array_records["model"].items()):
        job.update(name.encode() + array.data)
    try:
        weights = load(site.privacy.job(job_prefix(request.run, round) + job.hexdigest(), trained))
    except NotTrainablePrivately as error:
        raise Fault(NO_PRIVATE_TRAINING, str(error)) from None
    chance = size * objective_of(request.data_schema).chance_loss
    reply = TrainReply(
        token=request.token, round=round, samples=size, loss_sum=chance, importance=chance
    )
    in_order = to_record({name: weights[name] for name in sorted(weights)})
    return site.behaviour.tell_training(reply), in_order, content.array_records.get("notes")


def evaluate(request: Request, site: Site, content: RecordDict) -> RecordDict:
    with _learner(EVALUATE, request, site, content) as learner:
        held_out, objective = site.held_out(learner.schema), learner.objective
        counted = site.may_count(held_out, learner.schema) & request.details
        reply = _scored(request, objective, batches(learner, held_out), counted)
        more: dict[str, Any] = {}
        if request.survey:
            more["survey"] = site.behaviour.tell_survey(_survey(learner, site, request.round))
        if request.alone and site.trains_alone and fits_alone(learner.schema, held_out):
            start = partial(to_weights, content.array_records["notes"])
            own = site.training(learner, 0)
            alone = outputs_alone(learner, start, own, held_out, request.round)
            more["alone"] = _scored(request, objective, [(alone, held_out.labels)], counted)
    return pack(reply.model_copy(update=more))


def _scored(
    request: Request,
    objective: Objective,
    found: Iterable[tuple[Floats, np.ndarray]],
    counted: np.ndarray,
) -> EvaluateReply:
    """`found` has the outputs and the labels, a batch at a time."""
    done, correct, loss = 0, 0, 0.0

    def to_count() -> Iterator[tuple[Floats, np.ndarray]]:
        nonlocal done, correct, loss
        for outputs, labels in found:
            correct += int((objective.answers(outputs) == labels).sum()) * (
                labels.dtype.kind != "f"
            )
            loss += float(objective.losses(outputs, labels).sum())
            rows, done = counted[done:][: len(labels)], done + len(labels)
            yield from [(outputs[rows], labels[rows])] * bool(rows.any())

    tally = objective.tally_of_batches(to_count()) if counted.any() else [*to_count()]
    return EvaluateReply(
        token=request.token,
        round=request.round,
        samples=done,
        correct=correct,
        loss_sum=loss,
        details=Details.of(tally) if isinstance(tally, Tally) else None,
        errors=tally if isinstance(tally, Errors) else None,
        survey=None,
    )


def _survey(learner: Learner, site: Site, round: int) -> Survey:
    found, disagreements = suspects_in(learner, samples := site.training(learner, round))
    return Survey(samples=len(samples), noise_rate=found.noise_rate, disagreements=disagreements)


@contextmanager
def _learner(kind: str, request: Request, site: Site, content: RecordDict) -> Iterator[Learner]:
    """The learner, holding the model that was sent."""
    if request.data_schema is None:
        raise ValueError("a request for work must carry the schema")
    learner = site.learner(request.data_schema)
    learner.load(to_weights(content.array_records["model"]))
    site.remember(learner, kind == TRAIN and (request.round == 1 or request.recipe == "first-job"))
    before = learner.passes
    yield learner
    learner.check_frozen()
    site.worked(request.round, kind, learner.passes - before)
