"""Run the services of docker-compose.yml as plain processes: python -m deploy.federation ROOT

The commands, order, health checks and restarts are the compose file's own. Only its variables
differ: the volumes become folders in ROOT, and the nodes find the proxy on loopback.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import yaml

PROJECT = Path(__file__).parent.parent
START_SECONDS, RESTART_SECONDS = 300, 5


class Failed(Exception):
    """A service did not come up. The message ends with its log."""


class Services:
    def __init__(self, root: Path, variables: Mapping[str, str] = {}) -> None:
        self.root = root.resolve()
        self.variables = {"FPIN_ROOT": str(self.root), "FPIN_HOST": "127.0.0.1", **variables}
        document = yaml.safe_load((PROJECT / "docker-compose.yml").read_text())
        self.specs: dict[str, Any] = document["services"]
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._exited: dict[str, float] = {}
        (self.root / "logs").mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(self.processes):
            self.signal(name, signal.SIGTERM)
        for name, process in self.processes.items():
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            self.signal(name, signal.SIGKILL)
            process.wait()

    def up(self, name: str) -> None:
        """Start `name`, once all that it depends on is ready."""
        if name in self.processes:
            return
        needs = self.specs[name].get("depends_on", {})
        for other in needs:
            self.up(other)
        for other, need in needs.items():
            self.wait_for(other, need["condition"])
        self.start(name)

    def start(self, name: str) -> None:
        with self.log(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(
                self.command(self.specs[name]["command"]),
                env=self.environment(name),
                cwd=PROJECT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def signal(self, name: str, number: int) -> None:
        """To the service and all that it has started, as when a container ends."""
        with suppress(ProcessLookupError):
            os.killpg(self.processes[name].pid, number)

    def wait_for(self, name: str, condition: str) -> None:
        def ready() -> bool:
            status = self.processes[name].poll()
            if status and self.specs[name]["restart"] == "no":
                raise Failed(f"{name} failed:\n{self.log(name).read_text()[-2000:]}")
            if condition == "service_completed_successfully":
                return status == 0
            return condition == "service_started" or self.healthy(name)

        if not self.supervise(ready, START_SECONDS):
            raise Failed(f"{name} did not come up:\n{self.log(name).read_text()[-2000:]}")

    def healthy(self, name: str) -> bool:
        check = self.command(self.specs[name]["healthcheck"]["test"])
        return not subprocess.run(check, env=self.environment(name), capture_output=True).returncode

    def supervise(self, done: Callable[[], bool], seconds: float) -> bool:
        """Restart what has died, as its policy says, until `done()` or the time is up."""
        give_up = time.monotonic() + seconds
        while not done():
            if (now := time.monotonic()) > give_up:
                return False
            for name, process in self.processes.items():
                policy, status = self.specs[name]["restart"], process.poll()
                if status is None or policy == "no" or (policy == "on-failure" and not status):
                    continue
                if now > self._exited.setdefault(name, now) + RESTART_SECONDS:
                    del self._exited[name]
                    self.signal(name, signal.SIGKILL)
                    self.start(name)
            time.sleep(0.3)
        return True

    def command(self, line: str) -> list[str]:
        return [self._expand(word) for word in shlex.split(line)]

    def environment(self, name: str) -> dict[str, str]:
        own = {key: self._expand(value) for key, value in self.specs[name]["environment"].items()}
        path = [sysconfig.get_path("scripts"), os.environ["PATH"], "/usr/sbin"]
        return {**os.environ, **own, "PATH": os.pathsep.join(path)}

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def _expand(self, text: str) -> str:
        known = {**os.environ, **self.variables}
        pattern = r"\$\$|\$\{(\w+):-([^}]*)\}"
        return re.sub(
            pattern, lambda found: known.get(found[1], found[2]) if found[1] else "$", text
        )


def main(root: Path) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with Services(root) as services:
            print(
                f"Starting. The logs are in {root / 'logs'}; Ctrl-C stops everything.", flush=True
            )
            services.up("operator")
            print("The nodes are up, and the run is submitted. It takes a minute.", flush=True)
            services.supervise(
                lambda: services.processes["operator"].poll() is not None, float("inf")
            )
            print(services.log("operator").read_text()[-3000:], end="")
            return services.processes["operator"].wait()
    except (Failed, FileNotFoundError) as error:
        print(f"{error}\n(nginx and curl must be installed.)", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. The same command goes on with the run.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
