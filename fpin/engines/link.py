"""`--link`: submit a run through Flower, see it through, and end as it ended."""

import math
import secrets
import shlex
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx
import tomli_w

from fpin.engines.bundle import write_bundle
from fpin.engines.flower import Link
from fpin_core.base.errors import FpinError, listed, printable
from fpin_core.base.files import flower_home, is_full
from fpin_core.base.machine import choose_device, cores
from fpin_core.config.settings import Settings
from fpin_core.config.settings_file import ORDER, ORDERS
from fpin_core.data.overview import DataSummary
from fpin_core.ledger.entries import Round
from fpin_core.ledger.ledger import FILE_NAME, Ledger
from fpin_core.ledger.run_folder import SETTINGS, is_running, settings_to_resume
from fpin_core.protocol import flower_private as flower
from fpin_core.protocol.member_file import MEMBERS, members_in
from server_app.link.control import nodes_of
from server_app.report.summary import data_of

POLL_SECONDS = 2
LINK_PATIENCE = 120  # seconds that the SuperLink may stay out of reach
SERVER_PATIENCE = 15  # seconds for which Flower may call a run running that has left its folder
MOST_TRIES = 3  # of one round


class Ending(NamedTuple):
    status: str
    details: str


def run_on_link(
    settings: Settings,
    out: Path,
    link: Link,
    *,
    resume: bool,
    on_round: Callable[[Round], None],
    on_data: Callable[[DataSummary], None],
) -> None:
    """On an `fpin link`, a run that a kill or a full disk breaks off is resumed."""
    reached, tries = -1, 0

    def look() -> None:
        nonlocal reached, tries
        with suppress(FpinError, sqlite3.Error), Ledger.of(out) as ledger:  # there is none at first
            if reached < 0:
                on_data(data_of(ledger))
            on_round(last := ledger.last_round())
            reached, tries = last.round, tries * (last.round == reached)

    with link.opened() as link:
        while (end := _try(settings, out, link, resume, look)).status != "finished:completed":
            was_full = link.takes_orders and _wait_for_room(out, link)
            _, ours, cause = end.details.rpartition("fpin: ")
            if ours and not was_full:
                raise FpinError(cause)
            tries += not was_full
            if end.status != "finished:failed" or not link.takes_orders or tries == MOST_TRIES:
                again = shlex.join(["fpin", "resume", str(out), "--link", link.given])
                raise FpinError(
                    f"The run ended as {end.status} ({end.details}). Go on with: {again}"
                )
            _notice(f"The run broke off ({end.details}), and goes on from its last round.")
            if not resume and (out / SETTINGS).exists():
                settings, resume = settings_to_resume(out, {}), True
    if not (out / FILE_NAME).exists():
        raise FpinError(f"The run finished, but {out} is on the SuperLink's machine, not this one.")


def _try(
    settings: Settings, out: Path, link: Link, resume: bool, look: Callable[[], None]
) -> Ending:
    run_id = submit(settings, out, link, resume=resume)
    where = f"FLWR_HOME={shlex.quote(str(link.home))} " * (link.home != flower_home())
    log = link.log or f"{where}flwr log {run_id} {link.name}"
    print(f"Flower run {run_id}. Its log: {log}", file=sys.stderr)
    if not link.log:
        name_offline_nodes(link)
    try:
        return _wait(run_id, link, out, look)
    except KeyboardInterrupt:
        _stop(run_id, link)
        raise


def name_offline_nodes(link: Link) -> None:
    """Flower shows a ServerApp only the nodes that are connected."""
    with suppress(httpx.HTTPError), link.control() as control:
        nodes = nodes_of(control)
        names = {key: f"Flower's node {node.node_id}" for key, node in nodes.items()}
        names = members_in(link.home / MEMBERS) if link.takes_orders else names
        offline = {key for key, node in nodes.items() if node.status in ("registered", "offline")}
        if away := [name for key, name in names.items() if key in offline]:
            _notice(f"These members are not connected: {listed(away)}.")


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


def _wait(run_id: str, link: Link, out: Path, look: Callable[[], None]) -> Ending:
    """Flower takes a minute to miss a killed ServerApp. Its run folder's lock tells at once."""
    question = flower.control_pb2.ListRunsRequest(run_id=int(run_id))
    heard, held = time.monotonic(), math.inf
    with link.control() as control:
        while True:
            time.sleep(POLL_SECONDS)
            held = time.monotonic() if link.takes_orders and is_running(out) else held
            try:
                run = control.ListRuns(question).run_dict[int(run_id)].status
            except httpx.HTTPError as error:
                if link.takes_orders and _wait_for_room(out, link):
                    heard = time.monotonic()
                if time.monotonic() - heard > LINK_PATIENCE:
                    return Ending("unknown", f"the link has not answered for long: {error}")
                continue
            heard = time.monotonic()
            look()
            if run.status == "finished":
                return Ending(f"finished:{run.sub_status}", run.details or "no cause is given")
            if heard - held > SERVER_PATIENCE:
                _wait_for_room(out, link)
                _stop(run_id, link)
                return Ending("finished:failed", "its ServerApp has ended")


def _stop(run_id: str, link: Link) -> None:
    with suppress(httpx.HTTPError), link.control() as control:
        control.StopRun(flower.control_pb2.StopRunRequest(run_id=int(run_id)))


def _wait_for_room(out: Path, link: Link) -> bool:
    """Returns whether a disk was full."""
    waited = False
    for place in filter(Path.exists, (out, link.home)):
        if is_full(place):
            _notice(f"The disk that holds {place} is full. The run waits until there is room.")
            waited = True
        while is_full(place):
            time.sleep(POLL_SECONDS)
    return waited


def _notice(text: str) -> None:
    with suppress(OSError):  # this may be written to the disk that is full
        print(f"Notice: {printable(text)}", file=sys.stderr)
