"""A site's round of the table model, beside a bare torch loop of the same steps."""

import time
from argparse import Namespace
from collections.abc import Callable
from statistics import median

import torch
from torch import Tensor, nn

import fpin
from fpin.engines.trained import trained_model
from fpin_cli.output import print_rows
from fpin_core.data.sources import open_store

TABLES = {"census_train": "Y", "covertype": "cover", "california_housing": "median_house_value"}
SITES, TURNS = 10, 15


def main(args: Namespace) -> None:
    if not args.tables:
        print("It needs --tables.")
        return
    rows = [[name, *_race(str(args.tables / f"{name}.csv"), name)] for name in TABLES]
    print_rows(["table", "fpin, ms", "bare loop, ms", "ratio"], rows)


def _race(file: str, name: str) -> tuple[float, float, float]:
    """Medians of turns on one thread. fpin's time includes preparing the inputs."""
    values = {"dataset": file, "label_column": TABLES[name], "rounds": 1, "alternatives": "none"}
    run = fpin.run(out=name, on_data=lambda _: None, **values)
    learner = trained_model(run.folder).learner
    every = open_store(file, run.settings).everything(learner.schema)
    samples, start = every.take(slice(None, None, SITES)), learner.weights()
    inputs, targets = learner.inputs(samples, slice(None)), learner.tensor(samples.labels)
    epochs = run.settings.local_epochs
    cuts = learner.steps(len(samples)) // epochs
    torch.set_num_threads(1)

    def timed(work: Callable[[], None]) -> float:
        learner.load(start)
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)

    ways = (
        lambda: learner.fit(samples, samples.labels, 1, 0),
        lambda: _bare(learner.model, learner.objective.loss, inputs, targets, epochs, cuts),
    )
    ours, bare = map(median, zip(*([*map(timed, ways)] for _ in range(TURNS)), strict=True))
    return ours, bare, ours / bare


def _bare(
    model: nn.Module, loss: Callable, inputs: Tensor, targets: Tensor, epochs: int, cuts: int
) -> None:
    trainable = [each for each in model.train().parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(trainable, 0.003, fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(targets)).tensor_split(cuts):
            optimiser.zero_grad()
            loss(model(inputs[rows]), targets[rows]).backward()
            optimiser.step()
