"""Holding a node's empty poll until there is a message for it. Idle nodes then cost little."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from fpin_core.protocol.polling import HELD, LONGEST_HOLD

Event = dict[str, Any]
Send = Callable[[Event], Awaitable[None]]


class Doorbell:
    """Around Flower's app, which leaves each request that it has parsed in the scope's state.

    Only an empty answer is held, so a node that has gone meanwhile takes no message with it.
    Flower's own nodes do not ask for this, and get their answers at once.
    """

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app, self._changed = app, asyncio.Condition()
        self._addressees: dict[str, int] = {}  # of the messages that are being uploaded
        self._rung: dict[int, float] = {}

    async def __call__(self, scope: Event, receive: Any, send: Send) -> None:
        path = scope.get("path")
        if path == "/v1/fleet/pull-messages" and (HELD.encode(), b"1") in scope["headers"]:
            return await self._app(scope, receive, self._holding(scope, send))
        if path in ("/v1/runtime/push-messages", "/v1/runtime/push-object"):
            return await self._app(scope, receive, self._ringing(scope, send))
        return await self._app(scope, receive, send)

    def _holding(self, scope: Event, send: Send) -> Send:
        asked = time.monotonic()

        async def held(event: Event) -> None:
            if event.get("status") == 200:
                if (b"content-length", b"0") in event["headers"]:
                    await self._wait(scope["state"]["protobuf_request"].node.node_id, asked)
                event["headers"] = [*event["headers"], (HELD.encode(), b"1")]
            await send(event)

        return held

    async def _wait(self, node: int, since: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_HOLD), self._changed:
                await self._changed.wait_for(lambda: self._rung.get(node, 0) >= since)

    def _ringing(self, scope: Event, send: Send) -> Send:
        """Flower uploads a message's parts first, and then the object that has its id."""

        async def ringing(event: Event) -> None:
            if event.get("status") == 200:
                request = scope["state"]["protobuf_request"]
                for each in getattr(request, "messages_list", ()):
                    self._addressees[each.metadata.message_id] = each.metadata.dst_node_id
                if node := self._addressees.pop(getattr(request, "object_id", ""), None):
                    async with self._changed:
                        self._rung[node] = time.monotonic()
                        self._changed.notify_all()
            await send(event)

        return ringing
