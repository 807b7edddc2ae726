"""The worker's program. It is run by its path, and imports no fpin until it is told which."""

import gc
import logging
import signal
import sys
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection


def log_with_times() -> None:
    """In place of the handler that Flower sets up as it is imported."""
    import_module("flwr")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.setLevel(logging.INFO)
    logging.getLogger("flwr").handlers = [handler]


def serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the node ends this process
    gc.set_threshold(50_000)
    log_with_times()
    sys.path[:] = pipe.recv()
    app = import_module("client_app").app
    import_module("client_app.work")  # torch, before any deadline runs
    with suppress(EOFError, BrokenPipeError):
        while True:
            pipe.send(app(*pipe.recv()))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
