"""A node's life: join the link, answer its messages, and join again after whatever goes wrong."""

import time
from contextlib import closing, suppress
from logging import ERROR, INFO
from typing import NoReturn

import httpx
from flwr.app import Error, Message
from flwr.common import log
from google.protobuf.message import DecodeError

from client_app.faults import EXPECTED, Fault
from client_app.node.bundles import installed
from client_app.node.connection import (
    Connection,
    Delivery,
    NotAdmitted,
    add_reply,
    by_way_of,
    check_link,
    connected,
    heading_of,
    reply_in,
)
from client_app.node.dispatcher import Dispatcher
from client_app.node.keys import LinkKey
from client_app.node.owner_file import OwnerFile
from client_app.node.preflight import preflight
from client_app.node.presence import announce, only_node_in
from fpin_core.base.errors import FpinError, printable
from fpin_core.protocol.invitation import Invitation
from fpin_core.protocol.messages import NODE_FAILED
from fpin_core.protocol.polling import pause

IN_HAND = "message-in-hand.bin"
RETRY_SECONDS = 2


def run_node(owner: OwnerFile, invitation: Invitation) -> NoReturn:
    """Until it is interrupted. What the owner must put right before it first joins ends it."""
    installed()
    with only_node_in(owner.config.folder):
        lines, comment = preflight(owner, invitation)
        for line in lines:
            log(INFO, "%s", printable(line))
        node = _Node(owner, invitation)  # only now: its key is tied to the data's path
        if comment and owner.state_rows(comment):
            log(
                INFO,
                "The data has changed. For new rows to count, send %s again.",
                owner.public_key_file,
            )
        with closing(Dispatcher(owner, invitation)) as dispatcher:
            while True:
                announce(owner.config.folder, False, f"Not connected. {node.session(dispatcher)}")
                time.sleep(RETRY_SECONDS)


class _Node:
    """The message in hand is on disk until it is answered, so a node that is killed goes on."""

    def __init__(self, owner: OwnerFile, invitation: Invitation) -> None:
        self._owner, self._invitation, self._folder = owner, invitation, owner.config.folder
        self._key, self._has_joined = LinkKey(owner, invitation), False
        self._file, self._is_bound = self._folder / IN_HAND, False
        self._in_hand: Delivery | None = None
        with suppress(OSError, DecodeError):
            kept = Delivery.FromString(self._file.read_bytes())
            self._in_hand = kept if kept.message_object_trees else None
        self._file.unlink(missing_ok=True)  # it gets one more try, in case it was the cause

    def session(self, dispatcher: Dispatcher) -> str:
        """Returns why it has ended."""
        address = self._invitation.address
        try:
            check_link(self._invitation)
            if not self._is_bound:
                self._key.bind()
                self._is_bound = True
            with connected(self._invitation, self._key.private, self._folder) as connection:
                self._has_joined = True
                announce(self._folder, True, f"Connected to {address}.")
                self._serve(connection, dispatcher)
        except NotAdmitted:
            return (
                f"The operator has not admitted this node. Send them {self._owner.public_key_file}."
            )
        except httpx.HTTPStatusError as error:
            return f"The link at {address} answers with status {error.response.status_code}."
        except httpx.HTTPError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            return f"{address} cannot be reached{by_way_of(self._invitation)}: {cause}."
        except FpinError as error:
            if not self._has_joined:
                raise
            return str(error)
        except Exception as error:
            log(ERROR, "The connection crashed.", exc_info=True)
            return f"It starts again after {type(error).__name__}."

    def _serve(self, connection: Connection, dispatcher: Dispatcher) -> NoReturn:
        last_heard = time.monotonic()
        while True:
            asked = time.monotonic()
            if not self._in_hand and (delivery := connection.poll()):
                self._in_hand = self._keep(delivery)
            took = time.monotonic() - asked
            if self._in_hand:
                self._finish(self._in_hand, connection, dispatcher)
                last_heard = time.monotonic()
            if not connection.holding.is_granted:
                time.sleep(pause(time.monotonic() - last_heard, took))

    def _keep(self, delivery: Delivery) -> Delivery:
        with suppress(OSError):
            self._file.write_bytes(delivery.SerializeToString())
        return delivery

    def _finish(self, delivery: Delivery, connection: Connection, dispatcher: Dispatcher) -> None:
        """The message stays in hand only if the link has gone away.

        So does its reply: once an upload has begun, the link takes that very reply or none.
        """
        self._in_hand = None
        try:
            if not (reply := reply_in(delivery)):
                add_reply(delivery, reply := _reply_to(delivery, connection, dispatcher))
                self._keep(delivery)
            connection.reply(reply)
        except httpx.HTTPError as error:
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 503
            if status in (401, 502, 503, 504):
                self._in_hand = delivery
                raise
            if status != 403:  # which says that its run has ended
                log(ERROR, "The link has refused a reply, with status %d.", status)
        self._file.unlink(missing_ok=True)


def _reply_to(delivery: Delivery, connection: Connection, dispatcher: Dispatcher) -> Message:
    """The cause of a failure stays in the node's log."""
    heading = heading_of(delivery)
    try:
        run_id = heading.metadata.run_id
        return dispatcher.answer(run_id, connection.bundle, lambda: connection.fetch(delivery))
    except httpx.HTTPError:
        raise
    except Exception as error:
        line = printable(f"Round {heading.metadata.group_id}: no answer. {error}")
        log(ERROR, "%s", line, exc_info=not isinstance(error, EXPECTED))
        code = error.code if isinstance(error, Fault) else NODE_FAILED
        return Message(Error(code, "see the node's log"), reply_to=heading)
