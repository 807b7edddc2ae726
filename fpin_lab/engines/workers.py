"""Worker processes that start fast and never outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def worker_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """All start now, so that none inherits a lock or a database opened later, and all end at once.

    A fork saves each the seconds that importing torch takes, but CUDA does not survive one.
    """
    method = "fork" if sys.platform == "linux" and not torch.cuda.is_available() else "spawn"
    context = multiprocessing.get_context(method)
    stopped, stop = context.Pipe(duplex=False)
    with stopped, stop, ProcessPoolExecutor(workers, context, _follow, (stopped,)) as pool:
        try:
            pool.submit(int).result()
            yield pool
        finally:
            stop.send_bytes(b"")


def _follow(stopped: Connection) -> None:
    def end() -> None:
        parent = multiprocessing.parent_process()
        wait([stopped, *([parent.sentinel] if parent else [])])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")  # idle threads would spin on the other workers' cores
    threading.Thread(target=end, daemon=True).start()
