"""How each round went for this node: kept for `fpin status`, and said once in the log."""

from logging import INFO

from flwr.common import log

from client_app.receipts import ReceiptBook
from fpin_core.base.errors import printable
from fpin_core.base.money import show
from fpin_core.ledger.entries import Receipt
from fpin_core.protocol import messages as causes
from fpin_core.protocol.messages import Loss, Request

_WHY = {
    causes.OVER_LIMIT: "your bid of {bid} is above the limit of {limit}",
    causes.OVER_PRICE: "your bid of {bid} is above the posted price of {limit}",
    causes.OUTBID: "others were ranked above your bid of {bid}",
    causes.NO_BUDGET: "the operator's budget did not reach your bid of {bid}",
    causes.NOT_RATED: "the server has not rated your data yet",
    causes.NO_TURN: "your bid of {bid} is within the limit of {limit}, but it was others' turn",
    causes.SAT_OUT: "the node must sit out some rounds, as its last jobs failed",
}


def won(receipt: Receipt) -> str:
    if receipt.failure:
        return f"won, but not paid: {printable(receipt.failure)}"
    return f"won, and paid {_short(receipt.payment)} for a bid of {_short(receipt.bid)}"


def lost(loss: Loss) -> str:
    why = _WHY.get(loss.cause, "the server's reason is from a newer fpin")
    return f"lost: {why.format(bid=_short(loss.bid), limit=_short(loss.limit))}"


def _short(millionths: int) -> str:
    return show(millionths).removesuffix(".00")


def keep_results(book: ReceiptBook, request: Request, new: list[Receipt]) -> None:
    """`new` are the receipts that have just been kept. Losses and appraisals are unsigned."""
    lines = [(receipt.round, won(receipt)) for receipt in new]
    if request.rounds_run is not None:
        with book.open(write=True) as db:
            db.execute("REPLACE INTO runs VALUES (?, ?)", [request.run, request.rounds_run])
            for loss in request.losses:
                row = request.run, loss.round, loss.bid, loss.limit, loss.cause
                if db.execute("INSERT OR IGNORE INTO losses VALUES (?, ?, ?, ?, ?)", row).rowcount:
                    lines.append((loss.round, lost(loss)))
            if request.appraisal is not None:
                db.execute(
                    "REPLACE INTO appraisals VALUES (?, ?)", [request.run, request.appraisal]
                )
    for round, line in sorted(lines):
        log(INFO, "Round %d: %s.", round, line)
