"""The time and peak memory of a command, with all that it starts."""

import os
import signal
import socket
import subprocess
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from fpin_core.base.offline import offline_environment


class Measured(NamedTuple):
    seconds: float
    mebibytes: int


def environment(**more: str) -> dict[str, str]:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"], "/usr/sbin"])
    kept = {"PYTHONDONTWRITEBYTECODE": ""}  # a checkout is compiled once, like an installed copy
    return {**offline_environment(), **kept, "PATH": path, **more}


def measure(command: Sequence[object], env: dict[str, str], beside: int | None = None) -> Measured:
    """Memory is the proportional set size, so shared pages count once. `beside` is counted too."""
    began, peak = time.perf_counter(), 0
    with open("measured.log", "w") as log:
        process = subprocess.Popen(list(map(str, command)), env=env, stdout=log, stderr=log)
    while process.returncode is None:
        try:
            process.wait(1)
        except subprocess.TimeoutExpired:
            peak = max(peak, sum(_memory(pid) for pid in (process.pid, beside) if pid))
    if process.returncode:
        raise RuntimeError(Path("measured.log").read_text()[-3000:])
    return Measured(time.perf_counter() - began, peak >> 20)


def _memory(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        for each in [parent := psutil.Process(pid), *parent.children(recursive=True)]:
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port: int) -> None:
    for _ in range(600):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise RuntimeError(Path("running.log").read_text()[-3000:])


@contextmanager
def running(command: Sequence[object], env: dict[str, str]) -> Iterator[subprocess.Popen]:
    """It is ended on leaving, with all that it has started."""
    with open("running.log", "a") as log:
        process = subprocess.Popen(
            list(map(str, command)), env=env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def simulation_link() -> Iterator[tuple[dict[str, str], int]]:
    """Flower's `local` link, already up: the environment that reaches it, and its process id."""
    home = Path(f"flwr-{(port := free_port())}").absolute()
    env = environment(FLWR_HOME=str(home), FLWR_LOCAL_SUPERLINK_HTTP_API_PORT=str(port))
    with running(["flower-superlink", "--insecure", "--simulation", "--port", port], env) as link:
        wait_for_port(port)
        time.sleep(5)  # for its worker to start
        yield env, link.pid
