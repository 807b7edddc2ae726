"""A process that gets ready to write the report while this one is still importing torch."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fpin.engines.workers import KILLED, process_pool
from fpin_core.base.machine import cores
from server_app.report.run_report import get_ready, write_report


@contextmanager
def reporter() -> Iterator[Callable[[Path], object]]:
    """Only if a core is about to stand idle. Importing matplotlib is a tenth of a short run."""
    if "torch" in sys.modules or cores() < 2 or sys.platform != "linux":
        yield write_report
        return
    with process_pool(1, "fork", get_ready) as pool:

        def write(folder: Path) -> None:
            try:
                pool.schedule(write_report, [folder]).result()
            except (*KILLED, RuntimeError):  # it was killed while it waited
                write_report(folder)

        yield write
