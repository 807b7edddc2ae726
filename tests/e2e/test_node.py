"""`fpin node` on a real `fpin link`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, chdir
from pathlib import Path

import pytest

from client_app.node.connection import check_link
from fpin_core.base.errors import FpinError
from fpin_core.base.own_code import PACKAGES
from fpin_core.protocol.invitation import Invitation
from server_app.link.credentials import link_files

from nodes import Node
from processes import descendant, environment, free_ports, shell, started, wait_until
from support import PROJECT, ledger

MARKET = "--set=policy=fedavg --set=winners=1 --set=model=linear --set=alternatives=none"
# It waits in its training for as long as a file in the node's folder says so.
TASK = """
import pathlib, time, torch
from fpin import Task

class Slow(Task):
    def prepare(self, inputs, schema):
        while pathlib.Path("hold").exists() and not torch.is_inference_mode_enabled():
            pathlib.Path("held").touch()
            time.sleep(0.1)
        return super().prepare(inputs, schema)
"""
# A node that dies when it has announced a model, and has sent none of it.
DYING = """
import os, sys
from fpin_core.protocol import flower_private as flower
from fpin_cli.main import main

def push(objects, *more, real=flower.push_objects, **options):
    [reply] = [each for each in objects.values() if type(each).__name__ == "Message"]
    if reply.metadata.message_type == "train":
        os._exit(9)
    real(objects, *more, **options)

flower.push_objects = push
main(sys.argv[1:])
"""


class Federation:
    """A link on IPv6, and one node."""

    def __init__(self, top, stack):
        self.top, self.stack, self.home = top, stack, top / "link"
        self.own, self.log = top / "a.toml", top / "node.log"
        self.env = environment(OMP_NUM_THREADS="1")
        port, private = free_ports(2)
        self.start("link", self.home, "--address=::1", f"--port={port}", f"--link-port={private}")
        with chdir(top):
            self.data = Node(0).data
        self.own.write_text(
            f'data = "{self.data}"\ncost = 1\nepsilon = "none"\nstate-dir = "state"\n'
        )
        wait_until((self.home / "invitation.toml").exists)
        self.start_node()
        wait_until(lambda: "has not admitted this node" in self.log.read_text())
        shutil.copy(top / "a.pub", self.home / "members")
        wait_until(lambda: "Connected to [::1]" in self.log.read_text())

    def start(self, *words):
        log = self.stack.enter_context((self.top / f"{words[0]}.log").open("a"))
        command = started(["fpin", *map(str, words)], self.env, stdout=log, stderr=log)
        return self.stack.enter_context(command)

    def start_node(self):
        self.node = self.start("node", self.home / "invitation.toml", self.own)

    def run(self, out, more=""):
        return f"run --link {self.home} --out {out} {MARKET} {more}"

    def approve(self, fpin):
        [hash] = re.findall("--hash ([0-9a-f]{64})", shown := fpin("approve", self.own))
        fpin("approve", self.own, "--hash", hash)
        return shown


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    with ExitStack() as stack:
        yield Federation(tmp_path_factory.mktemp("federation"), stack)


def test_a_bundle_with_one_changed_line_is_not_even_imported_until_it_is_approved(federation, fpin):
    for package in (*PACKAGES, "fpin_cli"):
        shutil.copytree(PROJECT / package, f"operator/{package}")
    mark, first = Path("imported").absolute(), Path("operator/client_app/__init__.py")
    line = f"'serve.py' in __import__('sys').argv[0] and open({str(mark)!r}, 'w')"
    first.write_text(f"{first.read_text()}{line}\n")
    command = f"cd operator; python -m fpin_cli {federation.run('../run', '--set rounds=2')}"

    assert "a (its owner has not approved the run's code)" in shell(command, status=2)
    assert not mark.exists()
    assert list((federation.top / "state").rglob("*.py")) == []
    assert "The run needs code that you have not approved" in federation.log.read_text()

    assert f"\n+{line}\n" in federation.approve(fpin)
    assert not mark.exists()
    shell(command)
    assert mark.exists()
    assert [payment.amount for payment in ledger().payments()] == [10**6] * 2
    [agreed] = ledger().admissions().values()  # the node holds a quarter out, and bids with 75
    assert f"rows=100 commitment={agreed.commitment}" in (federation.top / "a.pub").read_text()
    assert agreed.rows == 100


def test_a_node_outlives_a_crash_and_finishes_its_job_after_a_kill(federation, fpin):
    Path("slow_task.py").write_text(TASK)
    hold, held = federation.top / "hold", federation.top / "held"
    command = federation.run("run", "--set rounds=3 --set task=slow_task:Slow --set budget=77777")
    shell(f"fpin {command}", status=2)
    assert "+class Slow(Task):" in federation.approve(fpin)

    hold.touch()
    with started(["fpin", *command.split()], stdout=subprocess.DEVNULL) as operator:
        wait_until(held.exists)
        os.kill(descendant(federation.node, "serve.py"), signal.SIGKILL)
        wait_until(
            lambda: "Round 2: won. Training" in federation.log.read_text().partition("crashed")[2]
        )
        os.killpg(federation.node.pid, signal.SIGKILL)
        federation.node.wait()
        assert "The node is not running" in fpin("status", federation.own)
        hold.unlink()
        federation.start_node()
        assert operator.wait(120) == 0
    assert [each.failure for each in ledger().payments()] == ["the node failed", None, None]

    [status] = json.loads(fpin("status", federation.own, "--format", "json"))
    assert (status["connected"], status["runs"][-1]["earned"]) == (True, 2)
    Path("slow_task.py").unlink()  # the node has its own approved copy
    assert "prediction" in shell(f"fpin predict {federation.own} {federation.data}")
    # What Flower shows to nodes is what it keeps of a run.
    kept = b"".join(file.read_bytes() for file in federation.home.glob("link.db*"))
    assert b'{"order": "' in kept
    assert b"77777.0" not in kept


def test_a_node_that_dies_in_its_upload_sends_the_same_reply_again_and_is_paid(federation):
    federation.node.terminate()
    federation.node.wait()
    words = ["node", federation.home / "invitation.toml", federation.own]
    command = ["fpin", *federation.run("run", "--set rounds=1 --set train-deadline=60").split()]
    with (
        started([sys.executable, "-c", DYING, *words], federation.env) as dying,
        started(command, stdout=subprocess.DEVNULL) as operator,
    ):
        assert dying.wait(120) == 9
        federation.start_node()
        assert operator.wait(120) == 0
    assert [each.failure for each in ledger().payments()] == [None]


@pytest.mark.parametrize(("fast", "words"), [(6, "[5-7] s ahead of"), (-400, "s behind")])
def test_a_wrong_clock_is_named(federation, monkeypatch, fast, words):
    invitation, now = Invitation.read(federation.home / "invitation.toml"), time.time
    check_link(invitation)
    monkeypatch.setattr(time, "time", lambda: now() + fast)
    with pytest.raises(FpinError, match=words):
        check_link(invitation)


def test_a_link_with_another_certificate_ends_the_node_with_status_2(federation, fpin):
    other = link_files(Path(), ["::1"], 1, 2)["ca.crt"].decode()
    invitation = Invitation.read(federation.home / "invitation.toml")
    Path("i.toml").write_text(invitation.model_copy(update={"certificate": other}).to_toml())
    Path("b.toml").write_text(f'data = "{federation.data}"\ncost = 1\nepsilon = "none"')
    assert "does not prove that it is the link" in shell("fpin node i.toml b.toml", status=2)
    assert federation.node.poll() is None  # or else the second would run for good
    twice = "node", federation.home / "invitation.toml", federation.own
    assert "A node is running from" in fpin(*twice, fails=True)
    assert "is running from" in fpin("link", federation.home, fails=True)
