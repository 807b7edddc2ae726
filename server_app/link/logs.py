"""The link's log: all that its programs print, in files of bounded size."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from fpin_core.base.errors import printable

LOG = "link.log"
LARGEST, OLDER_FILES = 5 * 2**20, 3


@contextmanager
def rotating_log(file: Path) -> Iterator[logging.Logger]:
    """On a full disk it loses lines, and raises nothing."""
    handler = RotatingFileHandler(file, "a", LARGEST, OLDER_FILES, "utf-8", errors="replace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    (log := logging.Logger("link")).addHandler(handler)
    try:
        yield log
    finally:
        with suppress(OSError):
            handler.close()


def last_lines(file: Path, count: int, pattern: str = "") -> list[str]:
    """Those that have the `pattern`, without their colours."""
    files = (each for each in (file.with_name(f"{file.name}.1"), file) if each.exists())
    text = "".join(each.read_text("utf-8", "replace") for each in files)
    lines = [line for line in text.splitlines() if re.search(pattern, line)][-count:]
    return [printable(" ".join(re.sub(r"\x1b\[[\d;]*m", "", line).split())) for line in lines]
