"""A round on four real nodes with TLS, beside stock FedAvg's on the same nodes."""

import json
import shutil
import subprocess
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

from benchmarks.engines import HERE, export_model
from deploy.federation import Services
from fpin.config.settings import Settings
from fpin.data.agreement import agree
from fpin.data.sources import open_store
from fpin_cli.output import print_rows

ROUNDS = 5  # the first is left out, as nodes install the app in it


def main(args: Namespace) -> None:
    with Services(Path.cwd()) as services:
        for name in "abcd":
            services.up(f"node-{name}")
        env, test = services.environment("operator"), Path("link/test.npz").absolute()
        seconds = {"stock FedAvg": _stock(env, test)}
        for name, every in (("fpin, bids every round", 1), ("fpin, standing bids", ROUNDS)):
            seconds[name] = _ours(env, test, every)
    rows = [(name, each, each / seconds["stock FedAvg"]) for name, each in seconds.items()]
    print_rows(["app", "seconds a round", "× stock"], rows)


def _stock(env: dict[str, str], test: Path) -> float:
    folder = Path("stock").absolute()
    export_model(agree([open_store(str(test), Settings()).manifest]), folder)
    shutil.copy(test, folder)
    config = f'folder="{folder}" nodes=4 winners=2 rounds={ROUNDS}'
    command = ["flwr", "run", HERE / "stock_app", "fpin", "--stream", "-c", config]
    subprocess.run(command, env=env, check=True, capture_output=True)
    history = json.loads((folder / "history.json").read_text())
    return float(np.diff([each["time"] for each in history]).mean())


def _ours(env: dict[str, str], test: Path, every: int) -> float:
    out, ends = Path(f"every-{every}").absolute(), {}
    config = f'policy="fedavg" min-nodes=4 winners=2 rounds={ROUNDS} bid-every={every} '
    config += f'test-data="{test}" out="{out}"'
    command = ["flwr", "run", HERE.parent, "fpin", "--stream", "-c", config]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for model in out.glob("models/*.pt"):
                ends.setdefault(model.name, time.time())
            time.sleep(0.1)
    return float(np.diff(list(ends.values())[1:]).mean())
