"""Two winners on a real SuperLink, each behind a relay that can hold its requests back."""

import socket
import socketserver
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

from fpin_core.base.errors import FpinError
from fpin_core.ledger.ledger import Ledger

from nodes import Node
from processes import environment, free_ports, listens, shell, started, wait_until
from support import ledger

DEADLINE = 80  # seconds, in which two nodes must start torch on a busy machine


@contextmanager
def relay(link, before):
    """Yields its port. `before` sees each piece that a node sends, and may wait."""

    def pump(source, target, look):
        with suppress(OSError):
            while piece := source.recv(2**16):
                look(piece)
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", link)) as onward:
                Thread(target=pump, args=[self.request, onward, before], daemon=True).start()
                pump(onward, self.request, len)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


class Stage:
    """The winner that is pulled first uploads until after the deadline. The other replies as soon
    as that upload has begun, in good time."""

    def __init__(self):
        self.uploading, self.ordered_at, self.punctual_at = Event(), None, None

    def winners(self):
        with suppress(FpinError), Ledger.of(Path("run")) as books:
            if not books.last_round().round:
                return [award.bid / 1e6 for award in books.awards(1)]
        return []

    def before(self, cost, piece):
        if not piece.startswith(b"POST /v1/fleet/") or not (winners := self.winners()):
            return
        self.ordered_at = self.ordered_at or time.monotonic()
        if cost == winners[0] and b"/push-object " in piece:
            self.uploading.set()
            time.sleep(max(self.ordered_at + DEADLINE + 8 - time.monotonic(), 0))
        elif cost == winners[1] and b"/push-messages " in piece:
            self.uploading.wait(DEADLINE)
            time.sleep(2)
            self.punctual_at = time.monotonic() - self.ordered_at


def test_one_slow_upload_does_not_make_a_punctual_winner_late():
    (link, *ports), nodes, stage = free_ports(3), [Node(0), Node(1)], Stage()
    (home := Path("link").absolute()).mkdir()
    config = f'[superlink.real]\naddress = "127.0.0.1:{link}"\ninsecure = true\n'
    (home / "config.toml").write_text(config)
    env, quiet = environment(FLWR_HOME=str(home)), {"stdout": subprocess.DEVNULL}
    with ExitStack() as stack:
        command = f"flower-superlink --insecure --port {link} --database {home}/link.db"
        stack.enter_context(started(command.split(), env, **quiet))
        wait_until(lambda: listens(link))
        for node, port in zip(nodes, ports, strict=True):
            cost = node.config["cost"]
            via = stack.enter_context(relay(link, lambda piece, c=cost: stage.before(c, piece)))
            command = f"flower-supernode --insecure --superlink 127.0.0.1:{via} --port {port}"
            own = f'data="{node.data}" state-dir="{node.folder}" cost={cost}'
            at_home = environment(FLWR_HOME=str(node.folder / "flwr"))
            stack.enter_context(started([*command.split(), "--node-config", own], at_home, **quiet))
        market = "policy=fedavg winners=2 min-nodes=2 rounds=1 model=linear test-data=digits"
        options = [f"--set={each}" for each in [*market.split(), f"train-deadline={DEADLINE}"]]
        shell(f"fpin run --link real --out run {' '.join(options)}", env, seconds=400)
    assert stage.uploading.is_set()
    assert stage.punctual_at < DEADLINE
    assert [payment.failure for payment in ledger().payments(1)] == [None, None]
    assert [len(node.receipts()) for node in nodes] == [1, 1]
