"""`fpin link` as it comes: closed to other users, and kept running whatever happens to it."""

import json
import os
import re
import shutil
import signal
import socket
import socketserver
import ssl
import subprocess
import tarfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread

import httpx
import psutil
import pytest

from fpin_core.base.errors import FpinError
from fpin_core.ledger.run_folder import is_running
from fpin_core.protocol.invitation import Invitation
from server_app.link import credentials
from server_app.link.folder import prepare
from server_app.link.superlink import REFUSAL, in_our_processes

from nodes import Node
from processes import descendant, environment, free_ports, shell, started, wait_until
from support import ledger

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs a second user, or a small disk")
NOBODY = 65534
MARKET = ["--set=policy=fedavg", "--set=min-nodes=2", "--set=alternatives=none"]
# A kill can lose a message on its way to a node, and the round then waits for its deadline.
MARKET += ["--set=bid-deadline=45", "--set=train-deadline=45"]


class Proxy(socketserver.BaseRequestHandler):
    """A hospital's: it tunnels to the link's public port alone, and wants a password."""

    def handle(self):
        head = self.request.recv(4096).decode()
        if f"CONNECT 127.0.0.1:{self.server.target} " not in head or "dTpw" not in head:
            return self.request.sendall(b"HTTP/1.1 403 No\r\n\r\n")
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            Thread(target=self.copy, args=[self.request, far], daemon=True).start()
            self.copy(far, self.request)

    def copy(self, source, to):
        with suppress(OSError):
            while data := source.recv(2**16):
                self.server.passed += len(data)
                to.sendall(data)
        with suppress(OSError):
            to.shutdown(socket.SHUT_RDWR)


class Deployment:
    """The operator's files are in `disk`. Node b and the link are behind a proxy."""

    def __init__(self, stack):
        self.stack, self.processes = stack, {}
        self.port, self.private = free_ports(2)
        self.proxy = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy))
        self.proxy.target, self.proxy.passed, self.proxy.daemon_threads = self.port, 0, True
        Thread(target=self.proxy.serve_forever, daemon=True).start()
        stack.callback(self.proxy.shutdown)
        self.direct = environment(OMP_NUM_THREADS="1")
        through = f"http://u:p@127.0.0.1:{self.proxy.server_address[1]}"
        self.proxied = {k: v for k, v in self.direct.items() if "proxy" not in k.lower()}
        self.proxied |= {"HTTPS_PROXY": through}

    def start(self, name, *words):
        log = self.stack.enter_context(Path(f"{name}.log").open("a"))  # noqa: SIM115
        env = self.direct if name == "a" else self.proxied
        command = started(["fpin", *map(str, words)], env, stdout=log, stderr=log)
        self.processes[name] = self.stack.enter_context(command)

    def start_link(self, *more):
        ports = f"--port={self.port}", f"--link-port={self.private}"
        self.start("link", "link", "disk/link", "--address=127.0.0.1", *ports, *more)

    def start_node(self, name):
        self.start(name, "node", "invitation.toml", f"{name}.toml")

    def kill(self, name, word=None):
        process = self.processes[name]
        os.kill(descendant(process, word) if word else process.pid, signal.SIGKILL)
        if not word:
            process.wait()


@pytest.fixture
def deployment():
    with ExitStack() as stack:
        yield Deployment(stack)
        for log in [*Path().glob("*.log"), *Path().glob("disk/link/*.log")]:
            print(log, log.read_text(errors="replace")[-3000:], sep="\n")  # shown on a failure


def status(expected):
    return json.loads(shell("fpin status disk/link --format json", status=expected))


def is_well():
    return not subprocess.run(
        ["fpin", "status", "disk/link"], env=environment(), capture_output=True
    ).returncode


@contextmanager
def as_nobody():
    """A socket is its maker's."""
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


@as_root
def test_every_control_and_runtime_route_refuses_another_user(deployment, monkeypatch):
    with monkeypatch.context() as patch:  # so the link must renew its certificate as it starts
        patch.setattr(credentials, "VALID_DAYS", 0)
        patch.setattr(credentials, "RENEWED_WITH", -1)
        invited = prepare(Path("disk/link"), "127.0.0.1", deployment.port, deployment.private, {})
    assert status(1)["problems"] == ["fpin link is not running."]
    deployment.start_link()
    wait_until(is_well)
    trust = ssl.create_default_context(cadata=invited.certificate)
    where = {
        "base_url": f"https://127.0.0.1:{deployment.private}",
        "verify": trust,
        "trust_env": False,
    }
    with httpx.Client(**where) as ours, httpx.Client(**where) as theirs:
        assert ours.get("/health").status_code == 200
        routes = [
            (method.upper(), re.sub("{.*?}", "1", path))
            for path, methods in ours.get("/openapi.json").json()["paths"].items()
            for method in methods
        ]
        closed = [each for each in routes if not each[1].startswith("/v1/fleet/")]
        assert all(
            sum(api in path for _, path in closed) > 10 for api in ("/control/", "/runtime/")
        )
        posing = {"X-Forwarded-For": "127.0.0.1", "Connection": "Upgrade", "Upgrade": "websocket"}
        with as_nobody():
            answers = [theirs.request(*each, headers=h) for each in closed for h in ({}, posing)]
            assert theirs.get("/v1/fleet/pull-messages").status_code == 405
        assert {(each.status_code, each.content) for each in answers} <= {
            (403, REFUSAL),
            (403, b""),
        }
    shell("fpin keys owner --node a; cp owner/a.pub disk/link/members")
    wait_until(lambda: "is admitted, but not connected" in Path("link.log").read_text())
    assert "online" not in shell(
        f"FLWR_HOME={Path('disk/link').absolute()} flwr supernode list fpin"
    )
    assert status(1)["problems"] == ["These members are not connected: a."]
    Path("disk/link/members/a.pub").unlink()
    assert status(0)["members"] == []
    with monkeypatch.context() as patch:  # and again while it runs
        patch.setattr(credentials, "VALID_DAYS", 30)
        credentials.renew(Path("disk/link"))
    wait_until(lambda: "The certificate is renewed" in Path("link.log").read_text())
    wait_until(is_well)
    assert status(0)["certificate_days"] > 800
    assert Invitation.read(Path("disk/link/invitation.toml")) == invited


@as_root
def test_where_there_is_no_proc_a_socket_is_found_among_the_users_processes():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        with socket.create_connection(address), (ours := server.accept())[0]:
            assert in_our_processes(ours[1], address)
        with (
            started(["curl", "-s", "--noproxy", "*", f"127.0.0.1:{address[1]}"], user=NOBODY),
            (theirs := server.accept())[0],
        ):
            assert not in_our_processes(theirs[1], address)


def test_a_simulation_through_flower_leaves_nothing_behind():
    words = ["fpin", "run", "--link=local", "--out=run", "--set=rounds=2", "--set=workers=1"]
    with started(words, environment(HTTPS_PROXY="http://127.0.0.1:1")) as command:
        family = set()
        while command.poll() is None:
            with suppress(psutil.Error):
                family |= {*psutil.Process(command.pid).children(recursive=True)}
            time.sleep(0.2)
        assert (command.returncode, ledger().last_round().round) == (0, 2)
        assert len(family) > 5
        wait_until(lambda: not [each for each in family if is_alive(each)], 20)


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def last_round():
    with suppress(FpinError), ledger("disk/run") as books:
        return books.last_round().round
    return -1


def go_on(rounds=1):
    start = last_round()
    wait_until(lambda: last_round() >= start + rounds, 180, 0.2)


@as_root
def test_a_run_outlasts_every_kill_a_full_disk_and_a_restore(deployment, fpin):
    Path("disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", "disk"]).returncode:
        pytest.skip("no small disk can be mounted here")
    deployment.stack.callback(subprocess.run, ["umount", "--lazy", Path("disk").absolute()])
    deployment.start_link("--set=test-data=digits", "--set=image-size=8")
    wait_until(Path("disk/link/invitation.toml").exists)
    shutil.copy("disk/link/invitation.toml", ".")
    Path("price.py").write_text(
        "import time\ndef price(round, samples): return time.sleep(0.7) or 1"
    )
    for number, name in enumerate("ab"):
        own = f'data = "{Node(number).data}"\nepsilon = "none"\ncost-function = "price.py:price"\n'
        Path(f"{name}.toml").write_text(f'{own}state-dir = "{"disk/" * (name == "a")}state-{name}"')
        deployment.start_node(name)
    wait_until(
        lambda: (
            all(
                "rows=" in each.read_text()
                for each in map(Path, ("a.pub", "b.pub"))
                if each.exists()
            )
            and len([*Path().glob("?.pub")]) == 2
        )
    )
    shell("cp a.pub b.pub disk/link/members")
    deployment.start(
        "run", "run", "--link=disk/link", "--out=disk/run", *MARKET, "--set=rounds=500"
    )
    go_on(3)
    found = status(0)
    assert (found["run"]["running"], found["run"]["spent"] >= 4) == (True, True)
    assert [(each["name"], each["connected"]) for each in found["members"]] == [
        ("a", True),
        ("b", True),
    ]

    for word in ("nginx: master", "flwr-serverapp", "bin/flower-superexec", "superlink.py"):
        deployment.kill("link", word)
        go_on(2)
    assert any("has ended" in line for line in status(0)["errors"])
    deployment.kill("link")
    assert status(1)["problems"] == ["fpin link is not running."]
    deployment.start_link()
    go_on(2)
    deployment.kill("b", "serve.py")
    deployment.kill("a")
    deployment.start_node("a")
    go_on(2)

    subprocess.run(["dd", "if=/dev/zero", "of=disk/filler", "bs=4k"], capture_output=True)
    wait_until(lambda: "is full" in Path("run.log").read_text(), 180)
    assert any("is full" in line for line in status(1)["problems"])
    Path("disk/filler").unlink()
    go_on(2)

    deployment.kill("run")  # the run goes on without it
    fpin("backup", "disk/link", "--out", "backup.tar.gz")
    assert Path("backup.tar.gz").stat().st_mode & 0o077 == 0
    go_on(3)
    deployment.kill("link")
    wait_until(lambda: not is_running(Path("disk/run")))
    lost = last_round()
    for each in ("disk/link", "disk/run"):
        shutil.rmtree(each)
    with tarfile.open("backup.tar.gz") as archive:
        archive.extractall("disk", filter="data")
    assert ledger("disk/runs/run").last_round().round <= lost - 3
    deployment.start_link()
    wait_until(is_well)
    shell(f"fpin resume disk/runs/run --link disk/link --set rounds={lost}", deployment.proxied)

    books = ledger("disk/runs/run")
    assert (books.last_round().round, len(books.recoveries()) >= 4) == (lost, True)
    assert [each.failure for each in books.payments(lost)] == [None, None]
    assert "Verified" in fpin("ledger", "disk/runs/run", "--verify")
    listed = json.loads(fpin("ledger", "disk/runs/run", "--format=json"))
    held = [
        row
        for name in "ab"
        for row in json.loads(fpin("earnings", f"{name}.toml", "--format=json"))
    ]
    booked, kept = (
        sorted((row["account"], row["round"], row["payment"]) for row in rows if row["payment"])
        for rows in (listed, held)
    )
    assert booked == kept
    for name in "ab":
        assert "agree with all" in fpin("earnings", f"{name}.toml", "--against=disk/runs/run")
    assert deployment.proxy.passed > 10**6
    assert (status(0)["run"]["round"], status(0)["run"]["spent"]) == (
        lost,
        sum(n for *_, n in kept),
    )
