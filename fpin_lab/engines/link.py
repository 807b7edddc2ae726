"""`--link`: submit a run through Flower, wait for it, and end as it ended."""

import json
import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomli_w

from fpin.base.errors import FpinError, listed
from fpin.base.machine import cores
from fpin.base.offline import offline_environment
from fpin.config.settings import Settings
from fpin.data.overview import DataSummary
from fpin.ledger.entries import Round
from fpin.ledger.ledger import FILE_NAME, Ledger
from fpin.ledger.run_folder import REPORT
from fpin.report.summary import data_of
from fpin_lab.engines.bundle import write_bundle

POLL_SECONDS = 8
LINK_PATIENCE = 120  # seconds that the SuperLink may stay out of reach


def run_on_link(
    settings: Settings,
    out: Path,
    link: str,
    *,
    resume: bool,
    on_round: Callable[[Round], None],
    on_data: Callable[[DataSummary], None],
) -> None:
    run_id = submit(settings, out, link, resume=resume)
    print(f"Flower run {run_id}. Its log: flwr log {run_id} {link}", file=sys.stderr)
    if link != "local":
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
        status, details = _wait(run_id, link, out, look)
    except KeyboardInterrupt:
        with suppress(FpinError):
            flwr("stop", run_id, link)
        raise
    if status != "finished:completed":
        _, ours, cause = details.rpartition("fpin: ")
        if ours:
            raise FpinError(cause)
        raise FpinError(
            f"The run ended as {status} ({details}). Go on with: fpin resume {out} --link {link}"
        )
    if not (out / FILE_NAME).exists():
        raise FpinError(f"The run finished, but {out} is on the SuperLink's machine, not this one.")


def name_offline_nodes(link: str) -> None:
    """Flower shows a ServerApp only the nodes that are connected, and this list has no names."""
    with suppress(FpinError):
        nodes = flwr("supernode", "list", link)["nodes"]
        if away := [
            each["node-id"] for each in nodes if each["status"] in ("registered", "offline")
        ]:
            notice = f"These admitted nodes are not connected, by Flower's id: {listed(away)}."
            print(f"Notice: {notice}", file=sys.stderr)


def submit(settings: Settings, out: Path, link: str, *, resume: bool) -> str:
    with TemporaryDirectory() as scratch:
        app, overrides = Path(scratch, "app"), Path(scratch, "run-config.toml")
        write_bundle(app, settings)
        config = {**settings.model_dump(), "out": str(out.resolve()), "resume": resume}
        overrides.write_text(tomli_w.dumps(config), "utf-8")
        # A simulated node can play any client, so one per worker is enough. Real links ignore this.
        nodes = f"num-supernodes={settings.workers or cores()} client-resources-num-cpus=1"
        gpus = f"client-resources-num-gpus={float(settings.device.startswith('cuda'))}"
        options = ["--run-config", str(overrides), "--federation-config", f"{nodes} {gpus}"]
        return str(flwr("run", str(app), link, *options)["run-id"])


def flwr(*arguments: str) -> dict[str, Any]:
    """One `flwr` command's answer. It exits with 0 on some failures, so the JSON decides."""
    scripts, environment = sysconfig.get_path("scripts"), offline_environment()
    environment["PATH"] = os.pathsep.join([scripts, environment.get("PATH", "")])
    command = ["flwr", *arguments, "--format", "json"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    try:
        answer: dict[str, Any] = json.loads(done.stdout)
    except ValueError:
        answer = {"error-message": done.stdout + done.stderr}
    if not answer.get("success"):
        raise FpinError("Flower says: " + " ".join(str(answer.get("error-message")).split()))
    return answer


def _wait(run_id: str, link: str, out: Path, look: Callable[[], None]) -> tuple[str, str]:
    """Asking Flower starts a process, so ask seldom until the report shows that the end is near."""
    began, asked = time.time(), time.monotonic()
    heard = asked
    while True:
        time.sleep(1)
        look()
        ending = (out / REPORT).exists() and (out / REPORT).stat().st_mtime > began
        if not ending and time.monotonic() - asked < POLL_SECONDS:
            continue
        asked = time.monotonic()
        try:
            run = flwr("ls", link, "--run-id", run_id)["runs"][0]
        except FpinError:
            if asked - heard > LINK_PATIENCE:
                raise
            continue
        heard = asked
        if run["status"].startswith("finished"):
            return run["status"], run["status-details"]
