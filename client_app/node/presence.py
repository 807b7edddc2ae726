"""Whether a node is running and connected, as `fpin status` finds it on the disk."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging import INFO
from pathlib import Path
from typing import NamedTuple

from flwr.common import log

from fpin_core.base.errors import printable
from fpin_core.base.files import holding, is_held, write_whole

FILE_NAME, _LOCK = "connection.json", "node.lock"


class Presence(NamedTuple):
    connected: bool
    text: str
    since: str


@contextmanager
def only_node_in(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with holding(folder / _LOCK, 2, f"A node is running from {folder} already."):
        _keep(folder, False, "The node is starting.")
        yield


def announce(folder: Path, connected: bool, text: str) -> None:
    """In the log and on the disk, unless it is no news."""
    if _last(folder).text != (text := printable(text)):
        log(INFO, "%s", text)
        with suppress(OSError):  # a full disk must not end the node
            _keep(folder, connected, text)


def presence(folder: Path) -> Presence | None:
    """None if `fpin node` has never run there. Only the lock shows that one has stopped."""
    if not (folder / FILE_NAME).exists():
        return None
    stopped = Presence(False, "The node is not running.", "")
    return _last(folder) if is_held(folder / _LOCK) else stopped


def _keep(folder: Path, connected: bool, text: str) -> None:
    now = Presence(connected, text, f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC")
    write_whole(folder / FILE_NAME, json.dumps({"version": 1, **now._asdict()}))


def _last(folder: Path) -> Presence:
    kept = json.loads((folder / FILE_NAME).read_bytes())
    return Presence(*(kept[name] for name in Presence._fields))
