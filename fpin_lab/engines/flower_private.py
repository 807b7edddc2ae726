"""Flower's private names, all in one place. An in-process Grid cannot do without them."""

from flwr.app import Message
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

__all__ = ["Run", "become_server", "set_id"]


def become_server(task_type: str) -> Run:
    """Until the process has an identity, making a `Message` raises."""
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = 1, 1, 1
    run = Run.create_empty(1)
    run.primary_task_type = task_type
    return run


def set_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id
