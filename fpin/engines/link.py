"""`--link`: submit a run through Flower, wait for it, and end as it ended."""

import json
import os
import secrets
import shlex
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import httpx
import tomli_w

from fpin.engines.bundle import write_bundle
from fpin_core.base.errors import FpinError, listed
from fpin_core.base.files import flower_home
from fpin_core.base.machine import choose_device, cores
from fpin_core.base.offline import offline_environment
from fpin_core.config.settings import Settings
from fpin_core.config.settings_file import ORDER, ORDERS, read_toml
from fpin_core.data.overview import DataSummary
from fpin_core.ledger.entries import Round
from fpin_core.ledger.ledger import FILE_NAME, Ledger
from fpin_core.protocol import flower_private as flower
from fpin_core.protocol.invitation import FILE_NAME as INVITATION
from fpin_core.protocol.invitation import LINK_NAME
from server_app.report.summary import data_of

POLL_SECONDS = 2
LINK_PATIENCE = 120  # seconds that the SuperLink may stay out of reach


@dataclass(frozen=True)
class Link:
    """A SuperLink by its `name` in the Flower configuration in `home`, and as it was `given`."""

    given: str
    name: str
    home: Path

    @classmethod
    def of(cls, given: str) -> Self:
        if given != "local" and ((folder := Path(given).expanduser()) / INVITATION).is_file():
            return cls(given, LINK_NAME, folder.resolve())
        return cls(given, given, flower_home())

    @property
    def takes_orders(self) -> bool:
        """Whether `fpin link` runs it from this very folder."""
        return self.name == LINK_NAME and (self.home / INVITATION).is_file()

    def control(self) -> flower.ControlHttpClient:
        """For questions that are asked often: each `flwr` command takes seconds to start."""
        entry = read_toml(self.home / "config.toml")["superlink"][self.name]
        address, insecure = entry.get("address", ":local:"), entry.get("insecure", False)
        if address.startswith(":local"):
            address, insecure = f"127.0.0.1:{flower.LOCAL_SUPERLINK_HTTP_API_PORT}", True
        file = "" if insecure else entry.get("root-certificates")
        authority = Path(file).expanduser().read_bytes() if file else None
        return flower.ControlHttpClient.from_server_address(address, insecure, authority, [])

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


def run_on_link(
    settings: Settings,
    out: Path,
    link: Link,
    *,
    resume: bool,
    on_round: Callable[[Round], None],
    on_data: Callable[[DataSummary], None],
) -> None:
    run_id = submit(settings, out, link, resume=resume)
    where = f"FLWR_HOME={shlex.quote(str(link.home))} " * (link.home != flower_home())
    print(f"Flower run {run_id}. Its log: {where}flwr log {run_id} {link.name}", file=sys.stderr)
    if link.name != "local":
        name_offline_nodes(link)
    told = False

    def look() -> None:
        nonlocal told
        with suppress(FpinError), Ledger.of(out) as ledger:  # there is none at first
            if not told:
                on_data(data_of(ledger))
                told = True
            on_round(ledger.last_round())

    try:
        status, details = _wait(run_id, link, look)
    except KeyboardInterrupt:
        with suppress(FpinError):
            link.ask("stop", run_id)
        raise
    if status != "finished:completed":
        _, ours, cause = details.rpartition("fpin: ")
        if ours:
            raise FpinError(cause)
        again = shlex.join(["fpin", "resume", str(out), "--link", link.given])
        raise FpinError(f"The run ended as {status} ({details}). Go on with: {again}")
    if not (out / FILE_NAME).exists():
        raise FpinError(f"The run finished, but {out} is on the SuperLink's machine, not this one.")


def name_offline_nodes(link: Link) -> None:
    """Flower shows a ServerApp only the nodes that are connected, and this list has no names."""
    with suppress(httpx.HTTPError), link.control() as control:
        nodes = control.ListNodes(flower.control_pb2.ListNodesRequest()).nodes_info
        if away := [str(n.node_id) for n in nodes if n.status in ("registered", "offline")]:
            notice = f"These admitted nodes are not connected, by Flower's id: {listed(away)}."
            print(f"Notice: {notice}", file=sys.stderr)


def submit(settings: Settings, out: Path, link: Link, *, resume: bool) -> str:
    with TemporaryDirectory() as scratch:
        app, overrides = Path(scratch, "app"), Path(scratch, "run-config.toml")
        write_bundle(app, settings)
        config = {**settings.model_dump(), "out": str(out.resolve()), "resume": resume}
        if link.takes_orders:
            (order := link.home / ORDERS / secrets.token_hex(8)).parent.mkdir(exist_ok=True)
            order.write_text(tomli_w.dumps(config), "utf-8")
            config = {ORDER: order.name}
        overrides.write_text(tomli_w.dumps(config), "utf-8")
        # A simulated node can play any client, so one per worker is enough. Real links ignore this.
        nodes = f"num-supernodes={settings.workers or cores()} client-resources-num-cpus=1"
        gpus = f"client-resources-num-gpus={_share_of_a_gpu(settings, link)}"
        options = ["--run-config", str(overrides), "--federation-config", f"{nodes} {gpus}"]
        return str(link.ask("run", str(app), options=options)["run-id"])


def _share_of_a_gpu(settings: Settings, link: Link) -> float:
    """For each of Ray's workers. The link is on this machine, as the run folder must be."""
    if link.takes_orders or choose_device(settings.device).type != "cuda":
        return 0.0
    return 1 / (settings.workers or 1)


def _wait(run_id: str, link: Link, look: Callable[[], None]) -> tuple[str, str]:
    """The status in which the run ends, and its details."""
    question, heard = flower.control_pb2.ListRunsRequest(run_id=int(run_id)), time.monotonic()
    with link.control() as control:
        while True:
            time.sleep(POLL_SECONDS)
            try:
                run = control.ListRuns(question).run_dict[int(run_id)].status
            except httpx.HTTPError as error:
                if time.monotonic() - heard > LINK_PATIENCE:
                    return "unknown", f"the link has not answered for {LINK_PATIENCE} s: {error}"
                continue
            heard = time.monotonic()
            look()
            if run.status == "finished":
                return f"finished:{run.sub_status}", run.details or "no cause is given"
