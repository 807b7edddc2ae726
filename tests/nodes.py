"""A deployment in one process: real nodes' code on their own files, behind a grid that can fail."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
from flwr.app import Context, RecordDict

import client_app
from client_app.receipts import ReceiptBook
from examples.sample_data import digits
from fpin.engines.local import LocalGrid
from fpin_core.base.node_keys import account_of
from fpin_core.protocol.joining import is_joined, parted
from fpin_core.protocol.messages import request_in
from server_app import federation_run

from support import ledger, small


class Node:
    """`tamper(request, reply)` returns the replies that the server gets in place of `reply`."""

    def __init__(self, number, **config):
        self.id, self.key, self.name = 10 + number, f"key {number}".encode(), f"owner-{number}"
        self.account, self.online = account_of(self.key), True
        self.tamper = lambda message, reply: [reply]
        self.data, self.folder = (
            Path(f"node{number}.npz").absolute(),
            Path(f"state{number}").absolute(),
        )
        images, labels = (each[number * 100 :][:100] for each in digits())
        np.savez(self.data, x=images, y=labels)
        self.config = {
            "data": str(self.data),
            "state-dir": str(self.folder),
            "cost": 1 + number / 4,
        }
        self.config |= config

    def receipts(self):
        return [receipt for _, _, receipt in ReceiptBook(self.folder).everything()]

    def failures(self):
        return [receipt.failure for receipt in ledger().receipts(self.account)]


class NodeGrid(LocalGrid):
    def __init__(self, nodes):
        super().__init__()
        self.run.primary_task_type = "flwr-serverapp"
        self.nodes, self.sent = {node.id: node for node in nodes}, []

    def get_nodes(self):
        online = [node for node in self.nodes.values() if node.online]
        return [SimpleNamespace(node_id=n.id, public_key=n.key, name=n.name) for n in online]

    def pull_messages(self, message_ids):
        replies = []
        for message in [self._queued.pop(each) for each in message_ids if each in self._queued]:
            node = self.nodes[message.metadata.dst_node_id]
            self.sent.append((message.metadata.message_type, request_in(message.content)))
            reply = client_app.app(message, Context(1, node.id, node.config, RecordDict(), {}))
            for each in (message, reply):
                if each.has_content() and is_joined(each.content):
                    each.content = parted(each.content)  # so that a test can get at the model
            replies += node.tamper(message, reply)
        return replies


def deploy(nodes, resume=False, report=False, on_round=lambda _: None, out="run", **changes):
    grid = nodes if isinstance(nodes, NodeGrid) else NodeGrid(nodes)
    settings = small(**{"clients": 40, "bid_deadline": 0.01, "train_deadline": 0.01, **changes})
    with federation_run(
        grid, settings, Path(out), resume=resume, report=report, on_round=on_round
    ) as s:
        s.start(grid)
    return grid


def on(kind, change):
    """Tamper with replies to one kind of message only."""
    return lambda message, reply: (
        change(message, reply) if message.metadata.message_type == kind else [reply]
    )
