"""Worker processes that start fast and never outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

T = TypeVar("T")

# A worker that ended halfway through sending a result would leave the pool waiting for the rest.
_between_jobs = threading.Lock()


class _Pool(ProcessPoolExecutor):
    def submit(self, job: Callable[..., T], /, *arguments: Any, **named: Any) -> Future[T]:
        return super().submit(_stoppable, partial(job, *arguments, **named))


def _stoppable(job: Callable[[], T]) -> T:
    _between_jobs.release()
    try:
        return job()
    finally:
        _between_jobs.acquire()


@contextmanager
def worker_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """For training, each on one thread.

    A fork saves each the seconds that importing torch takes, but CUDA does not survive one.
    """
    import torch

    method = "fork" if sys.platform == "linux" and not torch.cuda.is_available() else "spawn"
    with process_pool(workers, method, _one_thread) as pool:
        yield pool


@contextmanager
def process_pool(
    workers: int, method: str, prepare: Callable[[], None]
) -> Iterator[ProcessPoolExecutor]:
    """All start now, so none inherits a lock or a database opened later, and all end at once."""
    context = multiprocessing.get_context(method)
    stopped, stop = context.Pipe(duplex=False)
    with stopped, stop, _Pool(workers, context, _follow, (stopped, prepare)) as pool:
        try:
            pool.submit(int)  # a forking pool starts them all with its first job
            yield pool
        finally:
            stop.send_bytes(b"")


def _follow(stopped: Connection, prepare: Callable[[], None]) -> None:
    def end(sign: Connection | int, moment: AbstractContextManager[object]) -> None:
        wait([sign])
        with moment:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    _between_jobs.acquire(blocking=False)  # a fork of a worker may have it already
    parent = multiprocessing.parent_process()
    assert parent
    for cause in ((stopped, _between_jobs), (parent.sentinel, nullcontext())):
        threading.Thread(target=end, args=cause, daemon=True).start()
    prepare()


def _one_thread() -> None:
    import torch
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(1)
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # its idle threads spin on the others' cores
        threadpool_limits(1, "blas")
