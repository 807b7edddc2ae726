"""A SuperLink that runs can be submitted to: the user's, or one that lasts for one simulation."""

import json
import os
import secrets
import socket
import subprocess
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import httpx

from fpin_core.base.errors import FpinError
from fpin_core.base.files import cache_dir, flower_home
from fpin_core.base.offline import offline_environment
from fpin_core.config.settings_file import read_toml
from fpin_core.protocol.flower_private import ControlHttpClient
from fpin_core.protocol.invitation import LINK_NAME, is_link_folder
from server_app.link.control import control_of, runs_of
from server_app.link.credentials import link_files, write_files
from server_app.link.folder import with_link_settings
from server_app.link.logs import last_lines, rotating_log
from server_app.link.services import Home

LOCAL = "local"


@dataclass(frozen=True)
class Link:
    """A SuperLink by its `name` in the Flower configuration in `home`, and as it was `given`.

    One that fpin has started for a simulation has a `log`.
    """

    given: str
    name: str
    home: Path
    log: Path | None = None

    @classmethod
    def of(cls, given: str) -> Self:
        if given != LOCAL and is_link_folder(folder := Path(given).expanduser()):
            return cls(given, LINK_NAME, folder.resolve())
        return cls(given, given, flower_home())

    @property
    def takes_orders(self) -> bool:
        """Whether `fpin link` runs it from this very folder."""
        return self.name == LINK_NAME and is_link_folder(self.home)

    def with_its_settings(self, values: dict[str, Any]) -> dict[str, Any]:
        return with_link_settings(self.home, values) if self.takes_orders else values

    def control(self) -> ControlHttpClient:
        return control_of(self.home, self.name)

    @contextmanager
    def opened(self) -> Iterator["Link"]:
        """Flower's local link would stay, and be open to all users, so fpin starts its own."""
        file = self.home / "config.toml"
        entries = read_toml(file).get("superlink", {}) if file.exists() else {}
        is_local = self.name in entries or self.name == LOCAL
        if is_local and entries.get(self.name, {}).get("address", ":local:").startswith(":local"):
            with _simulating(self.given) as link:
                yield link
        else:
            yield self

    def ask(self, *arguments: str, options: Sequence[str] = ()) -> dict[str, Any]:
        """One `flwr` command's answer. It exits with 0 on some failures, so the JSON decides."""
        scripts, environment = sysconfig.get_path("scripts"), offline_environment()
        environment["PATH"] = os.pathsep.join([scripts, environment.get("PATH", "")])
        environment["FLWR_HOME"] = str(self.home)
        command = ["flwr", *arguments, self.name, *options, "--format", "json"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        try:
            answer: dict[str, Any] = json.loads(done.stdout)
        except ValueError:
            answer = {"error-message": done.stdout + done.stderr}
        if not answer.get("success"):
            said = " ".join(str(answer.get("error-message")).split())
            hint = f" Is fpin link {self.home} running?" * self.takes_orders
            raise FpinError(f"Flower says: {said}{hint}")
        return answer


@contextmanager
def _simulating(given: str) -> Iterator[Link]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment, file = offline_environment(), cache_dir() / "local-link.log"
    if "RAY_ADDRESS" not in environment:  # Ray's own ports would be open to all users too
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with TemporaryDirectory() as scratch, rotating_log(file) as log, ExitStack() as stack:
        write_files(folder := Path(scratch), link_files(folder, [], 1, port))
        home = Home(folder, port, environment, log)
        superlink, superexec = home.superlink("--simulation"), home.superexec()
        stack.callback(superlink.stop)
        stack.callback(superexec.stop)
        superlink.start()
        with control_of(folder) as control:
            while not _answers(control):
                if superlink.has_died:
                    raise FpinError(f"Flower did not start: {' '.join(last_lines(file, 3))}")
                time.sleep(0.1)
        superexec.start()
        yield Link(given, LINK_NAME, folder, file)


def _answers(control: ControlHttpClient) -> bool:
    with suppress(httpx.TransportError):
        runs_of(control)
        return True
    return False
