"""A round on four real nodes with TLS, beside stock FedAvg's on Flower's own link and nodes."""

import json
import shutil
import subprocess
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.engines import HERE, export_model
from benchmarks.growth import ROUNDS, Growth
from benchmarks.measure import environment, free_port, running, wait_for_port
from deploy.prepare import prepare
from fpin_cli.output import print_rows
from fpin_core.config.settings import Settings
from fpin_core.data.agreement import agree
from fpin_core.data.sources import open_store

STOCK_ROUNDS, IDLE_SECONDS = 5, 40
MARKET = {"min-nodes": 4, "winners": 2}
NODES = "abcd"

Environment = dict[str, str]


def main(args: Namespace) -> None:
    with _stock_federation(root := Path("stock").absolute()) as env:
        seconds = {"stock FedAvg, stock link and nodes": _stock(root, env)}
        short = MARKET | {"rounds": STOCK_ROUNDS}
        seconds["fpin, stock link and nodes"] = round_time(root, env, "fpin", short)
    with _own_federation(root := Path("own").absolute()) as (env, node):
        long, growth = MARKET | {"rounds": ROUNDS}, Growth()
        took = round_time(root, env, root / "link", long, growth.look)
        seconds["fpin, fpin link and fpin node"] = took
        idle = _idle_share(node)
    stock = next(iter(seconds.values()))
    rows = [(name, each, stock / each) for name, each in seconds.items()]
    print_rows(["app", "seconds a round", "speed-up"], rows)
    print(f"An idle fpin node uses {idle:.2%} of a core.")
    growth.show()


def prepared(root: Path) -> tuple[Environment, int, int]:
    """Every process gets one thread."""
    port, private = free_port(), free_port()
    prepare(root, ["--address=127.0.0.1", f"--port={port}", f"--link-port={private}"])
    return environment(FLWR_HOME=str(root / "link"), OMP_NUM_THREADS="1"), port, private


@contextmanager
def _stock_federation(root: Path) -> Iterator[Environment]:
    (env, port, private), link = prepared(root), root / "link"
    with ExitStack() as stack:
        command = f"""flower-superlink --port {private} --ssl-ca-certfile {link}/ca.crt
            --ssl-certfile {link}/link.crt --ssl-keyfile {link}/link.key --enable-supernode-auth
            --database {link}/link.db --disable-runtime-dependency-installation"""
        for each in (command, f"nginx -e stderr -p {link} -c nginx.conf"):
            stack.enter_context(running(each.split(), env))
        wait_for_port(private)
        for node in (root / f"node-{name}" for name in NODES):
            _call(["flwr", "supernode", "register", node / "node.pub", "fpin"], env)
            command = f"""flower-supernode --superlink 127.0.0.1:{port} --port {free_port()}
                --root-certificates {link}/ca.crt --auth-supernode-private-key {node}/node.key"""
            own = ["--node-config", f'data="{node}/data.npz" state-dir="{node}/state" cost=1']
            stack.enter_context(running([*command.split(), *own], env | {"FLWR_HOME": str(node)}))
        yield env


@contextmanager
def _own_federation(root: Path) -> Iterator[tuple[Environment, psutil.Process]]:
    env, _, private = prepared(root)
    with ExitStack() as stack:
        stack.enter_context(running(["fpin", "link", root / "link"], env))
        wait_for_port(private)
        for name in NODES:
            own = [root / f"node-{name}" / f for f in ("invitation.toml", f"owner-{name}.toml")]
            node = stack.enter_context(running(["fpin", "node", *own], env))
        yield env, psutil.Process(node.pid)


def _stock(root: Path, env: Environment) -> float:
    folder, test = root / "app", root / "link/test.npz"
    export_model(agree([open_store(str(test), Settings()).manifest]), folder)
    shutil.copy(test, folder)
    config = f'folder="{folder}" nodes=4 winners=2 rounds={STOCK_ROUNDS}'
    _call(["flwr", "run", HERE / "stock_app", "fpin", "--stream", "-c", config], env)
    history = json.loads((folder / "history.json").read_text())
    return float(np.diff([each["time"] for each in history]).mean())


def round_time(
    root: Path,
    env: Environment,
    link: object,
    market: dict[str, int],
    on_round: Callable[[int], None] = lambda _: None,
) -> float:
    """The mean, by when each model is saved. The first is left out, as nodes load the app in it."""
    out, ends = root / "run", []
    values = {"policy": "fedavg", "alternatives": "none", "test-data": root / "link/test.npz"}
    options = [f"--set={key}={value}" for key, value in (values | market).items()]
    with running(["fpin", "run", "--link", link, "--out", out, *options], env) as operator:
        while operator.poll() is None:
            if (out / f"models/round-{len(ends) + 1:06d}.pt").exists():
                ends.append(time.time())
                on_round(len(ends))
            time.sleep(0.02)
    if operator.returncode or len(ends) != market["rounds"]:
        raise RuntimeError(Path("running.log").read_text()[-3000:])
    return float(np.diff(ends).mean())


def _idle_share(node: psutil.Process) -> float:
    """With its worker, just after a run."""

    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in [node, *node.children(recursive=True)])

    before = used()
    time.sleep(IDLE_SECONDS)
    return (used() - before) / IDLE_SECONDS


def _call(command: list[object], env: Environment) -> None:
    subprocess.run(list(map(str, command)), env=env, check=True, capture_output=True)
