"""Reading a reply's body. No reason for refusing one quotes a node's own words."""

from flwr.app import ConfigRecord, RecordDict
from pydantic import ValidationError

from fpin_core.protocol.messages import Claims, Description, EvaluateReply, R, TrainReply

LARGEST_BODY, LARGEST_DESCRIPTION = 2**12, 2**23  # characters


class Unusable(Exception):
    """Its message goes into the ledger as the reason."""


def read_body(content: RecordDict, kind: type[R], token: str, round: int) -> R:
    records = {"body", "model"} if kind is TrainReply else {"body"}
    body = content.get("body")
    notes = {"notes"} if kind is TrainReply else set()  # the round knows if they are due
    if (
        set(content) - notes != records
        or not isinstance(body, ConfigRecord)
        or set(body) != {"json"}
    ):
        raise Unusable("the reply has missing or extra parts")
    if not isinstance(text := body["json"], str):
        raise Unusable("the reply is not JSON")
    may_be_long = kind in (Description, EvaluateReply, Claims)
    if len(text) > (LARGEST_DESCRIPTION if may_be_long else LARGEST_BODY):
        raise Unusable("the reply is too large")
    try:
        reply = kind.model_validate_json(text)
    except ValidationError as error:
        place = error.errors()[0]["loc"][:1]
        field = f" {place[0]}" if place and place[0] in kind.model_fields else " fields"
        raise Unusable(f"the reply has missing or invalid{field}") from None
    if reply.token != token:
        raise Unusable("the reply does not echo the node's token")
    if reply.round != round:
        raise Unusable("the reply is for another round")
    return reply
