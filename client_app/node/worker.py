"""The process in which a node's ClientApp runs. It stays up between messages, and may crash."""

import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from flwr.app import Context, Message

from client_app.faults import Fault
from fpin_core.protocol.messages import NODE_FAILED, OVERDUE


class Worker:
    """It runs the approved `code` in that folder, or else the installed fpin."""

    def __init__(self, code: Path | None, cwd: Path) -> None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("serve.py"))]
        places = [os.path.abspath(place) for place in ([code] if code else []) + sys.path]
        self._process: Any = subprocess.Popen(
            [*command, *places], cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._waiter = ThreadPoolExecutor(1)  # not every system can wait on a pipe for a set time

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def answer(self, message: Message, context: Context, due: float | None) -> Message:
        reply = self._waiter.submit(self._ask, message, context)
        try:
            return reply.result(due and min(max(due - time.time(), 1), 10**6))
        except TimeoutError:
            self.stop()
            raise Fault(
                OVERDUE, "The server has stopped waiting, so the work was given up."
            ) from None
        except (EOFError, OSError, pickle.UnpicklingError):
            self.stop()
            status = self._process.returncode
            raise Fault(NODE_FAILED, f"The worker crashed, with status {status}.") from None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._waiter.shutdown()
        self._process.stdout.close()
        with suppress(OSError):
            self._process.stdin.close()

    def _ask(self, message: Message, context: Context) -> Message:
        pickle.dump((message, context), self._process.stdin)
        self._process.stdin.flush()
        reply: Message = pickle.load(self._process.stdout)
        return reply
