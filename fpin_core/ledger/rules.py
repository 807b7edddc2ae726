"""Recomputing a ledger from its own settings, bids and scores."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from fpin_core.base.money import UNIT, show, to_millionths
from fpin_core.config.settings import Settings, forbidden_changes
from fpin_core.ledger.auction import Auction, terms_of
from fpin_core.ledger.entries import Admission, Award, Bid, Rules, Terms, Valuation
from fpin_core.ledger.ledger import KEY, Ledger
from fpin_core.ledger.recovery import Claim, is_among

Known = Callable[[str], Rules | None]  # by a policy's name
_BEFORE_WORTH = Rules("critical", True, True)  # fpin-appraised's, in stored runs


def differences(ledger: Ledger, known: Known) -> Iterator[str]:
    for name in sorted({"run", "simulated", "schema"} - ledger.facts().keys()):
        yield f"{name} (facts): it is missing"
    history = ledger.settings_history()
    yield from _changed_settings(history)
    budgets, settings = {each.budget for each in history}, history[0]
    rounds = {entry.round: entry for entry in ledger.rounds()}
    last, spent, built_in = ledger.last_round(), 0, known(settings.policy)
    agreed, recovered = ledger.admissions(), ledger.recoveries()
    yield from _wrong_recoveries(ledger)
    for number in range(1, last.round + 2):
        terms, bids = ledger.terms(number), ledger.bids(number)
        if number <= last.round and (terms is None or number not in rounds):
            yield f"round {number}: its record is missing"
        if terms is None:
            break
        lost = sum(each.amount for each in recovered if each.since <= number)
        if not _within(terms, spent + lost, budgets):
            yield f"round {number}: the money available does not follow from the budget"
        recorded = ledger.rules(number)
        rules = built_in or recorded or _apparent_rules(ledger, terms, settings)
        if rules.by_worth and recorded == _BEFORE_WORTH:
            rules = _BEFORE_WORTH
        yield from _wrong_terms(terms, bids, settings, rules, released=not recorded)
        auction = Auction(terms, bids)
        yield from _wrong_awards(auction, ledger.awards(number))
        if number <= last.round:
            yield from _wrong_payments(auction, ledger)
            valued = ledger.valuations(number)
            yield from _wrong_valuations(
                [valued[b.account] for b in bids if b.account in valued], agreed
            )
            spent += sum(payment.amount for payment in ledger.payments(number))
            if spent != rounds[number].spent:
                yield f"round {number}: its total should be {show(spent)}"
    for payment in ledger.payments():
        if not 1 <= payment.round <= last.round:
            yield f"round {payment.round}, {payment.account}: paid in a round never committed"


def _wrong_recoveries(ledger: Ledger) -> Iterator[str]:
    facts, entries = ledger.facts(), ledger.recoveries()
    for place, each in enumerate(entries):
        where, claim = f"round {each.round}, {each.account} (recoveries)", Claim.of(each)
        if claim.recovery(facts["run"], facts[KEY], place + 1, each.since) != each:
            yield f"{where}: it does not follow from signed evidence"
        if ledger.log.has(claim.last) or is_among(each, entries[:place]):
            yield f"{where}: that pay is in the books twice"


def _changed_settings(history: Sequence[Settings]) -> Iterator[str]:
    for number, settings in enumerate(history, 1):
        for key, old, new in forbidden_changes(history[0], settings):
            yield f"settings {number}: {key} is {new!r}, but began as {old!r}"


def _apparent_rules(ledger: Ledger, terms: Terms, settings: Settings) -> Rules:
    """For a user's own policy in a version 1 ledger, all that can be asked is that they stay."""
    first = ledger.terms(1) or terms
    return Rules(first.pricing, first.bids_count, terms.seats < settings.winners)


def _wrong_terms(
    terms: Terms, bids: Sequence[Bid], settings: Settings, rules: Rules, released: bool
) -> Iterator[str]:
    due = terms_of(terms.round, settings, rules, bids, terms.available)
    if released and terms != due:  # it set money aside even for those who declined a trial
        willing = [bid._replace(bid=0) for bid in bids]
        due = terms_of(terms.round, settings, rules, willing, terms.available)
    for name, found, value in zip(Terms._fields, terms, due, strict=True):
        if found != value:
            words = f"the auction's {name.replace('_', '-')} is {found}"
            yield f"round {terms.round}: {words}, but the settings give {value}"
    for bid in bids:
        if bid.bid < to_millionths(settings.min_bid):
            yield f"round {bid.round}, {bid.account}: its bid counts as less than min-bid"
        if bid.ceiling > to_millionths(settings.max_bid) and not rules.by_worth:
            yield f"round {bid.round}, {bid.account}: its ceiling is above max-bid"


def _within(terms: Terms, spent: int, budgets: set[float]) -> bool:
    if terms.available is None:
        return float("inf") in budgets
    return any(abs(max(budget * UNIT - spent, 0) - terms.available) < 1 for budget in budgets)


def _wrong_awards(auction: Auction, recorded: list[Award]) -> Iterator[str]:
    def words(award: Award | None) -> str:
        if award is None:
            return "no award"
        return f"an award for a bid of {show(award.bid)} that reserves {show(award.reserved)}"

    found, due = ({award.account: award for award in each} for each in (recorded, auction.awards))
    for account in sorted(found.keys() | due.keys()):
        if found.get(account) != due.get(account):
            yield (
                f"round {auction.terms.round}, {account}: the ledger has "
                f"{words(found.get(account))}, but the bids give {words(due.get(account))}"
            )


def _wrong_valuations(found: Iterable[Valuation], agreed: Mapping[str, Admission]) -> Iterator[str]:
    for each in found:
        if each.account in agreed and each.rows > agreed[each.account].rows:
            yield f"round {each.round}, {each.account}: it is valued for more rows than were agreed"
        if each.worth > each.rows * each.quality / each.overlap * (1 + 1e-9):
            yield f"round {each.round}, {each.account}: its worth is above rows × quality ÷ overlap"


def _wrong_payments(auction: Auction, ledger: Ledger) -> Iterator[str]:
    payments = ledger.payments(auction.terms.round)
    for award, payment in zip_longest(auction.awards, payments):
        if award is None or payment is None or award.account != payment.account:
            account = min(entry.account for entry in (award, payment) if entry)
            yield f"round {auction.terms.round}, {account}: its award and payment do not pair up"
    due = auction.prices(
        {p.account: p.noise_score for p in payments if p.noise_score and not p.failure},
        ledger.measures(auction.terms.round),
    )
    for payment in payments:
        if payment.amount != (amount := due.get(payment.account, 0)):
            yield (
                f"round {payment.round}, {payment.account}: "
                f"paid {show(payment.amount)}, but the rules give {show(amount)}"
            )
