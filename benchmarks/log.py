"""A commit and a proof, in logs of a thousand to a million entries."""

import statistics
import time
from argparse import Namespace
from itertools import count
from pathlib import Path

from fpin_cli.output import print_rows
from fpin_core.config.settings import Settings
from fpin_core.ledger.entries import AUCTION, Award, Bid, Round, Terms
from fpin_core.ledger.ledger import FILE_NAME, Ledger

REPEATS = 41


def main(args: Namespace) -> None:
    rows, rounds = [], count(1)
    with Ledger(Path(FILE_NAME), create=True) as ledger:
        ledger.begin(Settings(), {"run": "benchmark", "simulated": True}, Round(0, "", "", 0))

        def commit(bidders: int) -> float:
            round = next(rounds)
            bids = [Bid(round, f"{n:06d}", 1, 1, 1.0, 1, AUCTION) for n in range(bidders)]
            awards = [Award(round, bid.account, 1, 1, False) for bid in bids[:8]]
            began = time.perf_counter()
            ledger.record_awards(Terms(round, 8, "bid", 0.5, True, None), bids, awards, {})
            return time.perf_counter() - began

        for size in (10**3, 10**4, 10**5, 10**6):
            commit(max(size - len(ledger.log), 1))
            entries = len(ledger.log)
            hashes = len(ledger.proof("awards", 1, "000000", entries).path)
            rows.append(
                [entries, 1000 * statistics.median(commit(40) for _ in range(REPEATS)), hashes]
            )
    rows = [[size, took, took / rows[0][1], hashes] for size, took, hashes in rows]
    print_rows(["entries", "commit of 49 entries, ms", "ratio", "hashes in a proof"], rows)
