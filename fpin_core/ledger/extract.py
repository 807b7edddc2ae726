"""The entries that an owner holds its receipts against: a whole ledger's, or just its own."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ValidationError

from fpin_core.base.errors import FpinError
from fpin_core.base.files import read_text
from fpin_core.ledger.entries import Award, Payment, Receipt, Recovery
from fpin_core.ledger.ledger import KEY, Ledger
from fpin_core.ledger.log import Proof, key_of
from fpin_core.ledger.merkle import has_grown
from fpin_core.ledger.signing import Checkpoint

Entry = TypeVar("Entry")


class Statement(BaseModel):
    """One account's entries, each with its proof. Of the others' it has only salted hashes.

    The operator cannot know which checkpoint a node holds, so `growth` has a proof from each.
    """

    version: Literal[1] = 1
    account: str
    checkpoint: Checkpoint
    entries: list[Proof]
    growth: dict[int, list[str]]

    @classmethod
    def of(cls, ledger: Ledger, account: str) -> Self:
        log, signed = ledger.log, ledger.log.checkpoint()
        places = {(book, key): place for place, book, key, *_ in log.leaves()}
        own = [row for row in ledger.rows() if getattr(row[1], "account", None) == account]
        entries = [log.proof(row, signed.size, places[row[0], key_of(*row)]) for row in own]
        growth = {each.size: log.growth(each.size, signed.size) for each in log.checkpoints()[:-1]}
        return cls(account=account, checkpoint=signed, entries=entries, growth=growth)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(read_text(path, "UTF-8"))
        except ValidationError as error:
            if error.errors()[0]["loc"] == ("version",):
                raise FpinError(f"{path} is from a newer fpin. Upgrade to read it.") from None
            raise FpinError(f"{path} is not a statement that fpin ledger --out wrote.") from None

    def faults(self) -> list[str]:
        found = [] if self.checkpoint.is_signed else ["its checkpoint is not signed"]
        if len({each.leaf for each in self.entries}) < len(self.entries):
            found.append("it has an entry twice")
        unproved = (each for each in self.entries if not each.leads_to(self.checkpoint))
        return found + [f"entry {each.fields()['place']} has no valid proof" for each in unproved]

    def begins_with(self, size: int, root: str) -> bool:
        path, last = [*map(bytes.fromhex, self.growth.get(size, ()))], self.checkpoint
        return has_grown(size, bytes.fromhex(root), last.size, bytes.fromhex(last.root), path)


@dataclass(frozen=True)
class Extract:
    """From a log of `size` entries. A ledger of version 1 has no `key`."""

    run: str
    key: str | None
    size: int
    entries: list[Any]
    begins_with: Callable[[int, str], bool]

    @classmethod
    def of_ledger(cls, ledger: Ledger) -> Self:
        facts, entries = ledger.facts(), [entry for _, entry in ledger.rows()]
        return cls(facts["run"], facts.get(KEY), len(ledger.log), entries, ledger.log.begins_with)

    @classmethod
    def of_statement(cls, statement: Statement) -> Self:
        signed, entries = statement.checkpoint, [each.row() for each in statement.entries]
        return cls(signed.run, signed.key, signed.size, entries, statement.begins_with)

    def own(self, kind: type[Entry], account: str) -> list[Entry]:
        of_kind: list[Any] = [each for each in self.entries if type(each) is kind]
        return [each for each in of_kind if each.account == account]

    def receipts(self, account: str) -> list[Receipt]:
        """With the recovered ones."""
        bids = {each.round: each.bid for each in self.own(Award, account)}
        paid = sorted(each for each in self.own(Payment, account) if each.round in bids)
        found = [Receipt(n, p.round, bids[p.round], *p[2:4]) for n, p in enumerate(paid, 1)]
        return found + [each.receipt for each in self.own(Recovery, account)]
