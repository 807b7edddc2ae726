"""The layers around Flower's SuperLink, with a stand-in for its app."""

import asyncio
from types import SimpleNamespace

import pytest

from fpin_core.protocol.flower_private import fleet_pb2, runtime_pb2
from fpin_core.protocol.polling import HELD
from server_app.link import doorbell
from server_app.link.traffic import for_many_nodes, in_turn

PULL, PUSH = "/v1/fleet/pull-messages", "/v1/runtime/push-"


async def stand_in(scope, receive, send):
    scope["state"]["protobuf_request"] = scope["request"]
    headers = [(b"content-length", scope.get("length", b"0"))]
    await send({"status": scope.get("status", 200), "headers": headers})


def start(app, path, request=None, headers=(), **more):
    async def call():
        sent = asyncio.Queue()
        scope = {"path": path, "headers": [*headers], "state": {}, "request": request, **more}
        await app(scope, None, sent.put)
        return sent.get_nowait()

    return asyncio.create_task(call())


def poll(app, node, **more):
    request = fleet_pb2.PullMessagesRequest(node={"node_id": node})
    return start(app, PULL, request, **{"headers": [(HELD.encode(), b"1")], **more})


async def finished(*tasks):
    for _ in range(20):
        await asyncio.sleep(0)
    return [task.done() for task in tasks]


def test_an_empty_poll_is_held_until_a_message_for_its_node_is_uploaded():
    async def story():
        bell = doorbell.Doorbell(stand_in)
        polls = poll(bell, 7), poll(bell, 8)
        heading = {"metadata": {"message_id": "whole", "dst_node_id": 7}}
        announced = runtime_pb2.PushAppMessagesRequest(messages_list=[heading])
        await start(bell, PUSH + "messages", announced)
        await start(bell, PUSH + "object", SimpleNamespace(object_id="a part"))
        assert await finished(*polls) == [False, False]
        await start(bell, PUSH + "object", SimpleNamespace(object_id="whole"))
        assert await finished(*polls) == [True, False]
        assert (HELD.encode(), b"1") in polls[0].result()["headers"]
        assert await finished(poll(bell, 7)) == [False]

    asyncio.run(story())


@pytest.mark.parametrize("case", [{"headers": []}, {"status": 401}, {"length": b"90"}])
def test_a_stock_node_a_stranger_and_a_message_are_not_held(case):
    async def story():
        return await finished(poll(doorbell.Doorbell(stand_in), 7, **case))

    assert asyncio.run(story()) == [True]


def test_a_held_poll_ends_by_itself(monkeypatch):
    monkeypatch.setattr(doorbell, "LONGEST_HOLD", 0.01)

    async def story():
        return await asyncio.wait_for(poll(doorbell.Doorbell(stand_in), 7), 30)

    assert asyncio.run(story())["status"] == 200


def test_messages_take_turns_but_neither_a_slow_reader_nor_the_operator_waits_for_one():
    async def story():
        inside, go_on, never = [], asyncio.Event(), asyncio.Event()

        async def slow(scope, receive, send):
            inside.append(scope["path"])
            await go_on.wait()
            await send({})

        app = in_turn(slow)
        reader = asyncio.create_task(app({"path": PULL}, None, lambda _: never.wait()))
        others = start(app, PUSH + "object"), start(app, "/v1/control/list-runs")
        await finished()
        assert inside == [PULL, "/v1/control/list-runs"]
        go_on.set()
        assert await finished(reader, *others) == [False, True, True]

    asyncio.run(story())


def test_flowers_layers_are_still_those_that_are_arranged():
    from flwr.superlink.main import _get_middleware

    def names(layers):
        return [getattr(each.cls, "__name__", "passed by") for each in layers]

    layers = _get_middleware()
    assert [name for name in names(for_many_nodes(layers)) if name != "passed by"] == [
        "BaseHTTPMiddleware",
        "ProtobufTranslationMiddleware",
        "in_turn",
        "NodeAuthMiddleware",
    ]
