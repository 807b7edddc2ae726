import errno
import sqlite3
from pathlib import Path

import pytest

from fpin_core.base.errors import FpinError
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import RunFolder, hold

from forgery import as_version_1
from nodes import Node, deploy
from support import OWN_DATA, books, fail_once, flags, ledger, points, run, small, write

FULL = OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("owner", "step", "at", "after", "error"),
    [
        (Ledger, "begin", 1, False, FULL),
        (Ledger, "record_awards", 3, False, sqlite3.OperationalError("database or disk is full")),
        (Ledger, "record_awards", 3, True, KeyboardInterrupt()),
        (RunFolder, "save_model", 3, False, FULL),
        (RunFolder, "save_model", 3, True, KeyboardInterrupt()),
        (Ledger, "commit_round", 2, True, KeyboardInterrupt()),
        (Ledger, "commit_round", 4, True, FULL),
    ],
)
def test_ctrl_c_or_a_full_disk_at_any_step_leaves_a_run_that_resumes(
    fpin, monkeypatch, owner, step, at, after, error
):
    run("whole")
    fail_once(monkeypatch, owner, step, error, at, after)
    status = 130 if isinstance(error, KeyboardInterrupt) else 2
    assert "fpin resume run" in fpin("run", "--out", "run", *flags(), fails=True, status=status)
    fpin("resume", "run")
    assert books() == books("whole")
    assert Path("run/model.pt").read_bytes() == Path("whole/model.pt").read_bytes()


def test_recorded_awards_are_never_auctioned_again_and_delivered_work_is_paid(monkeypatch):
    nodes = [Node(number) for number in range(3)]
    fail_once(monkeypatch, Ledger, "commit_round", KeyboardInterrupt(), at=2)
    with pytest.raises(KeyboardInterrupt):
        deploy(nodes, policy="mcp", winners=1, rounds=2)
    nodes[0].online, nodes[2].config["cost"] = False, 0.1
    deploy(nodes, policy="mcp", winners=1, rounds=2, resume=True)
    assert [(p.account, p.amount) for p in ledger().payments(2)] == [(nodes[0].account, 1_250_000)]


def test_more_rounds_and_more_budget_are_allowed(fpin):
    run("whole", rounds=6)
    run(rounds=3)
    fpin("resume", "run", "--set", "rounds=6")
    assert books() == books("whole")
    stopped = run("poor", budget=40, rounds=9).rounds
    fpin("resume", "poor", "--set", "budget=1000")
    assert stopped < ledger("poor").last_round().round == 9
    assert "Verified" in fpin("ledger", "poor", "--verify")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("seed=1", "alter the past"),
        ("rounds=2", "round 4 is in the ledger"),
        ("budget=1", "is spent"),
    ],
)
def test_changes_that_would_alter_the_past_are_refused(fpin, change, message):
    run()
    before = Path("run/settings.toml").read_text()
    assert message in fpin("resume", "run", "--set", change, fails=True)
    assert Path("run/settings.toml").read_text() == before


def test_editing_the_settings_file_is_no_way_round_that(fpin):
    run()
    file = Path("run/settings.toml")
    file.write_text(file.read_text().replace("winners = 3", "winners = 4"))
    assert "winners was 3" in fpin("resume", "run", fails=True)


def test_two_servers_cannot_write_to_one_folder():
    run()
    with (
        hold(Path("run"), small().decided(8), resume=True),
        pytest.raises(FpinError, match="Another server"),
    ):
        run(resume=True)


def test_a_deployment_is_not_resumed_as_a_simulation(fpin):
    deploy([Node(0)], rounds=1)
    assert "holds a deployment" in fpin("resume", "run", fails=True)


def test_a_damaged_model_or_a_missing_run_is_named(fpin):
    assert "no run to resume" in fpin("resume", "run", fails=True)
    run()
    Path("run/models/round-000004.pt").write_bytes(b"oops")
    assert "missing or damaged" in fpin("resume", "run", "--set", "rounds=5", fails=True)


@pytest.mark.parametrize("changed", ["train.csv", "test.csv"])
def test_a_run_does_not_go_on_with_other_labels(fpin, changed):
    train, test = (write(n, "x,y,label", points(80, len(n))) for n in ("train.csv", "test.csv"))
    run(**OWN_DATA | {"rounds": 1}, dataset=train, test_data=test)
    write(changed, "x,y,label", [(x, y, 1 - label) for x, y, label in points(80, len(changed))])
    assert "have changed since" in fpin("resume", "run", "--set=rounds=2", fails=True)
    write(changed, "x,y,label", points(80, len(changed)))
    fpin("resume", "run", "--set=rounds=2")


@pytest.mark.parametrize("released", [False, True])
def test_nor_with_other_sites_nor_a_run_that_recorded_no_hash(fpin, released):
    def save(site, flip):
        rows = [(x, y, label ^ flip, site(n)) for n, (x, y, label) in enumerate(points(120))]
        return write("t.csv", "x,y,label,site", rows)

    run(**OWN_DATA, dataset=save(lambda n: n % 3, 0), client_column="site")
    if released:
        as_version_1()
    save(lambda n: n % 3, 1) if released else save(lambda n: n // 40, 0)
    assert "have changed since" in fpin("resume", "run", "--set=rounds=9", fails=True)
