"""Flower's private names, in one place: for the in-process Grid, `fpin node` and `fpin link`."""

from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import control_pb2, fab_pb2, fleet_pb2, heartbeat_pb2, run_pb2
from flwr.proto.node_pb2 import Node, NodeInfo
from flwr.supercore.control import ControlHttpClient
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
    ObjectPushError,
    pull_and_inflate_object_from_tree,
    push_objects,
)
from flwr.supercore.interceptors.http.runtime_version import RuntimeVersionHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

__all__ = [
    "ControlHttpClient", "FleetHttpClient", "Node", "NodeAuthHttpInterceptor", "NodeInfo",
    "ObjectPushError", "Run",
    "RuntimeVersionHttpInterceptor", "become_server", "control_pb2", "fab_pb2", "fleet_pb2",
    "get_all_nested_objects", "get_object_tree", "heartbeat_pb2",
    "make_confirm_message_received_fn_protobuf", "make_pull_object_fn_protobuf",
    "make_push_object_fn_protobuf", "message_from_proto", "message_to_proto",
    "no_object_id_recompute", "public_key_to_bytes", "pull_and_inflate_object_from_tree",
    "push_objects", "remove_content_from_message", "run_pb2", "set_id",
]  # fmt: skip


def become_server(task_type: str) -> Run:
    """Until the process has an identity, making a `Message` raises."""
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = 1, 1, 1
    run = Run.create_empty(1)
    run.primary_task_type = task_type
    return run


def set_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id
