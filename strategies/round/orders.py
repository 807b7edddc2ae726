"""Asking a round's winners to train, each with proof of its award."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from flwr.app import Message
from flwr.serverapp import Grid

from fpin_core.base.saved_classes import named
from fpin_core.learning.weights import Weights
from fpin_core.protocol.messages import TRAIN
from fpin_core.protocol.records import to_record
from strategies.round.inbox import Inbox
from strategies.round.server import Server
from strategies.transport.broadcast import OFFLINE, REFUSES, Answer, Broadcast
from strategies.transport.roster import Member


class Orders:
    """`messages` are for the winners who have just bid.

    After a resume nobody has, and some may not have reconnected. Each of those is asked once it is
    back, if that is within `train-deadline`, and then has the whole deadline to itself.
    """

    def __init__(
        self,
        server: Server,
        grid: Grid,
        round: int,
        start: Weights,
        inbox: Inbox,
        members: Mapping[str, Member],
    ) -> None:
        self._server, self._grid, self._round, self._notes = server, grid, round, inbox.notes
        self._start, self._deadline = to_record(start), server.folder.settings.train_deadline
        self._give_up = time.monotonic() + self._deadline
        wanted = [account for account in inbox.notes if account not in inbox]
        known = server.market.outbox.can_prove_to
        ready = {a: members[a] for a in wanted if a in members and known(a)}
        self._awaited = set(wanted) - ready.keys() if server.federation.roster.may_leave else set()
        self._others = {a: member for a, member in members.items() if a not in inbox.notes}
        self._first = self._to(ready)
        self.messages = self._first.messages

    def answers(self, replies: Iterable[Message]) -> Iterator[Answer]:
        """Those in `replies`, and then those of the awaited winners. The orders are out by now."""
        self._server.market.ask_early(self._grid, self._others, self._round)
        for answer in self._first.answers(replies):
            if answer.failure == REFUSES:  # its own disk may be older than it has told us
                self._awaited.add(answer.account)
            else:
                yield answer
        roster, outbox = self._server.federation.roster, self._server.market.outbox
        while self._awaited:
            last_look = time.monotonic() > self._give_up
            back = {a: m for a, m in roster.connected(self._grid).items() if a in self._awaited}
            silent = outbox.greet(self._grid, back, self._round, self._deadline)
            answers = [Answer(a, "", self._round, None, reason) for a, reason in silent.items()]
            orders = self._to({a: member for a, member in back.items() if a not in silent})
            for answer in chain(answers, orders.send(self._grid)):
                if answer.failure != OFFLINE:  # the link lists a dead node for up to a minute
                    self._awaited.remove(answer.account)
                    yield answer
            self._awaited -= roster.removed(self._awaited)
            if last_look:
                return
            time.sleep(roster.poll_seconds * bool(self._awaited))

    def _to(self, winners: Mapping[str, Member]) -> Broadcast:
        server, round = self._server, self._round
        orders = Broadcast(server.sender, TRAIN, round, self._deadline)
        schema, early = server.federation.learner.schema, server.market.early.wanted_in(round)
        for account, member in winners.items():
            own = server.policy.start_model_for(account)
            orders.ask(
                account,
                member,
                to_record(own) if own else self._start,
                to_record(self._notes[account]),
                data_schema=schema,
                next_bid=early,
                classes=schema.classes if early else (),
                recipe=named(server.policy.recipe(round, account), server.folder.settings.app_dir),
                **server.market.outbox.for_order(account, round),
            )
        return orders
