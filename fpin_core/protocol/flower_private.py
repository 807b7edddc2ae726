"""Flower's private names, in one place. test_flower_private.py watches them."""

from typing import TYPE_CHECKING, Any, TypeGuard

from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import control_pb2, fab_pb2, fleet_pb2, heartbeat_pb2, run_pb2, runtime_pb2
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node, NodeInfo
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_protobuf_utils import (
    make_confirm_message_received_fn_protobuf,
    make_pull_object_fn_protobuf,
    make_push_object_fn_protobuf,
)
from flwr.supercore.inflatable.inflatable_utils import (
    ObjectPullError,
    ObjectPushError,
    pull_and_inflate_object_from_tree,
    push_objects,
)
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from fpin_core.base.lazy import on_first_use

if TYPE_CHECKING:
    from flwr.supercore.control import ControlHttpClient
    from flwr.supercore.interceptors.http.runtime_version import RuntimeVersionHttpInterceptor
    from flwr.superlink.grid import HttpGrid
    from flwr.supernode.fleet_http_client import FleetHttpClient
    from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

# These take a second to import, which a local run is spared.
_ON_FIRST_USE = {
    "ControlHttpClient": "flwr.supercore.control",
    "RuntimeVersionHttpInterceptor": "flwr.supercore.interceptors.http.runtime_version",
    "HttpGrid": "flwr.superlink.grid",
    "FleetHttpClient": "flwr.supernode.fleet_http_client",
    "NodeAuthHttpInterceptor": "flwr.supernode.node_auth_http_interceptor",
}

__all__ = [
    "ControlHttpClient", "FleetHttpClient", "HttpGrid", "Node",
    "NodeAuthHttpInterceptor", "NodeInfo", "ObjectPullError", "ObjectPushError", "ObjectTree",
    "Run", "RuntimeVersionHttpInterceptor", "announced_replies", "become_server", "control_pb2",
    "download", "fab_pb2", "fleet_pb2", "get_all_nested_objects", "get_object_tree",
    "heartbeat_pb2", "is_link", "make_confirm_message_received_fn_protobuf",
    "make_pull_object_fn_protobuf", "make_push_object_fn_protobuf",
    "message_from_proto", "message_to_proto",
    "no_object_id_recompute", "public_key_to_bytes", "pull_and_inflate_object_from_tree",
    "push_objects", "remove_content_from_message", "run_pb2", "set_id", "superlink_from_flags",
]  # fmt: skip

# Seconds between tries for a part that is still being uploaded. Flower's own begin at 1.
FIRST_RETRY, SLOWEST_RETRY = 0.1, 2

__getattr__ = on_first_use(__name__, _ON_FIRST_USE)


def is_link(grid: object) -> TypeGuard["HttpGrid"]:
    return hasattr(type(grid), "_runtime_client")


def become_server(task_type: str) -> Run:
    """Until the process has an identity, making a `Message` raises."""
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = 1, 1, 1
    run = Run.create_empty(1)
    run.primary_task_type = task_type
    return run


def superlink_from_flags() -> tuple[Any, Any]:
    """What `flower-superlink` would serve, and the configuration that its flags give."""
    from flwr.superlink.cli.flower_superlink import (
        SuperLinkLifespan,
        _parse_superlink_lifespan_config,
    )
    from flwr.superlink.main import create_app

    return create_app(config := _parse_superlink_lifespan_config(), SuperLinkLifespan), config


def set_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id


def announced_replies(grid: "HttpGrid", message_ids: list[str]) -> dict[str, ObjectTree]:
    """The first half of `pull_messages`, which never blocks. The link names each reply once."""
    request = runtime_pb2.PullAppMessagesRequest(message_ids=message_ids)
    found = grid._runtime_client.PullMessages(request)
    answered = (heading.metadata.reply_to_message_id for heading in found.messages_list)
    return dict(zip(answered, found.message_object_trees, strict=True))


def download(grid: "HttpGrid", parts: ObjectTree, seconds: float) -> Message:
    """The second half, for one reply. It waits that long for the upload to end."""
    client, run_id = grid._runtime_client, grid.run.run_id
    return pull_and_inflate_object_from_tree(
        parts,
        make_pull_object_fn_protobuf(client.PullObject, grid.node, run_id),
        make_confirm_message_received_fn_protobuf(client.ConfirmMessageReceived, grid.node, run_id),
        return_type=Message,
        max_time=seconds,
        max_tries_per_object=None,
        initial_backoff=FIRST_RETRY,
        backoff_cap=SLOWEST_RETRY,
    )
