"""A node's answers that need the model. Only this part of the ClientApp imports torch."""

import math

import numpy as np
import torch
from flwr.app import RecordDict

from client_app.sites import Site
from fpin.learning.learner import Learner, learner_for
from fpin.learning.recipes import RECIPES, Recipe
from fpin.messages import EvaluateReply, Request, Survey, TrainReply, pack
from fpin.plugins import load_class
from fpin.records import to_record, to_weights
from fpin.seeds import derive
from mechanism.labels import losses


def train(request: Request, site: Site, content: RecordDict) -> RecordDict:
    learner = _with_global_model(request, site, content)
    samples = site.training(learner, request.round)
    recipe = load_class(request.recipe, Recipe, RECIPES, site.settings.app_dir)()
    seed = derive(site.settings.seed, "train", request.round, request.account)
    site.conduct.work(learner, lambda: recipe.train(learner, samples, request.round, seed), seed)
    with np.errstate(invalid="ignore"):  # the server says so if training has diverged
        loss = losses(learner.logits(samples), samples.labels)
    reply = TrainReply.model_construct(
        token=request.token,
        round=request.round,
        samples=len(samples),
        loss_sum=float(loss.sum()),
        importance=math.sqrt(len(samples) * np.square(loss).sum()),
    )
    return pack(site.conduct.tell_training(reply), to_record(learner.weights()))


def evaluate(request: Request, site: Site, content: RecordDict) -> RecordDict:
    learner = _with_global_model(request, site, content)
    held_out = site.held_out(learner.schema)
    correct, loss_sum = learner.score(held_out)
    reply = EvaluateReply(
        token=request.token,
        round=request.round,
        samples=len(held_out),
        correct=correct,
        loss_sum=loss_sum,
        survey=site.conduct.tell_survey(_survey(learner, site, request.round))
        if request.survey
        else None,
    )
    return pack(reply)


def _survey(learner: Learner, site: Site, round: int) -> Survey:
    from fpin.learning.noise_rate import fit_noise

    samples = site.training(learner, round)
    logits = learner.logits(samples)
    return Survey(
        samples=len(samples),
        noise_rate=fit_noise(logits, samples.labels).rate,
        disagreements=int((logits.argmax(axis=1) != samples.labels).sum()),
    )


def _with_global_model(request: Request, site: Site, content: RecordDict) -> Learner:
    if request.data_schema is None:
        raise ValueError("a request for work must carry the schema")
    if request.seat:
        torch.set_num_threads(1)  # sums round differently on different numbers of threads
    learner = learner_for(site.settings, request.data_schema)
    learner.load(to_weights(content.array_records["model"]))
    site.remember(learner)
    return learner
