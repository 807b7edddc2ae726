"""Many nodes in one process, each with its own key, folder and connection, and one worker for all.

python -m benchmarks.node_host INVITATION OWNER_FILE...
"""

import sys
from pathlib import Path
from threading import Event, Lock, Thread

from flwr.app import Context, Message

from client_app.node import dispatcher, loop
from client_app.node.owner_file import OwnerFile
from client_app.node.worker import Worker
from fpin_core.protocol.invitation import Invitation


class SharedWorker(Worker):
    """A hundred workers, each with its torch, would not fit in memory."""

    turn = Lock()

    def answer(self, message: Message, context: Context, due: float | None) -> Message:
        with self.turn:
            return super().answer(message, context, due)


if __name__ == "__main__":
    worker = SharedWorker(None, Path.cwd())
    dispatcher.Worker = lambda *_: worker
    loop.preflight = lambda *_: ([], "")  # its look at the data takes a process for each node
    invitation = Invitation.read(Path(sys.argv[1]))
    for file in sys.argv[2:]:
        Thread(target=loop.run_node, args=[OwnerFile.read(Path(file)), invitation]).start()
    Event().wait()
