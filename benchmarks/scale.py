"""Ten times the clients, and ten times the rounds."""

import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import environment, measure
from examples.sample_data import digits
from fpin.engines.local import run_locally
from fpin_cli.output import print_rows
from fpin_core.config.settings import Settings
from fpin_core.ledger.entries import Round


def main(args: Namespace) -> None:
    _clients()
    _rounds()


def _clients() -> None:
    """Under `fpin` everyone trains in round 1."""
    images, labels = digits()
    np.savez("many.npz", x=np.tile(images, (300, 1, 1)), y=np.tile(labels, 300))
    fixed = ["dataset=many.npz", "test-data=digits", "samples-per-client=5", "rounds=5"]
    fixed += ["policy=fpin", "noise=symmetric", "alternatives=none", "model=linear"]
    rows = []
    for clients in (10, 10_000, 100_000):  # the first also fills the cache
        options = [f"--set={each}" for each in [*fixed, "local-epochs=1", f"clients={clients}"]]
        rows.append([clients, *measure(["fpin", "run", *options, "--out", clients], environment())])
    growth = [late / early for early, late in zip(*rows[1:], strict=True)]
    print_rows(["clients", "seconds", "peak MiB"], [*rows[1:], ["ratio", *growth[1:]]])


def _rounds() -> None:
    """In this process, and without the start-up that would flatter the ratio."""
    rows, began = {}, time.perf_counter()

    def note(entry: Round) -> None:
        nonlocal began
        if entry.round == 1:
            began = time.perf_counter()
        if entry.round in (50, 500):
            sizes = {
                path: path.stat().st_size for path in Path("long").rglob("*") if path.is_file()
            }
            books = sum(size for path, size in sizes.items() if path.suffix == ".sqlite")
            memory = psutil.Process().memory_info().rss >> 20
            took = time.perf_counter() - began
            rows[entry.round] = [took, memory, books >> 10, (sum(sizes.values()) - books) >> 10]

    run_locally(
        Settings(policy="fpin", rounds=500, local_epochs=1),
        Path("long"),
        report=False,
        on_round=note,
    )
    growth = [late / early for early, late in zip(rows[50], rows[500], strict=True)]
    header = ["round", "seconds", "server MiB", "ledger and receipts, KiB", "other files, KiB"]
    print_rows(header, [[50, *rows[50]], [500, *rows[500]], ["ratio", *growth]])
