"""One question to many nodes, and the matching of their answers."""

import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from flwr.app import ArrayRecord, Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fpin_core.protocol import messages as codes
from fpin_core.protocol.joining import Pieces, joined, pieces_of
from fpin_core.protocol.messages import R, Reply, Request, pack
from strategies.transport.replies import Unusable, read_body
from strategies.transport.roster import Member, Roster
from strategies.transport.waiting import GRACE, UNDECODABLE, replies_to

LATE, OFFLINE, CRASHED = "no reply by the deadline", "the node was offline", "the node failed"
REFUSES = "it refuses to work, as the key or the books are not those that it has seen"
EXHAUSTED, REMOVED = "its privacy budget is used up", "the operator has removed it"
_REASONS = {
    ErrorCode.MESSAGE_UNAVAILABLE: LATE,
    ErrorCode.REPLY_MESSAGE_UNAVAILABLE: LATE,
    ErrorCode.NODE_UNAVAILABLE: OFFLINE,
    codes.OVERDUE: LATE,
    codes.UNREADABLE_DATA: "its data could not be read",
    codes.WRONG_NODE_SETTINGS: "its node settings are wrong",
    codes.DISTRUSTED: REFUSES,
    codes.UNAPPROVED_CODE: "its owner has not approved the run's code",
    codes.UNAPPROVED_ENCODER: "its owner has not approved the download of the encoder",
    codes.UNAPPROVED_READING: "it is private, and its owner has not approved the data settings",
    codes.PRIVACY_SPENT: EXHAUSTED,
    codes.NO_ENCODER: "its owner has named no copy of the encoder's folder",
    codes.NO_PRIVATE_TRAINING: "it is private, and the run's model cannot be trained by DP-SGD",
    UNDECODABLE: "the reply cannot be decoded",
}
# The link drops a punctual reply with its message, so a message must long outlive its deadline.
_KEPT_FOR = 12 * 3600


@dataclass(frozen=True)
class Sender:
    """What every request of a run has in common, and the waiting for replies."""

    roster: Roster
    run: str
    settings: str
    hold_out: bool

    def send(self, grid: Grid, messages: Iterable[Message], deadline: float) -> Iterator[Message]:
        """The replies come one at a time, so that memory never holds a whole round's models."""
        if waiting := list(messages):
            grid.push_messages(waiting)
        return replies_to(grid, waiting, deadline, self.roster)


@dataclass(frozen=True)
class Answer:
    """What came back for an account: `content`, or else the `failure`."""

    account: str
    token: str
    round: int
    content: RecordDict | Reply | None
    failure: str = ""

    def parts(self) -> RecordDict:
        if not isinstance(self.content, RecordDict):
            raise Unusable(self.failure)
        return self.content

    def body(self, kind: type[R]) -> R:
        if isinstance(self.content, kind):  # from the roster itself
            return self.content
        return read_body(self.parts(), kind, self.token, self.round)


class Broadcast:
    def __init__(self, sender: Sender, kind: str, round: int, deadline: float) -> None:
        self.sender, self.kind, self.round, self.deadline = sender, kind, round, deadline
        self.messages: list[Message] = []
        self._sent_to: list[tuple[str, str]] = []
        self._unsent: list[Request] = []
        self._last_joined: tuple[ArrayRecord, Pieces] | None = None

    def ask(
        self,
        account: str,
        member: Member,
        model: ArrayRecord | None = None,
        notes: ArrayRecord | None = None,
        **fields: Any,
    ) -> None:
        sender = self.sender
        request = Request(
            token=secrets.token_hex(16),
            run=sender.run,
            round=self.round,
            account=account,
            settings=sender.settings,
            hold_out=sender.hold_out,
            due=None if sender.roster.take_turns else time.time() + self.deadline + GRACE,
            **{**fields, **member.address},
        )
        if self.kind in sender.roster.answers:
            self._unsent.append(request)
            return
        content, ttl = pack(request, model, notes), self.deadline + _KEPT_FOR
        if model is not None and sender.roster.behind_a_link:
            if not self._last_joined or self._last_joined[0] is not model:
                self._last_joined = model, pieces_of(model)
            content = joined(content, self._last_joined[1])
        self.messages.append(
            Message(content, member.node, self.kind, ttl=ttl, group_id=str(self.round))
        )
        self._sent_to.append((account, request.token))

    def send(self, grid: Grid) -> Iterator[Answer]:
        if self._unsent:
            pairs = zip(
                self._unsent, self.sender.roster.answer(self.kind, self._unsent), strict=True
            )
            return (self._answer(asked.account, asked.token, reply) for asked, reply in pairs)
        return self.answers(self.sender.send(grid, self.messages, self.deadline))

    def answers(self, replies: Iterable[Message]) -> Iterator[Answer]:
        """One answer per account asked. A repeat, or a reply to no message of ours, is dropped."""
        open_questions: dict[str, tuple[str, str]] | None = None
        for reply in replies:
            if open_questions is None:  # messages get their ids when they are sent
                open_questions = self._by_id()
            if asked := open_questions.pop(reply.metadata.reply_to_message_id, None):
                yield self._answer(*asked, reply.content if reply.has_content() else reply.error)
        for asked in self._sent_to if open_questions is None else open_questions.values():
            yield Answer(*asked, self.round, None, LATE)

    def _by_id(self) -> dict[str, tuple[str, str]]:
        ids = (message.metadata.message_id for message in self.messages)
        return dict(zip(ids, self._sent_to, strict=True))

    def _answer(self, account: str, token: str, reply: RecordDict | Reply | Error) -> Answer:
        if not isinstance(reply, Error):
            return Answer(account, token, self.round, reply)
        self.sender.roster.failed(account, self.round, reply)
        return Answer(account, token, self.round, None, _REASONS.get(reply.code, CRASHED))
