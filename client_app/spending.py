"""Copies of what a private node has spent, so that losing one file does not give it a new budget.

One lies beside privacy.sqlite, and one outside the state folder, which may be restored as a whole.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole

NODES_HOME = Path("~/.fpin")


class Copy(BaseModel):
    """By name, each release's noise, rate and steps. `size` is the noised count."""

    version: Literal[1] = 1
    budget: tuple[float, float, int]
    releases: dict[str, tuple[float, float, int]]
    size: int | None


def places(folder: Path) -> tuple[Path, Path]:
    digest = hashlib.sha256(str(folder.resolve()).encode()).hexdigest()[:16]
    return folder / "privacy-spent.json", NODES_HOME.expanduser() / ".spent" / f"{digest}.json"


def read_copies(folder: Path) -> dict[Path, Copy]:
    found = {}
    for file in filter(os.path.exists, places(folder)):
        try:
            found[file] = Copy.model_validate_json(file.read_bytes())
        except ValidationError:
            raise FpinError(f"{file} is damaged, or from a newer fpin. Move it away.") from None
    return found


def write_copies(folder: Path, copy: Copy) -> None:
    beside, outside = places(folder)
    write_whole(beside, text := copy.model_dump_json())
    with suppress(OSError):  # a service's user may have no home
        outside.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(outside, text)
