"""Worker processes that start fast and never outlive their parent."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, contextmanager
from threading import Thread

from pebble import ProcessExpired, ProcessPool

KILLED = ProcessExpired, BrokenExecutor  # what a job gives if its worker has died


def worker_pool(workers: int) -> AbstractContextManager[ProcessPool]:
    """For training, each on one thread.

    A fork saves each the seconds that importing torch takes, but CUDA does not survive one.
    """
    import torch

    method = "fork" if sys.platform == "linux" and not torch.cuda.is_available() else "spawn"
    return process_pool(workers, method, _one_thread)


@contextmanager
def process_pool(workers: int, method: str, prepare: Callable[[], None]) -> Iterator[ProcessPool]:
    """All start now, so none inherits a lock or a database opened later, and all end at once."""
    pool = ProcessPool(workers, 0, _begin, [prepare], multiprocessing.get_context(method))
    try:
        pool.schedule(int)  # they start with the first job
        yield pool
    finally:
        pool.stop()
        pool.join()


def _begin(prepare: Callable[[], None]) -> None:
    """A worker would otherwise finish its job, which may be a whole run, for a killed parent."""
    parent = multiprocessing.parent_process()
    assert parent

    def follow() -> None:
        parent.join()
        os._exit(1)

    Thread(target=follow, daemon=True).start()
    prepare()


def _one_thread() -> None:
    import torch
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(1)
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # its idle threads spin on the others' cores
        threadpool_limits(1, "blas")
