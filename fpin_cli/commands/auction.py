import sys
from argparse import Namespace

from fpin_cli.output import print_rows
from fpin_core.base.errors import FpinError
from fpin_core.base.money import LARGEST_BID, exact, show, to_millionths
from fpin_core.config.settings import Settings
from fpin_core.data.readers.sheets import Sheet, read_sheet
from fpin_core.data.spelling import fold
from fpin_core.ledger.auction import Auction
from fpin_core.ledger.entries import AUCTION, Bid, Terms
from mechanism.noise import SMALLEST_NOISE_SCORE


def auction(args: Namespace) -> None:
    sheet = read_sheet(args.bids, ["client", "score", "bid"])
    settings = _settings(args, len(sheet.rows))
    bids = _bids(sheet, settings)
    terms = Terms(1, settings.winners, settings.pricing, settings.theta, True, None)
    cleared = Auction(terms, sorted(bids))
    noise = dict(zip((bid.account for bid in bids), _noise(sheet), strict=True))
    pay = cleared.prices({award.account: noise[award.account] for award in cleared.awards})
    rows = [
        (bid.account, bid.account in pay, exact(pay.get(bid.account, 0), args.format == "table"))
        for bid in bids
    ]
    print_rows(["client", "selected", "payment"], rows, args.format)
    if over := [bid.account for bid in bids if bid.bid > bid.ceiling]:
        limit = show(to_millionths(settings.max_bid))
        print(f"{len(over)} bids exceed --max-bid ({limit}) and take no part.", file=sys.stderr)


def _settings(args: Namespace, bidders: int) -> Settings:
    if not bidders:
        raise FpinError(f"{args.bids} holds no bids.")
    if args.winners < 1:
        raise FpinError("--winners must be 1 or more.")
    if args.winners > bidders:
        raise FpinError(f"--winners ({args.winners}) exceeds the {bidders} clients in {args.bids}.")
    given = {key: vars(args)[key] for key in ("winners", "pricing", "theta", "min_bid", "max_bid")}
    values = {key: value for key, value in given.items() if value is not None}
    return Settings.parse({**values, "clients": bidders, "pricing": args.pricing or "flexible"})


def _bids(sheet: Sheet, settings: Settings) -> list[Bid]:
    floor, ceiling = to_millionths(settings.min_bid), to_millionths(settings.max_bid)
    bids: dict[str, Bid] = {}
    rows = zip(sheet.texts("client"), sheet.numbers("score"), sheet.numbers("bid"), strict=True)
    for row, (client, score, bid) in enumerate(rows):
        if fold(client) in bids:
            raise sheet.error(row, f"{client!r} has bid already")
        if not 0 <= bid <= LARGEST_BID:
            raise sheet.error(row, f"bid is {bid:g}, but must be from 0 to {LARGEST_BID:g}")
        if score < 0:
            raise sheet.error(row, f"score is {score:g}, but must be zero or more")
        counted = max(to_millionths(bid), floor)
        bids[fold(client)] = Bid(1, client, counted, 1, score, ceiling, AUCTION)
    return list(bids.values())


def _noise(sheet: Sheet) -> list[float]:
    """With equal noise scores, every winner's step is `--theta` itself."""
    noise = sheet.numbers("noise") if sheet.has("noise") else [1.0] * len(sheet.rows)
    for row, value in enumerate(noise):
        if value < 0:
            raise sheet.error(row, f"noise is {value:g}, but must be zero or more")
    return [max(value, SMALLEST_NOISE_SCORE) for value in noise]
