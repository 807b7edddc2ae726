"""Flower's SuperLink, closed to the machine's other users. It takes `flower-superlink`'s flags.

Flower's control and runtime APIs have no login, and can admit nodes and run code. So here they
answer only a socket of the link's own user. Nodes log in, and may reach their routes as anyone.
"""

import gc
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fpin_core.protocol import flower_private as flower
from server_app.link.doorbell import Doorbell
from server_app.link.traffic import for_many_nodes

Address = tuple[str, int]
REFUSAL = b"Only the user that runs the link may do this."
_ESTABLISHED = "01"


def is_ours(peer: Address, link: Address) -> bool:
    """Whether this user holds the open socket that connects the two addresses."""
    if sys.platform != "linux":
        return in_our_processes(peer, link)
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (peer, link)
    ]
    for _ in range(3):  # the kernel's list can skip a line while other sockets come and go
        for row in map(str.split, Path("/proc/net/tcp").read_text().splitlines()):
            if row[1:4] == [*ends, _ESTABLISHED]:  # a closed socket is listed as root's
                return int(row[7]) == os.getuid()
    return False


def in_our_processes(peer: Address, link: Address) -> bool:
    """Slower, but it needs no /proc."""
    user = psutil.Process().username()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp4") if process.username() == user else ()
            if any((each.laddr, each.raddr) == (peer, link) for each in sockets):
                return True
    return False


class Guarded(HttpToolsProtocol):
    """One connection. A middleware would not do: its `client` can be set by a request's header."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        app: Callable[..., Any] = self.app
        ends = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        allowed = cache(lambda: is_ours(*ends))

        async def guard(scope: dict[str, Any], receive: Any, send: Any) -> None:
            if scope["path"].startswith("/v1/fleet/") or allowed():
                await app(scope, receive, send)
            else:
                await send({"type": "http.response.start", "status": 403})
                await send({"type": "http.response.body", "body": REFUSAL})

        self.app = guard


if __name__ == "__main__":
    superlink, config = flower.superlink_from_flags()
    superlink.user_middleware = for_many_nodes(superlink.user_middleware)
    gc.freeze()
    gc.set_threshold(10_000)
    uvicorn.run(
        Doorbell(superlink),
        host="127.0.0.1",
        port=config.port,
        ssl_keyfile=config.ssl_keyfile,
        ssl_certfile=config.ssl_certfile,
        http=Guarded,
        ws="none",  # a WebSocket would be handed past the guard
        access_log=False,
        timeout_graceful_shutdown=1,  # held polls would not end by themselves
    )
