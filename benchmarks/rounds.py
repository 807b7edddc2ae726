"""Rounds, seconds and spend until a head is within half a point of its final accuracy."""

import json
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fpin
from benchmarks.boosting import SEEDS
from benchmarks.engines import HERE
from benchmarks.measure import environment, measure, simulation_link
from benchmarks.stock_head.head import NODES, WINNERS
from benchmarks.worth import TEXT
from client_app.simulation.world import World
from fpin.figures.plan import DINO
from fpin_cli.output import print_rows
from fpin_core.config.settings import Settings
from fpin_core.data.sources import pinned
from fpin_core.learning.learner import Learner

NEAR, TUNING_SEED = 0.005, 100
TRIALS = {  # the clients' rate, and the server's
    "FedAvg": [(0.003, 0), (0.01, 0), (0.03, 0)],
    "FedAdam": [(0.01, 0.001), (0.01, 0.003), (0.01, 0.01)],
}

Values = dict[str, Any]
History = Sequence[Sequence[float]]  # each round's seconds so far, and its accuracy


def main(args: Namespace) -> None:
    markets = {}
    if args.tables:
        folder = str(args.tables / "banking77")
        markets["Banking77"] = {"dataset": folder, "label_column": "category", **TEXT}
    if args.pictures:
        markets["pictures"] = {"dataset": str(args.pictures), **DINO}
    if not markets:
        print("It needs --tables or --pictures.")
    for name, data in markets.items():
        values = {**data, "noise": "symmetric", "alternatives": "none", **args.set}
        rows = [_ours(values | {"seed": seed}, f"{name}-{seed}") for seed in SEEDS]
        headings = [name, "seed", "final, %", "round 5, %", "rounds", "seconds", "spend"]
        print_rows(headings, [*rows, *_stock(values, name)])


def _ours(values: Values, out: str) -> list[object]:
    """The time is that of a whole command which stops at that round."""
    rounds = fpin.run(out=out, on_data=lambda _: None, **values).rounds.query("round > 0")
    scores, spent = rounds["accuracy"].to_numpy(), rounds["spent"].to_numpy()
    needed = _rounds_to(scores, scores[-1])
    options = [f"--set={key}={value}" for key, value in (values | {"rounds": needed}).items()]
    took = measure(["fpin", "run", *options, "--out", f"{out}-timed"], environment())
    found = 100 * scores[-1], 100 * scores[:5][-1], needed, took.seconds, float(spent[needed - 1])
    return ["fpin", values["seed"], *found]


def _stock(values: Values, name: str) -> list[list[object]]:
    """Its final accuracy is its best, and its winners are taken to be paid their mean cost."""
    every = [trial for trials in TRIALS.values() for trial in trials]
    tried = _flower(_exported(values | {"seed": TUNING_SEED}, f"{name}-tuning"), every)
    best = {
        trial: max(score for _, score in each) for trial, each in zip(every, tried, strict=True)
    }
    folder, rows = _exported(values | {"seed": SEEDS[0]}, f"{name}-stock"), []
    cost = WINNERS * (Settings().cost_min + Settings().cost_max) / 2
    for strategy, trials in TRIALS.items():
        seconds, scores = np.transpose(*_flower(folder, [trial := max(trials, key=best.get)]))
        needed = _rounds_to(scores, scores.max())
        found = 100 * scores.max(), 100 * scores[4], needed, seconds[needed - 1], cost * needed
        rows.append([f"stock {strategy} {trial}", SEEDS[0], *found])
    return rows


def _rounds_to(scores: np.ndarray, final: float) -> int:
    return int(np.argmax(scores >= final - NEAR)) + 1


def _exported(values: Values, name: str) -> Path:
    """The simulation's noisy clients, with their inputs as fpin's head gets them."""
    settings = pinned(Settings.parse(values)).decided(NODES)
    world, folder = World(settings), Path(name).absolute()
    learner = Learner(settings, world.schema)
    folder.mkdir()
    shards = {str(number): world.shard(number).samples for number in range(NODES)}
    for file, samples in {**shards, "test": world.test}.items():
        inputs = learner.inputs(samples, slice(None)).numpy()
        np.savez(folder / f"{file}.npz", x=inputs, y=samples.labels)
    return folder


def _flower(folder: Path, trials: list[tuple[float, float]]) -> list[History]:
    nodes = ["--federation-config", f"num-supernodes={NODES} client-resources-num-cpus=1"]
    config = f'folder="{folder}" trials="{json.dumps(trials)}"'
    (file := folder / "histories.json").unlink(missing_ok=True)
    with simulation_link() as (env, _):
        began = time.time()
        measure(["flwr", "run", HERE / "stock_head", "--stream", *nodes, "-c", config], env)
    return [[(end - began, score) for end, score in each] for each in json.loads(file.read_text())]
