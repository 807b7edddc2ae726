"""Worker processes that start fast and never outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import torch


def start_pool(workers: int) -> ProcessPoolExecutor:
    """Start all workers now, so that none inherits a lock or a database opened later.

    A fork saves each the seconds that importing torch takes, but CUDA does not survive one.
    """
    method = "fork" if sys.platform == "linux" and not torch.cuda.is_available() else "spawn"
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context(method), _tie_to_parent)
    pool.submit(int).result()
    return pool


def stop_pool(pool: ProcessPoolExecutor) -> None:
    """End the workers without waiting for what they are doing."""
    for process in list(pool._processes.values()):
        process.kill()
    pool.shutdown(cancel_futures=True)


def _tie_to_parent() -> None:
    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    torch.set_num_threads(1)
    threading.Thread(target=follow, daemon=True).start()
