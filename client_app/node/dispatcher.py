"""From a message to its reply: through the gate, to a worker that runs the right code."""

import json
from collections.abc import Callable
from logging import INFO
from pathlib import Path

from flwr.app import Context, Message, RecordDict
from flwr.common import log

from client_app.faults import Fault, blamed_on
from client_app.node.bundles import Bundle
from client_app.node.gate import Gate
from client_app.node.owner_file import OwnerFile
from client_app.node.worker import Worker
from fpin_core.protocol.invitation import Invitation
from fpin_core.protocol.litter import count_message
from fpin_core.protocol.messages import UNAPPROVED_CODE, WRONG_NODE_SETTINGS

CODE = "code"  # the folder of approved bundles
READING_SECONDS = 3600


class Dispatcher:
    """The owner's file is read for each message, so a new price needs no restart."""

    def __init__(self, owner: OwnerFile, invitation: Invitation) -> None:
        self._first, self._invitation = owner, invitation
        self._bundles: dict[int, Bundle] = {}
        self._worker, self._runs = Worker(None, owner.path.parent), ("", _price_file_time(owner))

    def answer(
        self, run_id: int, bundle: Callable[[int], bytes], fetch: Callable[[], Message]
    ) -> Message:
        """A message of unapproved code is not even fetched."""
        with blamed_on(WRONG_NODE_SETTINGS):
            gate = Gate(owner := self._owner(), self._invitation)
        if run_id not in self._bundles:
            content = bundle(run_id)
            with blamed_on(UNAPPROVED_CODE):
                self._bundles = dict([*self._bundles.items()][-3:]) | {run_id: Bundle(content)}
        gate.check_code(code := self._bundles[run_id])
        message = fetch()
        count_message(message.content)
        gate.check_request(message, code)
        context = Context(run_id, message.metadata.dst_node_id, owner.values, RecordDict(), {})
        return self._worker_for(code, owner).answer(message, context, _due(message))

    def close(self) -> None:
        self._worker.stop()

    def _owner(self) -> OwnerFile:
        owner = OwnerFile.read(self._first.path)
        if owner.config.folder != self._first.config.folder:
            cause = f"{owner.path} now names other data or another state-dir. Restart the node."
            raise Fault(WRONG_NODE_SETTINGS, cause)
        owner.config.check_still_private()
        return owner

    def _worker_for(self, bundle: Bundle, owner: OwnerFile) -> Worker:
        wanted = bundle.hash if bundle.differing else "", _price_file_time(owner)
        if wanted != self._runs or not self._worker.is_alive:
            self._worker.stop()
            code = bundle.unpack(owner.config.folder / CODE) if bundle.differing else None
            self._worker, self._runs = Worker(code, owner.path.parent), wanted
            log(
                INFO,
                "A new worker runs %s.",
                f"the approved {code}" if code else "the installed fpin",
            )
        return self._worker


def _price_file_time(owner: OwnerFile) -> int:
    """A worker imports the owner's cost-function once."""
    file = Path(owner.config.cost_function.rpartition(":")[0])
    return file.stat().st_mtime_ns if file.is_file() else 0


def _due(message: Message) -> float | None:
    """A query may have to read the data first, which is worth finishing even if it is late."""
    due: float | None = json.loads(str(message.content["body"]["json"])).get("due")
    is_query = message.metadata.message_type.startswith("query")
    return due + READING_SECONDS * is_query if due else None
