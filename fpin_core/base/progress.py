"""Showing how far long work has come."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging import INFO
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
_LOG_EVERY = 30  # seconds


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    from rich import progress
    from rich.console import Console

    columns = [
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    ]
    console = Console(stderr=True)
    # No refreshing thread: workers are forked while the bar is shown.
    with progress.Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        yield bar


def counted(items: Sequence[T], size: int, doing: str) -> Iterator[Sequence[T]]:
    """`items` in batches: under a bar on a terminal, and else with a line in the log at times."""
    from flwr.common import log

    with progress_bar() as bar:
        task, logged = bar.add_task(doing, total=len(items)), monotonic()
        for start in range(0, len(items), size):
            bar.update(task, completed=start, refresh=True)
            if bar.disable and monotonic() > logged + _LOG_EVERY:
                log(INFO, "%s: %d of %d", doing, start, len(items))
                logged = monotonic()
            yield items[start : start + size]
