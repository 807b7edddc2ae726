"""The node's side of every message. Answering a bid loads neither torch nor data."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from logging import WARNING
from typing import Any

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import log

from client_app.faults import Fault, blamed_on
from client_app.node_config import NodeConfig
from client_app.own_site import OwnSite
from client_app.private_site import site_of
from client_app.proofs import ProofChecker
from client_app.sites import Site
from fpin_core.config.settings import Settings
from fpin_core.data.summaries import disclosed
from fpin_core.protocol.joining import is_joined, joined, parted, pieces_of
from fpin_core.protocol.messages import (
    OVERDUE,
    WRONG_NODE_SETTINGS,
    BidReply,
    Description,
    EvaluateReply,
    Request,
    TrainReply,
    pack,
    request_in,
)

app = ClientApp()

Answer = Callable[[Request, Site, RecordDict], RecordDict]
Maker = Callable[[Request, Settings, Mapping[str, Any]], Site]


def _guarded(answer: Answer) -> Callable[[Message, Context], Message]:
    """Flower would send an exception's text, with any private path in it, to the server."""

    def handle(message: Message, context: Context) -> Message:
        kind: type[Site] = OwnSite
        try:
            request, config = request_in(message.content), context.node_config
            kind, make = _site_maker(request, context)
            if request.due and time.time() > request.due:
                raise Fault(OVERDUE, f"The server has stopped waiting, in round {request.round}.")
            site = make(request, settings_in(request.settings), config)
            answered = _in_kind(partial(answer, request, site), message.content)
            return Message(answered, reply_to=message)
        except Exception as error:
            return Message(kind.error_for(error, answer.__name__), reply_to=message)

    return handle


def _in_kind(answer: Callable[[RecordDict], RecordDict], content: RecordDict) -> RecordDict:
    """A model that came with its arrays joined goes back so."""
    if not is_joined(content):
        return answer(content)
    reply = answer(parted(content))
    return joined(reply, pieces_of(reply.array_records["model"])) if "model" in reply else reply


@lru_cache(maxsize=1)
def settings_in(text: str) -> Settings:
    return Settings.model_validate_json(text)


def _site_maker(request: Request, context: Context) -> tuple[type[Site], Maker]:
    """The node's one choice. A node that has an owner's data never loads the simulation."""
    if "data" in context.node_config or not request.simulated_client:
        return OwnSite, _own_site
    from client_app.simulation.site import SimulatedSite

    return SimulatedSite, SimulatedSite.of


def _own_site(request: Request, settings: Settings, config: Mapping[str, Any]) -> Site:
    with blamed_on(WRONG_NODE_SETTINGS):
        return site_of(NodeConfig.parse(config), settings, request.hold_out)


@app.query("describe")
@_guarded
def describe(request: Request, site: Site, _: RecordDict) -> RecordDict:
    site.check_willing(request)
    for notice in site.notices():
        log(WARNING, "%s", notice)
    if site.privacy:
        return pack(Description(token=request.token, round=request.round, manifest=None))
    manifest, alone = disclosed(site.store), site.trains_alone
    return pack(
        Description(token=request.token, round=request.round, manifest=manifest, trains_alone=alone)
    )


@app.query("bid")
@_guarded
def bid(request: Request, site: Site, _: RecordDict) -> RecordDict:
    return pack(bid_for(request, site))


def bid_for(request: Request, site: Site) -> BidReply:
    held = site.acknowledge(request)
    site.check_willing(request)
    size = site.size(request)
    if site.privacy and site.privacy.standing().used_up:
        site.note_privacy_spent(request.round)
        return BidReply(**dict(held), bid=None, samples=size, privacy_spent=True)
    bid, commitment = (
        site.bid(request) if size else None,
        site.commitment() if request.commit else "",
    )
    about: dict[str, Any] = {"private": bool(site.privacy), "stands": site.has_a_fixed_price}
    return BidReply(**dict(held), bid=bid, samples=size, commitment=commitment, **about)


@app.query("settle")
@_guarded
def settle(request: Request, site: Site, _: RecordDict) -> RecordDict:
    return pack(site.acknowledge(request))


@app.query("repair")
@_guarded
def repair(request: Request, site: Site, _: RecordDict) -> RecordDict:
    return pack(ProofChecker(site.book, request).claims())


@app.train()
@_guarded
def train(request: Request, site: Site, content: RecordDict) -> RecordDict:
    site.check_willing(request)
    site.check_order(request)
    from client_app import work

    way = work.train_privately if site.privacy else work.train
    reply, model, notes = way(request, site, content)
    return pack(_with_next_bid(reply, request, site) if request.next_bid else reply, model, notes)


def _with_next_bid(reply: TrainReply, order: Request, site: Site) -> TrainReply:
    """A failure must not cost the work its pay. The server then asks for the bid by itself."""
    with suppress(Exception):
        request = order.model_copy(update={"round": order.round + 1})
        return reply.model_copy(update={"next_bid": bid_for(request, site)})
    return reply


@app.evaluate()
@_guarded
def evaluate(request: Request, site: Site, content: RecordDict) -> RecordDict:
    site.check_willing(request)
    if site.privacy:
        token, round = request.token, request.round
        return pack(
            EvaluateReply(token=token, round=round, samples=0, correct=0, loss_sum=0.0, survey=None)
        )
    from client_app import work

    return work.evaluate(request, site, content)
