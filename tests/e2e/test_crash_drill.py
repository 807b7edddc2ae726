"""Kill real work at random moments. FPIN_KILLS=1000 is the full drill."""

import multiprocessing
import os
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pytest

from fpin_cli.main import main
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import SETTINGS, SUMMARY, hold, settings_to_resume
from fpin_core.ledger.verify import first_difference

import released
from nodes import Node, deploy
from processes import shell, started, wait_until
from support import books, flags, ledger, run

KILLS = int(os.environ.get("FPIN_KILLS", "40"))
RUNS = ("a", "b", "c")


def has_begun():
    return Path("run", SETTINGS).exists()


def drill(share, reset, work, begun=lambda: True):
    """Yields each time that SIGKILL has cut `work` short, at a random moment after it has `begun`.

    The work runs in a fork, which saves each kill the seconds that importing torch takes.
    """

    def attempt(delay):
        reset()
        process = multiprocessing.get_context("fork").Process(target=work)
        with redirect_stdout(None):
            process.start()
        wait_until(begun, pause=0.002)
        began = time.monotonic()
        time.sleep(delay or 0)
        if delay is not None:
            process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode, time.monotonic() - began

    rng, kills, length = random.Random(share), 0, max(attempt(None)[1] for _ in range(2))
    while kills < KILLS * share:
        if attempt(rng.uniform(0, 1.1 * length))[0]:
            kills += 1
            yield


def remove(*folders):
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def stands_at(out="run"):
    """The books must be right as the kill leaves them, too."""
    if not Path(out, "ledger.sqlite").exists():
        return "no ledger"
    with Ledger(Path(out, "ledger.sqlite")) as found:
        if not found.begun:
            return "no entry"
    assert first_difference(found := ledger(out)) is None
    return f"round {found.last_round().round}"


@pytest.mark.parametrize("policy", ["fpin", "fpin-plus", "fpin-appraised"])
def test_after_each_kill_a_resume_ends_with_the_unbroken_runs_books_and_model(policy):
    settings, hit = {"policy": policy, "rounds": 5, "local_epochs": 1, "model": "linear"}, Counter()
    settings |= {"alternatives": "none", "workers": 1 + (policy == "fpin")}
    run("whole", **settings)
    work = partial(run, **settings)
    for _ in drill(0.1, partial(remove, "run"), work, has_begun):
        hit[stands_at()] += 1
        run(resume=True, **settings)
        assert list(ledger().rows()) == list(ledger("whole").rows())
        assert ledger().log.checkpoints() == ledger("whole").log.checkpoints()
        assert Path("run/model.pt").read_bytes() == Path("whole/model.pt").read_bytes()
        assert first_difference(ledger()) is None
    print("Killed at:", sorted(hit.items()))


def test_a_kill_of_the_server_and_its_nodes_leaves_no_work_unpaid_and_no_node_alarmed(fpin):
    nodes, hit = [Node(n) for n in range(3)], Counter()
    work = partial(deploy, nodes, policy="fedavg", rounds=3, model="linear", test_data="digits")
    work()
    for _ in drill(0.2, partial(remove, "run", *(n.folder for n in nodes)), work, has_begun):
        hit[stands_at()] += 1
        work(resume=True)
        for node in nodes:
            paid = [(each.round, each.payment / 1e6) for each in node.receipts()]
            assert paid == [(round, node.config["cost"]) for round in (1, 2, 3)]
            assert "signed them" in fpin("earnings", node.folder, "--against", "run")
        assert first_difference(ledger()) is None
    print("Killed at:", sorted(hit.items()))


@pytest.fixture
def restore(releases):
    """Puts three run folders of the first release in place."""
    script = "import support\nfor n, out in enumerate('abc'): support.run(f'old/{out}', seed=n)"
    released.python(releases[released.FIRST], script)
    return lambda: remove(*RUNS) or shutil.copytree("old", ".", dirs_exist_ok=True)


def test_a_kill_leaves_a_ledger_migrated_or_as_it_was(restore):
    def migrate():
        for out in map(Path, RUNS):
            with hold(out, settings_to_resume(out, {}), resume=True):
                pass

    hit = Counter()
    for _ in drill(0.2, restore, migrate):
        journals = len(list(Path().glob("*/ledger.sqlite-journal")))
        hit[sum(ledger(out).version == 2 for out in RUNS), journals] += 1
        assert [stands_at(out) for out in RUNS] == ["round 4"] * 3
        migrate()
        for out in RUNS:
            assert books(out) == books(f"old/{out}")
            assert len(ledger(out).log.checkpoints()) == 1
            assert first_difference(ledger(out)) is None
    print("Killed at (migrated, open journals):", sorted(hit.items()))


def test_a_kill_leaves_a_settlement_whole_or_absent_and_repeating_it_records_it_once(fpin, restore):
    def owed():
        rows = fpin("owed", *RUNS, "--format=csv", "--currency=EUR").splitlines()
        return rows[2].split(",")[2:]

    restore()
    earned, hit = owed()[0], Counter()
    settle = ["settle", *RUNS, "--account=client-01", f"--amount={earned}", "--reference=a"]
    settle.append("--currency=EUR")
    for _ in drill(0.3, restore, partial(main, settle)):
        hit[parts := sum(len(ledger(out).settlements()) for out in RUNS)] += 1
        assert owed() == ([earned, earned, "0.00"] if parts else [earned, "0.00", earned])
        assert ("was recorded for" if parts == 3 else "Recorded") in fpin(*settle, fails=parts == 3)
        assert owed() == [earned, earned, "0.00"]
        assert [len(ledger(out).settlements()) for out in RUNS] == [1, 1, 1]
        assert not any(first_difference(ledger(out)) for out in RUNS)
    print("Killed at (parts written):", sorted(hit.items()))


def test_ctrl_c_leaves_a_run_that_resumes():
    settings = {"rounds": 60, "workers": 2}
    run("whole", **settings)
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores Ctrl-C
    with started(["fpin", "run", "--out", "run", *flags(**settings)], preexec_fn=heed) as process:
        wait_until(has_begun)
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    assert not Path("run", SUMMARY).exists()
    shell("fpin resume run")
    assert books() == books("whole")


@pytest.mark.parametrize("kibibytes", [20, 100, 300])
def test_writes_that_fail_as_on_a_full_disk_leave_a_run_that_resumes(kibibytes):
    """The limits stop the ledger's creation, the first model, and the ledger as it grows."""
    settings = {"clients": 40, "rounds": 70, "local_epochs": 1, "winners": 1}
    run("whole", **settings)
    message = shell(
        f"ulimit -f {kibibytes}; fpin run --out run {' '.join(flags(**settings))}", status=2
    )
    assert "fpin resume run" in message
    assert "Traceback" not in message
    run(resume=True, **settings)
    assert books() == books("whole")
