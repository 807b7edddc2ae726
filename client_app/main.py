"""The node's side of every message. Answering a bid loads neither torch nor data."""

from collections.abc import Callable
from functools import lru_cache
from logging import ERROR, WARNING
from pathlib import Path

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import log

from client_app.node_config import NodeConfig
from client_app.sites import OwnSite, SimulatedSite, Site
from fpin.data.findings import NOT_CLASSES
from fpin.data.summaries import disclosed
from fpin.errors import FpinError
from fpin.messages import (
    NODE_FAILED,
    NOT_CLASSIFICATION,
    SIMULATION_FAILED,
    BidReply,
    Description,
    Request,
    Settlement,
    pack,
    request_in,
)
from fpin.settings import Settings

app = ClientApp()

Answer = Callable[[Request, Site, RecordDict], RecordDict]


def _guarded(answer: Answer) -> Callable[[Message, Context], Message]:
    """Flower would send an exception's text, with any private path in it, to the server."""

    def handle(message: Message, context: Context) -> Message:
        simulated = False
        try:
            request = request_in(message.content)
            simulated = request.seat is not None and "data" not in context.node_config
            site = _site(request, context, simulated)
            return Message(answer(request, site, message.content), reply_to=message)
        except Exception as error:
            expected = isinstance(error, FpinError | OSError)
            if not (simulated and expected):
                log(ERROR, "%s failed: %s", answer.__name__, error, exc_info=not expected)
            if simulated:
                return Message(Error(SIMULATION_FAILED, str(error)), reply_to=message)
            code = NOT_CLASSIFICATION if NOT_CLASSES in str(error) else NODE_FAILED
            return Message(Error(code, "see the node's log"), reply_to=message)

    return handle


@lru_cache(maxsize=1)
def _settings(text: str) -> Settings:
    return Settings.model_validate_json(text)


def _site(request: Request, context: Context, simulated: bool) -> Site:
    settings = _settings(request.settings)
    if simulated and request.seat:
        return SimulatedSite(settings, request.seat.client, Path(request.seat.run_folder))
    return OwnSite(NodeConfig.parse(context.node_config), settings, request.hold_out)


def _keep_receipts(request: Request, site: Site) -> int | None:
    if not request.receipts:
        return None
    return site.book.keep(request.run, request.account, request.receipts)


@app.query("describe")
@_guarded
def describe(request: Request, site: Site, _: RecordDict) -> RecordDict:
    for finding in site.store.findings:
        log(WARNING, "%s", finding.text)
    manifest = disclosed(site.store)
    if not request.details:
        manifest = manifest.model_copy(update={"contents": None})
    return pack(Description(token=request.token, round=request.round, manifest=manifest))


@app.query("bid")
@_guarded
def bid(request: Request, site: Site, _: RecordDict) -> RecordDict:
    held, size = _keep_receipts(request, site), site.size(request)
    reply = BidReply(
        token=request.token,
        round=request.round,
        receipts_held=held,
        bid=site.bid(request) if size else None,
        samples=size,
    )
    return pack(reply)


@app.query("settle")
@_guarded
def settle(request: Request, site: Site, _: RecordDict) -> RecordDict:
    held = _keep_receipts(request, site)
    return pack(Settlement(token=request.token, round=request.round, receipts_held=held))


@app.train()
@_guarded
def train(request: Request, site: Site, content: RecordDict) -> RecordDict:
    from client_app import work

    return work.train(request, site, content)


@app.evaluate()
@_guarded
def evaluate(request: Request, site: Site, content: RecordDict) -> RecordDict:
    from client_app import work

    return work.evaluate(request, site, content)
