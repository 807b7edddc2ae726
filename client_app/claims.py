"""What a node holds of a log that the operator's books no longer have."""

import sqlite3
from collections.abc import Mapping

from client_app.receipts import proof_in
from fpin_core.ledger.recovery import Claim, Signed
from fpin_core.ledger.signing import Checkpoint


def last_kept(db: sqlite3.Connection, run: str, roots: Mapping[int, str]) -> int:
    """The size of the node's last checkpoint that is among the operator's `roots`."""
    held = db.execute("SELECT size, root FROM checkpoints WHERE run = ?", [run])
    return max((size for size, root in held if roots.get(size) == root), default=0)


def first_after(db: sqlite3.Connection, run: str, kept: int) -> int:
    query = "SELECT min(size) FROM checkpoints WHERE run = ? AND size > ?"
    return db.execute(query, [run, kept]).fetchone()[0] or 0


def claims_after(db: sqlite3.Connection, run: str, account: str, kept: int) -> list[Claim]:
    """For each award of which anything was proved under a later checkpoint."""
    query = """SELECT round, book, c.*, entry, salt, path FROM proofs JOIN checkpoints AS c
        USING (run, size) WHERE run = ? AND account = ? ORDER BY round"""
    held: dict[tuple[int, str], Signed] = {
        (round, book): (Checkpoint(*more[:5]), proof_in(more[5:]))
        for round, book, *more in db.execute(query, [run, account])
    }
    awards = {round: each for (round, book), each in held.items() if book == "awards"}
    claims = [Claim(award, held.get((round, "payments"))) for round, award in awards.items()]
    query = "SELECT entry, salt, path FROM recoveries WHERE run = ? AND size > ? ORDER BY number"
    again = [Claim.of(proof_in(row).row()) for row in db.execute(query, [run, kept])]
    return again + [each for each in claims if (each.payment or each.award)[0].size > kept]


def forget_after(db: sqlite3.Connection, run: str, kept: int, rounds_run: int) -> None:
    """Only in a transaction that also keeps proof of every claim."""
    lost = "SELECT round FROM proofs WHERE run = :run AND size > :kept AND book = 'payments'"
    values = {"run": run, "kept": kept, "rounds": rounds_run}
    db.execute(f"DELETE FROM receipts WHERE run = :run AND round IN ({lost})", values)
    for table in ("proofs", "recoveries", "checkpoints"):
        db.execute(f"DELETE FROM {table} WHERE run = :run AND size > :kept", values)
    db.execute("DELETE FROM losses WHERE run = :run AND round > :rounds", values)
    db.execute("DELETE FROM bids WHERE run = :run AND round > :rounds + 1", values)


def unmet(db: sqlite3.Connection, run: str, claims: list[Claim]) -> list[Claim]:
    """Those that the node now has no proof of, as they were or as recoveries."""
    query = "SELECT entry, salt, path FROM {} WHERE run = ?"
    leaves = {proof_in(row).leaf for row in db.execute(query.format("proofs"), [run])}
    recovered = [proof_in(row).row() for row in db.execute(query.format("recoveries"), [run])]

    def is_met(claim: Claim) -> bool:
        due = claim.recovery(run, claim.award[0].key)
        return claim.last.leaf in leaves or bool(due and due[1:8] in (r[1:8] for r in recovered))

    return [each for each in claims if not is_met(each)]
