"""Pulling replies until a deadline. Nobody is late until a pull begun after it finds nothing."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from threading import Thread

from flwr.app import Error, Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid
from google.protobuf.message import DecodeError

from fpin_core.protocol import flower_private as flower
from fpin_core.protocol.polling import pause
from strategies.transport.roster import Roster

UNDECODABLE = 199  # an error code
GRACE = 60.0  # seconds past the deadline, for a reply that is on its way by then
MOST_AT_ONCE = 16  # downloads

Pull = Callable[[Message], Sequence[Message]]
Download = Callable[[float], Sequence[Message]]  # given the seconds that it may take
Look = Callable[[list[str]], dict[str, Download]]  # for each of these ids that has a reply

_DECODING = (ValueError, TypeError, LookupError, AttributeError, DecodeError)


def replies_to(
    grid: Grid, messages: Sequence[Message], deadline: float, roster: Roster
) -> Iterator[Message]:
    """Only a real link's pulls block, and any other grid may be unfit for threads."""
    if not flower.is_link(grid):
        return in_turn(partial(_pull, grid), messages, deadline, roster)
    by_id = {message.metadata.message_id: message for message in messages}

    def look(ids: list[str]) -> dict[str, Download]:
        found = flower.announced_replies(grid, ids)
        return {i: partial(_download, grid, by_id[i], found[i]) for i in found if i in by_id}

    return side_by_side(look, list(by_id), deadline)


def in_turn(
    pull: Pull, waiting: Sequence[Message], deadline: float, roster: Roster
) -> Iterator[Message]:
    give_up = time.monotonic() + deadline
    while waiting:
        last_look, unanswered = time.monotonic() > give_up, []
        for message in waiting:
            if replies := pull(message):
                yield from replies
            else:
                unanswered.append(message)
        if roster.take_turns and len(unanswered) < len(waiting):
            give_up = time.monotonic() + deadline
        elif last_look:
            return
        if waiting := unanswered:
            time.sleep(roster.poll_seconds)


def side_by_side(look: Look, ids: Sequence[str], deadline: float) -> Iterator[Message]:
    """One request looks for all. A download lasts as long as its upload, and holds up no other."""
    began = time.monotonic()
    give_up, silent, announced = began + deadline, list(ids), list[Download]()
    ends: dict[Future[Sequence[Message]], float] = {}
    while silent or announced or ends:
        asked = time.monotonic()
        if silent:
            announced += (found := look(silent)).values()
            silent = [] if asked > give_up else [each for each in silent if each not in found]
        now = time.monotonic()
        while announced and len(ends) < MOST_AT_ONCE:
            end = max(now, give_up) + GRACE
            ends[_in_a_thread(partial(announced.pop(0), end - now))] = end
        if ends:
            wait(ends, pause(now - began, now - asked), FIRST_COMPLETED)
        elif silent:
            time.sleep(pause(now - began, now - asked))
        for download, end in list(ends.items()):
            if (done := download.done()) or time.monotonic() > end:
                del ends[download]
                yield from download.result() if done else ()


def _in_a_thread(work: Callable[[], Sequence[Message]]) -> Future[Sequence[Message]]:
    """Not in a pool, which would wait for a pull that was given up before the process could end."""
    future = Future[Sequence[Message]]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def _pull(grid: Grid, message: Message) -> Sequence[Message]:
    """One at a time, as Flower raises on a reply that it cannot decode and drops the others."""
    try:
        return list(grid.pull_messages([message.metadata.message_id]))
    except _DECODING:
        return [Message(Error(UNDECODABLE), reply_to=message)]


def _download(
    grid: "flower.HttpGrid", message: Message, parts: flower.ObjectTree, seconds: float
) -> Sequence[Message]:
    try:
        return [flower.download(grid, parts, seconds)]
    except flower.ObjectPullError:
        return [Message(Error(ErrorCode.MESSAGE_UNAVAILABLE), reply_to=message)]
    except _DECODING:
        return [Message(Error(UNDECODABLE), reply_to=message)]
