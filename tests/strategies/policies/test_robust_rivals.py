"""The median and FLTrust."""

import numpy as np
import pytest
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedMedian

from fpin_core.learning.weights import squared_distance
from fpin_core.protocol.flower_private import become_server
from strategies.aggregators import combine

from support import outcome, policy, practised, run


def test_the_median_is_flowers():
    become_server("test")
    models = np.random.default_rng(0).normal(0, 1, (6, 3, 4))
    contents = [
        RecordDict({"arrays": ArrayRecord([each]), "metrics": MetricRecord({"num-examples": 1})})
        for each in models
    ]
    replies = [Message(each, reply_to=Message(RecordDict(), 2, "train")) for each in contents]
    [theirs] = FedMedian().aggregate_train(1, replies)[0].to_numpy_ndarrays()
    weighed = [(outcome("c", weights={"w": each}).update, 1 + n) for n, each in enumerate(models)]
    ours = combine(policy("median").aggregator, {"w": models[0]}, weighed, ["w"])
    assert np.array_equal(ours["w"], theirs)


def test_fltrust_drops_a_reversed_change_and_gives_a_scaled_one_no_more_say():
    learner, clean = practised()
    start = learner.starting_weights()
    learner.load(start)
    learner.fit(clean, clean.labels, 1, 0)
    honest, names = learner.weights(), learner.trainable
    updates = [
        outcome(
            "c", weights=honest | {n: start[n] + times * (honest[n] - start[n]) for n in names}
        ).update
        for times in (1, 100, -1, 0)
    ]
    fltrust = policy("fltrust", learner, clean)
    shares = fltrust.weigh(1, start, updates)
    assert shares[0] == pytest.approx(shares[1], rel=1e-3)
    assert shares[0] > 0 == shares[2] == shares[3]
    made = [combine(fltrust.aggregator, start, [(each, 1)], names) for each in updates[:2]]
    moved = squared_distance(start, made[0], names)
    assert squared_distance(*made, names) < 1e-6 * moved
    assert moved == pytest.approx(fltrust.aggregator.length**2, rel=1e-3)


def test_both_outlast_an_attack_that_ruins_fedavg():
    market = {"winners": 8, "rounds": 8, "noise": "none", "model": "linear"}
    market |= {"behaviour": "attack", "behaviour_share": 0.375, "samples_per_client": 100}
    accuracy = {p: run(p, policy=p, **market).accuracy for p in ("fedavg", "median", "fltrust")}
    assert accuracy["fedavg"] + 0.1 < min(accuracy["median"], accuracy["fltrust"])
