"""A node's answers that need the model. Only this part of the ClientApp imports torch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from flwr.app import RecordDict

from client_app.memory import Memory
from client_app.sites import Site
from fpin.learning.learner import Learner, learner_for
from fpin.learning.recipes import recipe_class
from fpin.messages import EVALUATE, TRAIN, Details, EvaluateReply, Request, Survey, TrainReply, pack
from fpin.records import to_record, to_weights
from fpin.seeds import derive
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
            site.conduct.work(learner, recipe.train, seed)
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
        tally = Tally.of(logits[counted], held_out.labels[counted], coarse=True)
        survey = _survey(learner, site, request.round) if request.survey else None
    reply = EvaluateReply(
        token=request.token,
        round=request.round,
        samples=len(held_out),
        correct=int((logits.argmax(axis=1) == held_out.labels).sum()),
        loss_sum=float(losses(logits, held_out.labels).sum()),
        details=Details.of(tally) if tally.samples else None,
        survey=survey and site.conduct.tell_survey(survey),
    )
    return pack(reply)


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
    if request.seat:
        torch.set_num_threads(1)  # sums round differently on different numbers of threads
    learner = learner_for(site.settings, request.data_schema)
    learner.load(to_weights(content.array_records["model"]))
    site.remember(learner)
    before = learner.passes
    yield learner
    learner.check_frozen()
    site.worked(request.round, kind, learner.passes - before)
