"""A stock Flower app, fpin's two engines and a bare loop, on the same model, data and steps."""

import json
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import Measured, environment, measure, simulation_link
from fpin.base.machine import cores
from fpin.config.settings import Settings
from fpin.config.settings_file import to_toml
from fpin.data.schema import Schema
from fpin.learning.models import cnn
from fpin.report.summary import summary_of
from fpin_cli.output import print_rows
from fpin_lab.simulation.world import World

HERE = Path(__file__).parent.absolute()
# The demo's length on digits; otherwise the paper's round (all the data, 5 epochs), 10 times.
LENGTHS = {"digits": {}, "other": {"rounds": 10, "local-epochs": 5, "evaluate-every": 10}}


def main(args: Namespace) -> None:
    for dataset in args.datasets:
        values = {"dataset": dataset, "data-dir": args.data_dir or "", "device": args.device}
        values["alternatives"] = "none"  # the other contestants train no models beside the one
        length = LENGTHS.get(dataset, LENGTHS["other"])
        settings = Settings.parse({**values, **length, "policy": "fedavg", "noise": "none"})
        results = _race(settings, export(settings, Path(dataset).absolute()))
        stock, bare = (results[name][0].seconds for name in ("stock Flower app", "bare loop"))
        rows = [
            (name, seconds, stock / seconds, seconds / bare, memory, accuracy)
            for name, ((seconds, memory), accuracy) in results.items()
        ]
        print_rows([dataset, "seconds", "speed-up", "× bare loop", "peak MiB", "accuracy"], rows)


def export(settings: Settings, folder: Path) -> Path:
    """The simulation's clients and model, as files that the other contestants read."""
    world = World(settings)
    shards = {str(n): world.shard(n).samples for n in range(settings.clients)}
    export_model(world.schema, folder)
    for name, samples in {**shards, "test": world.test}.items():
        np.savez(folder / f"{name}.npz", x=samples.read(), y=samples.labels)
    return folder


def export_model(schema: Schema, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    np.save(folder / "scaling.npy", np.array([schema.mean, schema.scale]) / 255)
    torch.manual_seed(0)
    torch.save(cnn(schema), folder / "model.pickle")


def _race(settings: Settings, folder: Path) -> dict[str, tuple[Measured, float | None]]:
    (file := folder / "settings.toml").write_text(to_toml(settings))
    on_gpu, results = settings.device != "cpu", {}
    shared = (
        f"rounds={settings.rounds} local-epochs={settings.local_epochs} "
        f'evaluate-every={settings.evaluate_every} device="{settings.device}"'
    )
    resources = f"client-resources-num-cpus=1 client-resources-num-gpus={on_gpu / 8}"
    nodes = ["--stream", "--federation-config", f"num-supernodes={settings.clients} {resources}"]
    with simulation_link() as (env, link):
        config = f'{shared} folder="{folder}"'
        took = measure(["flwr", "run", HERE / "stock_app", *nodes, "-c", config], env, link)
    history = json.loads((folder / "history.json").read_text())
    results["stock Flower app"] = took, history[-1]["accuracy"]
    with simulation_link() as (env, link):
        config = f'{shared} dataset="{settings.dataset}" data-dir="{settings.data_dir}" '
        config += f'policy="fedavg" noise="none" alternatives="none" out="{folder / "flower"}"'
        took = measure(["flwr", "run", HERE.parent, *nodes, "-c", config], env, link)
    results["fpin under flwr run"] = took, summary_of(folder / "flower").accuracy
    for precision in ("float32", "bfloat16"):
        command = [
            "fpin",
            "run",
            file,
            "--set",
            f"precision={precision}",
            "--out",
            folder / precision,
        ]
        took = measure(command, environment())
        results[f"fpin run, {precision}"] = took, summary_of(folder / precision).accuracy
    work = [settings.rounds * settings.winners, settings.local_epochs, 1 if on_gpu else cores()]
    command = [sys.executable, HERE / "bare_loop.py", folder, *work, settings.device]
    results["bare loop"] = measure(command, environment()), None
    return results
