"""Pulling replies until a deadline. Nobody is late until a pull begun after it finds nothing."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread

from flwr.app import Error, Message
from flwr.serverapp import Grid
from flwr.superlink.grid import HttpGrid
from google.protobuf.message import DecodeError

from strategies.transport.roster import Roster

UNDECODABLE = 199  # an error code
GRACE = 60.0  # seconds past the deadline, for a reply that is on its way by then
PATIENCE = 0.5  # seconds for which a pull holds up the next
MOST_AT_ONCE = 16

Pull = Callable[[Message], Sequence[Message]]


def replies_to(
    grid: Grid, messages: Sequence[Message], deadline: float, roster: Roster
) -> Iterator[Message]:
    """Only a real link's pulls block, and any other grid may be unfit for threads."""
    way = side_by_side if isinstance(grid, HttpGrid) else in_turn
    return way(partial(_pull, grid), messages, deadline, roster)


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


def side_by_side(
    pull: Pull, messages: Sequence[Message], deadline: float, roster: Roster
) -> Iterator[Message]:
    """A pull blocks for as long as its reply is uploading. It is then left to go on by itself."""
    give_up, waiting = time.monotonic() + deadline, dict(enumerate(messages))
    pulls: dict[int, tuple[float, Future[Sequence[Message]]]] = {}

    def finished() -> Iterator[Message]:
        for place, (began, future) in list(pulls.items()):
            if future.done():
                del pulls[place]
                if (replies := future.result()) or began > give_up:
                    del waiting[place]
                yield from replies
            elif time.monotonic() > max(began, give_up) + GRACE:
                del pulls[place], waiting[place]

    while waiting:
        for place in list(waiting):
            if place in waiting and place not in pulls and len(pulls) < MOST_AT_ONCE:
                pulls[place] = time.monotonic(), _in_a_thread(partial(pull, waiting[place]))
                wait([pulls[place][1]], PATIENCE)
            yield from finished()
        if waiting:
            time.sleep(roster.poll_seconds)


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
    except (ValueError, TypeError, LookupError, AttributeError, DecodeError):
        return [Message(Error(UNDECODABLE), reply_to=message)]
