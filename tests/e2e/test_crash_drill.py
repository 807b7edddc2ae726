"""Kill real runs at random moments. FPIN_KILLS=100 is the full drill."""

import multiprocessing
import os
import random
import shutil
import signal
import time
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from fpin.ledger.run_folder import SETTINGS, SUMMARY
from fpin_cli.main import main

from processes import shell, started, wait_until
from support import books, flags, run

KILLS = int(os.environ.get("FPIN_KILLS", "6"))


def has_begun():
    return Path("run", SETTINGS).exists()


def killed(settings, delay):
    """Whether SIGKILL, `delay` after `fpin run` takes its folder, came before its end.

    The command runs in a fork, which saves each kill the seconds that importing torch takes.
    """
    command = ["run", "--out", "run", *flags(**settings)]
    process = multiprocessing.get_context("fork").Process(target=main, args=[command])
    process.start()
    wait_until(has_begun, pause=0.002)
    time.sleep(delay)
    process.kill()
    process.join()
    return process.exitcode == -signal.SIGKILL


@pytest.mark.parametrize("policy", ["fpin", "fpin-plus"])
def test_after_each_kill_a_resume_ends_with_the_unbroken_runs_books_and_model(fpin, policy):
    settings, rng = {"policy": policy, "rounds": 8, "workers": 2}, random.Random(policy)
    run("warm-up", policy=policy)
    began = time.monotonic()
    run("whole", **settings)
    length, rounds_hit = time.monotonic() - began, []
    while len(rounds_hit) < KILLS // 2:
        shutil.rmtree("run", ignore_errors=True)
        if killed(settings, rng.uniform(0, 1.1 * length)):
            rounds_hit.append(
                max((file.stem for file in Path("run/models").glob("*.pt")), default="")
            )
            run(resume=True, **settings)
            assert books() == books("whole")
            assert Path("run/model.pt").read_bytes() == Path("whole/model.pt").read_bytes()
            assert "Verified" in fpin("ledger", "run", "--verify")
    print("Killed at:", Counter(sorted(rounds_hit)))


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


@pytest.mark.parametrize("kibibytes", [20, 100, 160])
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
