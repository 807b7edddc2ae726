"""The local engine: a Grid that hands real Flower messages to the real ClientApp."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

import torch
from flwr.app import Context, Message, RecordDict
from flwr.serverapp import Grid

import client_app
from fpin.engines.workers import KILLED, worker_pool
from fpin_core.base.errors import FpinError
from fpin_core.base.machine import choose_device, cores
from fpin_core.config.settings import USUAL_WINNERS, Settings
from fpin_core.data.overview import DataSummary
from fpin_core.learning.learner import forget_learner
from fpin_core.ledger.entries import Round
from fpin_core.protocol.flower_private import Run, become_server, set_id
from server_app.run import SIMULATION, federation_run

_NODE = 2  # one is enough, as any simulated node can play any client
BATCH_SECONDS = 0.1  # quick jobs go to a worker together, up to this much work


def deliver(message: Message) -> Message:
    """Neither app changes a message that it is given, so nothing needs copying."""
    return client_app.app(message, Context(1, _NODE, {}, RecordDict(), {}))


def _deliver_all(messages: list[Message]) -> tuple[list[Message], float]:
    """The replies, and the seconds that each took."""
    began, replies = time.perf_counter(), list(map(deliver, messages))
    return replies, (time.perf_counter() - began) / len(messages)


class LocalGrid(Grid):
    """Work starts when its reply is pulled, and only a little ahead, which bounds memory."""

    def __init__(self, workers: int = 1) -> None:
        self._run = become_server(SIMULATION)
        self._open = ExitStack()
        self._pool = self._open.enter_context(worker_pool(workers)) if workers > 1 else None
        self._workers, self._ids, self._quick, self._share = workers, count(1), 1, 1
        self._queued: OrderedDict[str, Message] = OrderedDict()
        self._started: dict[str, tuple[Future[tuple[list[Message], float]], int]] = {}

    def close(self) -> None:
        self._open.close()

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return [_NODE]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            ids.append(str(next(self._ids)))
            set_id(message, ids[-1])
            self._queued[ids[-1]] = message
        self._share = math.ceil(len(ids) / self._workers)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        try:
            return [self._reply(i) for i in message_ids if i in self._queued or i in self._started]
        except KILLED:
            raise FpinError(
                "A worker was killed, perhaps for memory. Resume with fewer workers."
            ) from None

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))

    def _reply(self, message_id: str) -> Message:
        if not self._pool:
            return deliver(self._queued.pop(message_id))
        if message_id in self._queued:
            self._queued.move_to_end(message_id, last=False)
        size = min(self._quick, self._share)
        while self._queued and (
            message_id not in self._started or len(self._started) + size <= 2 * self._workers * size
        ):
            batch = dict(self._queued.popitem(last=False) for _ in range(size) if self._queued)
            job = self._pool.schedule(_deliver_all, [list(batch.values())])
            self._started |= {each: (job, place) for place, each in enumerate(batch)}
        future, place = self._started.pop(message_id)
        replies, seconds = future.result()
        self._quick = max(int(BATCH_SECONDS / seconds), 1)
        return replies[place]


@contextmanager
def own_threads() -> Iterator[None]:
    """A simulation computes on one thread, and a notebook should get its others back."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def run_locally(
    settings: Settings,
    out: Path,
    *,
    resume: bool = False,
    report: bool = True,
    on_round: Callable[[Round], None] = lambda _: None,
    on_data: Callable[[DataSummary], None] = lambda _: None,
) -> None:
    forget_learner()  # its task may have been edited or reloaded since
    on_cpu = choose_device(settings.device).type == "cpu"
    workers = settings.workers or (min(cores(), settings.winners or USUAL_WINNERS) if on_cpu else 1)
    with (
        own_threads(),
        closing(LocalGrid(workers)) as grid,
        federation_run(
            grid, settings, out, resume=resume, report=report, on_round=on_round
        ) as strategy,
    ):
        on_data(strategy.federation.data)
        strategy.start(grid)
