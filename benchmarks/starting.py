"""How long commands take on a small table, beside `import torch`."""

import sys
from argparse import Namespace
from statistics import median

from benchmarks.measure import environment, measure
from fpin_cli.output import print_rows

TURNS = 7


def main(args: Namespace) -> None:
    if not args.tables:
        print("It needs --tables.")
        return
    table = f"dataset={args.tables / 'heart_disease_uci.csv'}", "label-column=heart_disease_status"
    commands = {
        "import torch": [sys.executable, "-c", "import torch"],
        "fpin --help": ["fpin", "--help"],
        "fpin check": ["fpin", "check", *(f"--set={each}" for each in table)],
    }
    turns = [[measure(c, environment()).seconds for c in commands.values()] for _ in range(TURNS)]
    times = [*map(median, zip(*turns, strict=True))]
    rows = [[name, took, took / times[0]] for name, took in zip(commands, times, strict=True)]
    print_rows(["command", "seconds", "× import torch"], rows)
