"""A round with 10 and with 100 nodes on one real link with TLS, and memory over 200 rounds."""

import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import tomli_w

from benchmarks.deployed import Environment, prepared, round_time
from benchmarks.engines import HERE
from benchmarks.growth import ROUNDS, Growth
from benchmarks.measure import running, wait_for_port
from examples.sample_data import digits
from fpin_cli.output import print_rows
from server_app.link.credentials import node_files, write_files

SIZES, WINNERS, ROWS, HOSTS = (10, 100), 2, 100, 2
PRICES = {"cost": {"cost": 1.0}, "cost-function": {"cost-function": "../price.py:price"}}
FEW_ROUNDS = 5  # are enough with a cost-function, as every node is then asked in each


def main(args: Namespace) -> None:
    rows, growths = [], {size: Growth() for size in SIZES}
    for kind, rounds in zip(PRICES, (ROUNDS, FEW_ROUNDS), strict=True):
        seconds = []
        for size in SIZES:
            with _federation(root := Path(f"{kind}-{size}").absolute(), size, PRICES[kind]) as env:
                market = {"min-nodes": size, "winners": WINNERS, "rounds": rounds}
                seconds.append(round_time(root, env, root / "link", market, growths[size].look))
            rows.append([kind, size, seconds[-1], seconds[-1] / seconds[0]])
    print_rows(["price", "nodes", "seconds a round", "ratio"], rows)
    growths[max(SIZES)].show()


@contextmanager
def _federation(root: Path, size: int, price: dict[str, object]) -> Iterator[Environment]:
    (env, _, private), link = prepared(root), root / "link"
    shutil.rmtree(link / "members")
    (link / "members").mkdir()
    (root / "price.py").write_text("def price(round, samples):\n    return 1.0\n")
    (images, labels), rng, files = digits(), np.random.default_rng(0), []
    for node in (root / f"site-{number}" for number in range(size)):
        write_files(node, node_files("node"))
        shutil.copy(node / "node.pub", link / "members" / f"{node.name}.pub")
        own = rng.choice(len(labels) * 4 // 5, ROWS, replace=False)  # the rest are the server's
        np.savez(node / "data.npz", x=images[own], y=labels[own])
        values = {"data": "data.npz", "key": "node.key", "state-dir": "state", "epsilon": "none"}
        (file := node / "owner.toml").write_text(tomli_w.dumps(values | price))
        files.append(file)
    with ExitStack() as stack:
        stack.enter_context(running(["fpin", "link", link], env))
        wait_for_port(private)
        host = [sys.executable, "-m", "benchmarks.node_host", link / "invitation.toml"]
        for place in range(HOSTS):
            own_env = env | {"PYTHONPATH": str(HERE.parent)}
            stack.enter_context(running([*host, *files[place::HOSTS]], own_env))
        yield env
