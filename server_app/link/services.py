"""The programs that `fpin link` keeps running: Flower's SuperLink, and nginx in front of it."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fpin_core.base.errors import FpinError

LOG = "link.log"


class Service:
    """With all that it starts, in a process group of its own."""

    def __init__(self, name: str, command: list[str], folder: Path) -> None:
        self.name, self._folder = name, folder
        places = [sysconfig.get_path("scripts"), os.environ.get("PATH", ""), "/usr/sbin"]
        self._environment = {
            **os.environ,
            "PATH": os.pathsep.join(places),
            "FLWR_HOME": str(folder),
        }
        if not shutil.which(command[0], path=self._environment["PATH"]):
            raise FpinError(f"fpin link needs {command[0]}, which is not installed.")
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self._process and self._process.poll() is not None)

    def start(self) -> None:
        self.stop()
        with (self._folder / LOG).open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_end_with_parent,
            )

    def stop(self) -> None:
        if process := self._process:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(8)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def services(folder: Path, private_address: str) -> list[Service]:
    link = ["flower-superlink", "--host", "127.0.0.1", "--port", private_address.rpartition(":")[2]]
    link += ["--ssl-ca-certfile", str(folder / "ca.crt"), "--ssl-keyfile", str(folder / "link.key")]
    link += ["--ssl-certfile", str(folder / "link.crt"), "--database", str(folder / "link.db")]
    link += ["--enable-supernode-auth", "--disable-runtime-dependency-installation"]
    proxy = ["nginx", "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]
    return [Service("The SuperLink", link, folder), Service("nginx", proxy, folder)]


@contextmanager
def until_stopped() -> Iterator[None]:
    """For a command that runs until Ctrl-C or SIGTERM, which are its normal end."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _end_with_parent() -> None:
    """If `fpin link` is killed, nothing stays behind to hold its ports."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGTERM)  # PR_SET_PDEATHSIG
