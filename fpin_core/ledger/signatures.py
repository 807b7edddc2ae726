"""Whether the books hold exactly the entries that were signed, in the order that was signed."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from fpin_core.base.errors import FpinError
from fpin_core.ledger.endings import CHECKPOINT, read_checkpoint
from fpin_core.ledger.entries import BOOKS
from fpin_core.ledger.ledger import KEY, Ledger
from fpin_core.ledger.log import HASH_BYTES, entry_text, key_of
from fpin_core.ledger.merkle import Frontier, leaf_hash
from fpin_core.ledger.signing import Checkpoint, is_signed, time_text


def first_of(differences: Iterator[str]) -> str | None:
    try:
        return next(differences, None)
    except Exception as error:  # a damaged file can hold anything, in any column
        return f"an entry that cannot be read ({str(error).rstrip('.') or type(error).__name__})"


def first_altered(ledger: Ledger) -> str | None:
    """The first entry that is not as it was signed. Version 1 signed none."""
    signed = _differences(ledger) if ledger.version > 1 else ()
    return first_of(chain(signed, _cut_back(ledger), _state(ledger), ledger.damage()))


def refuse_altered(ledger: Ledger) -> None:
    """Nothing may be paid by such books, or added to them."""
    with ledger.transaction():
        refuse(ledger, first_altered(ledger))


def refuse(ledger: Ledger, difference: str | None) -> None:
    if difference:
        raise FpinError(f"The run in {ledger.path.parent} is wrong at {difference}.")


def _differences(ledger: Ledger) -> Iterator[str]:
    rows: dict[tuple[str, str], Sequence[Any]] = {}
    for book, row in ledger.rows():
        if rows.setdefault((book, key_of(book, row)), row) is not row:
            yield f"{entry_name(book, key_of(book, row))}: it is in the books twice"
    sizes = {each.size for each in ledger.log.checkpoints()}
    tree, roots, before = Frontier(), {}, "the start"
    for place, book, key, salt, hashes in ledger.log.leaves():
        if place != tree.size:
            yield f"entry {tree.size}, after {before}: it is missing from the log"
        before = entry_name(book, key)
        if (values := rows.pop((book, key), None)) is None:
            yield f"{before}: entry {place} of the log is missing from the books"
        found = tree.add(leaf_hash(salt + entry_text(place, book, values or ()).encode()))
        if found[0] != hashes[:HASH_BYTES]:
            yield f"{before}: it has been changed, or moved to entry {place}, since it was signed"
        if b"".join(found) != hashes:
            yield f"{before}: the log's hashes at entry {place} do not follow from its entries"
        if tree.size in sizes:
            roots[tree.size] = tree.root().hex(), before
    for book, key in rows:
        yield f"{entry_name(book, key)}: it is in the books, but not in the signed log"
    yield from _checkpoints(ledger, roots, tree.size, before)


def _checkpoints(
    ledger: Ledger, roots: dict[int, tuple[str, str]], size: int, last: str
) -> Iterator[str]:
    run, key = itemgetter("run", KEY)(ledger.facts())
    times, since = ledger.log.times(), 0
    for checkpoint in ledger.log.checkpoints():
        if checkpoint.size not in roots:
            yield f"entry {size}, after {last}: it is missing, for {checkpoint.size} were signed"
        root, name = roots[checkpoint.size]
        where = f"the checkpoint of entries {since} to {checkpoint.size - 1}, which end with {name}"
        if not checkpoint.is_signed or (checkpoint.run, checkpoint.key) != (run, key):
            yield f"{where}: its signature is not the operator's"
        if checkpoint.root != root:
            yield f"{where}: these are not the entries that it signed"
        time, signature = times.pop(checkpoint.size, ("", ""))
        if not is_signed(time_text(run, since, checkpoint.size, time), signature, key):
            yield f"{where}: its time is not as it was signed, or the one before it is missing"
        since = checkpoint.size
    if since != size or times or not size:
        yield f"the checkpoint after entry {since}, of a log that ends with {last}: it is missing"


def _state(ledger: Ledger) -> Iterator[str]:
    """It decides later scores and prices. Before version 3, it was not signed."""
    if ledger.version >= 3:
        state, signed = ledger.policy_state(), [each.sha256 for each in ledger.states()[-1:]]
        if signed != ([] if state is None else [hashlib.sha256(state).hexdigest()]):
            yield "the policy's state: it is not the one that was signed"


def _cut_back(ledger: Ledger) -> Iterator[str]:
    """`ledger` may be a copy, which the file on disk has outgrown since."""
    try:
        kept = read_checkpoint(ledger.path.parent)
    except (ValueError, TypeError):
        yield f"{CHECKPOINT}: it is damaged. If you trust the ledger, delete that file and resume"
        return
    if not kept or _has_signed(ledger, kept):
        return
    with Ledger(ledger.path) as live:
        if not _has_signed(live, kept):
            end = f"the end of the books, after round {live.last_round().round}"
            yield f"{end}: {CHECKPOINT} signs {kept.size} entries that they do not begin with"


def _has_signed(ledger: Ledger, checkpoint: Checkpoint) -> bool:
    return ledger.version > 1 and checkpoint in ledger.log.checkpoints()


def entry_name(book: str, key: str) -> str:
    """Such as "round 3, client-02 (payments)"."""
    try:
        parts = list(zip(BOOKS[book].kind._fields, json.loads(key), strict=False))
    except (LookupError, ValueError, TypeError):
        return f"{key} ({book})"
    words = [f"{field} {value}" if isinstance(value, int) else str(value) for field, value in parts]
    return f"{', '.join(words)} ({book})"
