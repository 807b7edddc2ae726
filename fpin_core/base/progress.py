"""Showing how far long work has come."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
_LOG_EVERY = 30  # seconds


def progress(doing: str, total: int, items: Iterable[Any] | None = None, **options: Any) -> Any:
    """A bar on a terminal, which goes when the work is done."""
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread, as workers are forked while a bar is shown
    return tqdm(items, doing, total, leave=False, miniters=0, **{"disable": None, **options})


def counted(items: Sequence[T], size: int, doing: str) -> Iterator[Sequence[T]]:
    """`items` in batches, under a bar. A log gets it too if the work is long, but seldom."""
    logged = {"disable": False, "delay": _LOG_EVERY, "mininterval": _LOG_EVERY}
    with progress(doing, len(items), None, **({} if sys.stderr.isatty() else logged)) as bar:
        for start in range(0, len(items), size):
            yield (batch := items[start : start + size])
            bar.update(len(batch))
