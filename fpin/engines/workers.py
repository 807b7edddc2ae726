"""Worker processes that start fast and never outlive their parent."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from threading import Thread

import torch
from pebble import ProcessExpired, ProcessPool
from threadpoolctl import threadpool_limits

KILLED = ProcessExpired, BrokenExecutor  # what a job gives if its worker has died


@contextmanager
def worker_pool(workers: int) -> Iterator[ProcessPool]:
    """All start now, so none inherits a lock or a database opened later, and all end at once.

    A fork saves each the seconds that importing torch takes, but CUDA does not survive one.
    """
    method = "fork" if sys.platform == "linux" and not torch.cuda.is_available() else "spawn"
    pool = ProcessPool(workers, initializer=_begin, context=multiprocessing.get_context(method))
    try:
        pool.schedule(int)  # they start with the first job
        yield pool
    finally:
        pool.stop()
        pool.join()


def _begin() -> None:
    def follow_parent() -> None:
        """A worker would otherwise finish its job, perhaps a whole run, for a killed parent."""
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    Thread(target=follow_parent, daemon=True).start()
    torch.set_num_threads(1)
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # its idle threads spin on the others' cores
        threadpool_limits(1, "blas")
