"""The worker's program. It is run by its path, and imports no fpin until it is told which."""

import gc
import logging
import os
import pickle
import signal
import sys
from contextlib import suppress
from importlib import import_module


def log_with_times() -> None:
    """In place of the handler that Flower sets up as it is imported."""
    import_module("flwr")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.setLevel(logging.INFO)
    logging.getLogger("flwr").handlers = [handler]


def serve(places: list[str]) -> None:
    """Messages come and go by the standard streams, so any other use of those is turned away."""
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the node ends this process
    gc.set_threshold(50_000)
    log_with_times()
    sys.path[:] = places
    app = import_module("client_app").app
    import_module("client_app.work")  # torch, before any deadline runs
    with suppress(EOFError, BrokenPipeError), requests, replies:
        while True:
            pickle.dump(app(*pickle.load(requests)), replies)
            replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1:])
