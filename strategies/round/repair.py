"""After a restore: entering the pay that a node can prove, and that the books have lost."""

from logging import WARNING

from flwr.common import log

from fpin_core.base.errors import printable
from fpin_core.base.money import show
from fpin_core.ledger.entries import REOPENED, Account
from fpin_core.ledger.ledger import KEY, Ledger
from fpin_core.ledger.recovery import is_among
from fpin_core.protocol.messages import Claims, Restoration


def recover(ledger: Ledger, member: Account, found: Claims) -> None:
    """Nothing, unless the books part from the node's where they were reopened.

    Elsewhere they have been rewritten, and the node will say so.
    """
    if not any(found.kept <= size < found.first_lost for size in ledger.reopenings()):
        return
    with ledger.writing():
        facts, entries = ledger.facts(), ledger.recoveries()
        before, since = len(entries), ledger.next_auction()
        for claim in found.claims:
            entry = claim.recovery(facts["run"], facts[KEY], len(entries) + 1, since)
            is_own = entry and entry.account == member.account
            if entry and is_own and not (ledger.log.has(claim.last) or is_among(entry, entries)):
                entries.append(entry)
        if new := entries[before:]:
            ledger.append([member], unless_there=True)
            ledger.append(new)
            name, total = printable(member.label), show(sum(each.amount for each in new))
            log(WARNING, "%s has proved %s of pay that the books had lost.", name, total)


def restoration(ledger: Ledger, lost: str, found: Claims, size: int) -> Restoration:
    """What the node needs to go on with the log's first `size` entries."""
    later = [f"{REOPENED} {each}" for each in ledger.reopenings() if each >= found.kept]
    proof = ledger.proof("facts", later[:1], size) if later else None
    return Restoration(lost=lost, kept=found.kept, reopening=proof)
