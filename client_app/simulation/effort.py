"""How much computing each simulated client has done, counted in forward passes of one sample.

One file has a slot of fixed size per client, so workers write side by side and it never grows.
"""

import os
import struct
from pathlib import Path

from fpin_core.ledger.run_folder import NODES
from fpin_core.protocol.messages import EVALUATE, TRAIN

_FILE, _KINDS = f"{NODES}/effort.v1", (TRAIN, EVALUATE)
_SLOT = struct.Struct("<4q")  # the latest round; the passes before it; its passes of each kind


def note_effort(run_folder: Path, client: int, round: int, kind: str, passes: int) -> None:
    """Work that is done again after a crash counts once."""
    (run_folder / NODES).mkdir(exist_ok=True)
    with open(os.open(run_folder / _FILE, os.O_RDWR | os.O_CREAT, 0o666), "r+b", 0) as file:
        latest, before, *current = _slot(file.fileno(), client)
        if round > latest:
            before, current = before + sum(current), [0] * len(_KINDS)
        current[_KINDS.index(kind)] = passes
        os.pwrite(file.fileno(), _SLOT.pack(round, before, *current), client * _SLOT.size)


def effort_of(run_folder: Path, client: int) -> int:
    if not (run_folder / _FILE).exists():
        return 0
    with (run_folder / _FILE).open("rb") as file:
        return sum(_slot(file.fileno(), client)[1:])


def _slot(descriptor: int, client: int) -> tuple[int, ...]:
    stored = os.pread(descriptor, _SLOT.size, client * _SLOT.size)
    return _SLOT.unpack(stored.ljust(_SLOT.size, b"\0"))
