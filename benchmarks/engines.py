"""A stock Flower app, fpin's two engines and a bare loop, on the same model, data and steps."""

import json
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median_low

import numpy as np
import torch

from benchmarks.measure import Measured, environment, measure, simulation_link
from client_app.simulation.world import World
from fpin.engines.bundle import write_bundle
from fpin_cli.output import print_rows
from fpin_core.base.machine import cores
from fpin_core.config.settings import USUAL_CLIENTS, Settings
from fpin_core.config.settings_file import to_toml
from fpin_core.data.schema import Schema
from fpin_core.learning.models import cnn
from server_app.report.summary import summary_of

HERE = Path(__file__).parent.absolute()
# The demo's length on digits; otherwise the paper's round (all the data, 5 epochs), 10 times.
LENGTHS = {"digits": {}, "other": {"rounds": 10, "local-epochs": 5, "evaluate-every": 10}}

Results = dict[str, tuple[Measured, float | None]]  # with the accuracy


def main(args: Namespace) -> None:
    for dataset in args.datasets:
        source = _random_pictures() if dataset == "random" else dataset
        values = {"dataset": source, "data-dir": args.data_dir or "", "device": args.device}
        values["alternatives"] = "none"  # the other contestants train no models beside the one
        length = LENGTHS.get(dataset, LENGTHS["other"])
        settings = Settings.parse({**values, **length, "policy": "fedavg", "noise": "none"})
        settings = settings.decided(USUAL_CLIENTS)
        repeats = 1 if args.device != "cpu" else 9 if dataset == "digits" else 3
        results = _race(settings, export(settings, Path(Path(dataset).name).absolute()), repeats)
        stock, bare = (results[name][0].seconds for name in ("stock Flower app", "bare loop"))
        rows = [
            (name, seconds, stock / seconds, seconds / bare, memory, accuracy)
            for name, ((seconds, memory), accuracy) in results.items()
        ]
        print_rows([dataset, "seconds", "speed-up", "× bare loop", "peak MiB", "accuracy"], rows)


def _random_pictures() -> str:
    """As many and as large as CIFAR-10's, for a machine that has no data."""
    rng, count = np.random.default_rng(0), 60_000
    pixels = rng.integers(0, 256, (count, 32, 32, 3), np.uint8)
    np.savez(file := Path("random.npz").absolute(), x=pixels, y=rng.integers(0, 10, count))
    return str(file)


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


def _race(settings: Settings, folder: Path, repeats: int) -> Results:
    (file := folder / "settings.toml").write_text(to_toml(settings))
    measure(["fpin", "check", file], environment())  # so that the code is compiled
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
    write_bundle(folder / "app", settings)
    # Flower looks at every file in an app's folder, and a checkout has those of its .venv.
    for name, app in (("", folder / "app"), (", from the checkout", HERE.parent)):
        with simulation_link() as (env, link):
            config = f'{shared} dataset="{settings.dataset}" data-dir="{settings.data_dir}" '
            out = folder / f"flower-{len(name)}"
            config += f'policy="fedavg" noise="none" alternatives="none" out="{out}"'
            took = measure(["flwr", "run", app, *nodes, "-c", config], env, link)
        results[f"fpin under flwr run{name}"] = took, summary_of(out).accuracy
    work = [settings.rounds * settings.winners, settings.local_epochs, 1 if on_gpu else cores()]
    bare = [sys.executable, HERE / "bare_loop.py", folder, *work, settings.device]
    return results | _in_turns(file, bare, repeats)


def _in_turns(file: Path, bare: list[object], repeats: int) -> Results:
    """The median of each. They take turns, as a shared machine's speed drifts."""
    times, accuracies = defaultdict[str, list[Measured]](list), {}
    for turn in range(repeats):
        for precision in ("float32", "bfloat16")[: 1 if turn else 2]:
            name, out = f"fpin run, {precision}", file.parent / f"{precision}-{turn}"
            command = ["fpin", "run", file, "--set", f"precision={precision}", "--out", out]
            times[name].append(measure(command, environment()))
            accuracies[name] = summary_of(out).accuracy
        times["bare loop"].append(measure(bare, environment()))
    return {name: (median_low(each), accuracies.get(name)) for name, each in times.items()}
