"""The layers of Flower's app, arranged for the requests that carry a round's messages."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from starlette.middleware import Middleware

App = Callable[[Any, Any, Any], Awaitable[None]]

_OF_A_RUN = ("push-messages", "pull-messages", "push-object", "pull-object", "confirm-message")
_TRAFFIC = ("/v1/fleet/", *(f"/v1/runtime/{name}" for name in _OF_A_RUN))
_IDLE = ("Control", "FleetEventLog")  # they do nothing to that traffic, as fpin logs no events


def for_many_nodes(layers: list[Middleware]) -> list[Middleware]:
    """Outermost first. A request takes its turn once it is read, so a slow one holds up nobody."""
    arranged = []
    for layer in layers:
        name = getattr(layer.cls, "__name__", "")
        arranged.append(Middleware(partial(_passed_by, layer)) if name.startswith(_IDLE) else layer)
        if name == "ProtobufTranslationMiddleware":
            arranged.append(Middleware(in_turn))
    return arranged


def in_turn(app: App) -> App:
    """Side by side, they would fight for SQLite's lock, and Flower drops a part that loses."""
    turn = asyncio.Lock()

    async def take_turns(scope: Any, receive: Any, send: Any) -> None:
        if not _is_traffic(scope):
            return await app(scope, receive, send)
        answer: list[Any] = []

        async def keep(event: Any) -> None:
            answer.append(event)

        async with turn:
            await app(scope, receive, keep)
        for event in answer:
            await send(event)

    return take_turns


def _passed_by(layer: Middleware, app: App) -> App:
    """Each layer costs a request a task and two streams, even if it does nothing."""
    wrapped = layer.cls(app, *layer.args, **layer.kwargs)
    return lambda scope, receive, send: (app if _is_traffic(scope) else wrapped)(
        scope, receive, send
    )


def _is_traffic(scope: Any) -> bool:
    return bool(scope.get("path", "").startswith(_TRAFFIC))
