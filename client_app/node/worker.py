"""The process in which a node's ClientApp runs. It stays up between messages, and may crash."""

import os
import subprocess
import sys
import time
from multiprocessing import Pipe
from pathlib import Path

from flwr.app import Context, Message

from client_app.faults import Fault
from fpin_core.protocol.messages import NODE_FAILED, OVERDUE


class Worker:
    """It runs the approved `code` in that folder, or else the installed fpin."""

    def __init__(self, code: Path | None, cwd: Path) -> None:
        self._pipe, theirs = Pipe()
        program = Path(__file__).with_name("serve.py")
        with theirs:
            command = [sys.executable, "-P", str(program), str(theirs.fileno())]
            self._process = subprocess.Popen(
                command, cwd=cwd, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        self._pipe.send([os.path.abspath(place) for place in ([code] if code else []) + sys.path])

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def answer(self, message: Message, context: Context, due: float | None) -> Message:
        try:
            self._pipe.send((message, context))
            if self._pipe.poll(due and min(max(due - time.time(), 1), 10**6)):
                reply: Message = self._pipe.recv()
                return reply
        except (EOFError, OSError):
            self.stop()
            status = self._process.returncode
            raise Fault(NODE_FAILED, f"The worker crashed, with status {status}.") from None
        self.stop()
        raise Fault(OVERDUE, "The server has stopped waiting, so the work was given up.")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()
