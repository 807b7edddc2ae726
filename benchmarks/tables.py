"""A million-row CSV file, from an empty cache to ready for training, beside polars's bare read."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from fpin_cli.output import print_rows

ROWS, REPEATS = 1_000_000, 5
# Each is a process of its own, and is measured from after its imports.
_MEASURED = """
import re, sys, time
import polars
import fpin_core.data.loader, fpin_core.data.readers.tables, fpin_core.data.writer
from fpin_core.config.settings import Settings
from client_app.simulation.world import World

def memory(kind):
    return int(re.search(kind + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024

path, before, began = sys.argv[1], memory("VmRSS"), time.perf_counter()
{work}
print([time.perf_counter() - began, memory("VmHWM") - before])
"""
_BARE = "polars.read_csv(path, null_values='NA')"
_READY = "World(Settings(dataset=path)).shard(0).samples.read()"


def main(_: Namespace) -> None:
    rows = []
    for name, frame in _tables().items():
        frame.write_csv(path := Path("table.csv").absolute(), null_value="NA")
        size = path.stat().st_size
        pairs = [[_measure(work, path) for work in (_BARE, _READY)] for _ in range(REPEATS)]
        (bare, bare_memory), (ready, memory) = np.median(pairs, axis=0).tolist()
        rows.append(
            [name, size >> 20, bare, ready, ready / bare, bare_memory / size, memory / size]
        )
    header = ["table", "MiB", "bare s", "ready s", "× bare", "bare memory × size", "memory × size"]
    print_rows(header, rows)


def _tables() -> dict[str, pl.DataFrame]:
    rng = np.random.default_rng(0)
    numbers = {f"x{n}": rng.normal(0, 10, ROWS).round(4) for n in range(20)}
    label = {"label": pl.Series(["no", "yes"]).gather(rng.integers(0, 2, ROWS))}
    words = pl.Series([f"category {n}" for n in range(12)])
    mixed = {
        "id": np.arange(ROWS),
        **{name: numbers[name] for name in list(numbers)[:8]},
        **{
            f"gaps{n}": pl.Series(
                np.where(rng.random(ROWS) < 0.1, np.nan, numbers[f"x1{n}"]), nan_to_null=True
            )
            for n in range(2)
        },
        **{f"word{n}": words.gather(rng.integers(0, 12, ROWS)) for n in range(6)},
        "member": rng.random(ROWS) < 0.3,
        "joined": pl.Series(rng.integers(15_000, 20_000, ROWS)).cast(pl.Date),
    }
    return {"20 numbers": pl.DataFrame(numbers | label), "mixed": pl.DataFrame(mixed | label)}


def _measure(work: str, path: Path) -> list[float]:
    with TemporaryDirectory() as cache:
        command = [sys.executable, "-c", _MEASURED.format(work=work), str(path)]
        return list(
            json.loads(subprocess.check_output(command, env=os.environ | {"FPIN_CACHE": cache}))
        )
