import csv
from pathlib import Path

import numpy as np
import pytest

from fpin.report.summary import read_truth
from fpin_lab.figures.leaderboard import MARKETS
from strategies.policies import POLICIES

from support import flags


def rows(name):
    return list(csv.DictReader(Path("board", name).read_text().splitlines()))


def test_the_leaderboard_ranks_every_policy_over_every_market(fpin):
    options = flags(evaluate_every=4, winners=4)  # so that a half and a quarter of them differ
    fpin("reproduce", "leaderboard", *options, "--datasets=digits", "--seeds=0", "--out=board")
    board, runs = (
        {row["method"]: row for row in rows("leaderboard.csv")},
        rows("leaderboard-runs.csv"),
    )
    assert set(POLICIES) < set(board)
    assert len({run["folder"] for run in runs}) == len(board) * len(MARKETS)
    means = [np.mean([float(row[market]) for market in MARKETS]) for row in board.values()]
    assert means == pytest.approx(sorted(means, reverse=True), abs=0.1)
    assert board["fedavg"]["client compute"] == "1.00"
    assert float(board["rhfl"]["client compute"]) > 1.5
    half = next(run["folder"] for run in runs if run["market"] == "half wrong")
    assert min(each["noise"] for each in read_truth(Path("board/runs", half)).values()) >= 0.5
    assert Path("board/leaderboard.png").stat().st_size > 10_000
