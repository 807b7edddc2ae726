"""`fpin link` at work: it starts again whatever ends, admits members and renews the certificate."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging import Logger
from pathlib import Path
from typing import NoReturn

import httpx

from fpin_core.base.errors import FpinError, printable
from fpin_core.base.files import holding, write_whole
from fpin_core.base.offline import loopback_past_any_proxy
from fpin_core.protocol.flower_private import ControlHttpClient
from fpin_core.protocol.member_file import MEMBERS
from server_app.link.control import control_of, runs_of
from server_app.link.credentials import days_left, is_due, renew
from server_app.link.folder import private_port
from server_app.link.logs import LOG, last_lines, rotating_log
from server_app.link.members import roll_call
from server_app.link.services import Home, Service

LOCK, PID = "link.lock", "link.pid"
LOOK_SECONDS = 2


def supervise(folder: Path, port: int, ready: list[str], say: Callable[[str], None]) -> NoReturn:
    """The lines that are `ready` are said once the link is up."""
    with _only_link_in(folder), rotating_log(folder / LOG) as log, ExitStack() as stack:
        home = Home(folder, private_port(folder), os.environ | loopback_past_any_proxy(), log)
        link = _Link(home, stack.enter_context(control_of(folder)), ready, say)
        for each in (port, home.port):
            _wait_until_free(each)
        for program in link.programs:
            stack.callback(program.stop)
        while True:
            with suppress(httpx.HTTPError, OSError):  # the SuperLink starts, or the disk is full
                link.look()
            time.sleep(LOOK_SECONDS if link.said else 0.2)


class _Link:
    def __init__(
        self, home: Home, control: ControlHttpClient, ready: list[str], say: Callable[[str], None]
    ) -> None:
        self._folder, self._control, self._ready, self._say = home.folder, control, ready, say
        self._log: Logger = home.log
        superlink = home.superlink("--database", "link.db", "--enable-supernode-auth")
        self.programs = superlink, home.nginx(), home.superexec()
        self.said: list[str] = []

    def look(self) -> None:
        superlink, nginx, superexec = self.programs
        if superlink.has_died:  # its run is lost, and must let go of the run folder
            superexec.stop()
        self._keep_up(superlink)
        self._keep_up(nginx)
        lines = [*self._ready, *roll_call(self._control, self._folder / MEMBERS)]
        self._keep_up(superexec)
        for line in (line for line in lines if line not in self.said):
            self._tell(line)
        self.said = lines
        if is_due(self._folder) and (days_left(self._folder) < 1 or self._is_idle()):
            renew(self._folder)
            self._tell("The certificate is renewed. The invitation stays as it is.")
            for program in reversed(self.programs):
                program.stop()

    def _keep_up(self, program: Service) -> None:
        if program.has_died and not self.said:
            last = " ".join(last_lines(log := self._folder / LOG, 3))
            raise FpinError(f"{program.name} did not start. {log} ends: {last}")
        if program.has_died:
            self._tell(f"{program.name} has ended, and is started again.", "ERROR: ")
        if not program.is_running:
            program.start()

    def _is_idle(self) -> bool:
        return all(run.status == "finished" for run in runs_of(self._control))

    def _tell(self, line: str, mark: str = "") -> None:
        self._log.info("%s%s", mark, line := printable(line))
        with suppress(OSError):
            self._say(line)


@contextmanager
def _only_link_in(folder: Path) -> Iterator[None]:
    with holding(folder / LOCK, 1, f"fpin link is running from {folder} already."):
        write_whole(folder / PID, f"{os.getpid()}\n")
        yield


def _wait_until_free(port: int) -> None:
    """A link that was killed a moment ago may still be closing."""
    for left in reversed(range(20)):
        try:
            return socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            if not left:
                raise FpinError(f"The link cannot use port {port}: {error.strerror}.") from None
        time.sleep(0.5)
