import csv
import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from fpin_core.base.money import exact, show
from fpin_core.ledger import migrations
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.log import Log

from forgery import as_version_1, execute, sign_anew, unlock
from support import books, fail_once, ledger, run


def test_amounts_are_shown_exactly():
    assert [show(n) for n in (0, 1, 1_500_000, 10**15 + 1)] == [
        "0.00",
        "0.000001",
        "1.50",
        "1000000000.000001",
    ]
    assert [str(exact(n, aligned=True)) for n in (0, 1, 2_000_000)] == [
        "0.000000",
        "0.000001",
        "2.000000",
    ]


def test_every_format_lists_the_same_payments(fpin):
    summary = run()
    listed = json.loads(fpin("ledger", "run", "--format", "json"))
    assert list(listed[0]) == ["round", "account", "bid", "payment"]
    rows = list(csv.DictReader(fpin("ledger", "run", "--format", "csv").splitlines()))
    assert [float(row["payment"]) for row in rows] == [row["payment"] for row in listed]
    assert float(sum(Decimal(row["payment"]) for row in rows)) == summary.total_paid
    assert len(listed) == 8 + 3 * 3 == len(fpin("ledger", "run").splitlines()) - 3


def test_a_statement_gives_one_accounts_awards_with_reasons(fpin):
    best = max(run().clients, key=lambda client: client.times_selected)
    shown = fpin("ledger", "run", "--account", best.account, "--format", "csv")
    rows = list(csv.DictReader(shown.splitlines()))
    assert sum(float(row["payment"]) for row in rows) == pytest.approx(best.paid)
    assert [row["reason"][:7] for row in rows] == [
        "A trial",
        *["Ranked "] * (best.times_selected - 1),
    ]
    assert "Unknown account" in fpin("ledger", "run", "--account", "nobody", fails=True)


@pytest.mark.parametrize("statement", ["UPDATE payments SET amount = 1", "DELETE FROM bids"])
def test_the_ledger_is_append_only(statement):
    run()
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        execute(statement)


def test_committing_a_round_twice_pays_once():
    run()
    before = books()
    with Ledger.of(Path("run")) as open_ledger:
        open_ledger.commit_round(open_ledger.last_round(), open_ledger.payments(4), [], b"")
    assert books() == before


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("payments", "UPDATE payments SET amount = amount + 1"),
        ("payments", "DELETE FROM payments"),
        ("awards", "UPDATE awards SET reserved = reserved + 1"),
        ("awards", "DELETE FROM awards"),
        ("bids", "UPDATE bids SET bid = bid + 1"),
    ],
)
def test_verify_names_an_entry_against_the_rules_even_if_it_is_signed(fpin, table, change):
    run()
    assert "Verified" in fpin("ledger", "run", "--verify")
    account = ledger().awards(3)[0].account
    unlock()
    execute(f"{change} WHERE round >= 3 AND account = '{account}'")
    sign_anew()
    assert "round 3, client-" in (message := fpin("ledger", "run", "--verify", status=1))
    assert table == "bids" or account in message
    assert "signed" not in message


def test_a_ledger_from_a_newer_release_or_a_broken_one_is_refused(fpin):
    assert "holds no run" in fpin("ledger", "run", fails=True)
    run()
    execute("PRAGMA user_version = 99")
    assert "newer fpin" in fpin("ledger", "run", fails=True)
    Path("run/ledger.sqlite").write_text("not a database, though long enough to look like one")
    assert "Cannot open" in fpin("ledger", "run", fails=True)


def layout():
    with closing(sqlite3.connect("run/ledger.sqlite")) as db:
        return migrations.version_of(db), db.execute("SELECT * FROM sqlite_master").fetchall()


def test_a_reader_leaves_version_1_as_it_is_and_a_resume_signs_it_and_says_so(fpin):
    run("whole", rounds=5)
    run()
    as_version_1()
    before = Path("run/ledger.sqlite").read_bytes()
    assert "Up to round 4, the first release left it unsigned" in fpin(
        "ledger", "run", "--verify", "--first-release"
    )
    assert "client-01" in fpin("owed", "run")
    assert ledger().measures() == []
    assert Path("run/ledger.sqlite").read_bytes() == before
    fpin("resume", "run", "--set", "rounds=5")
    assert layout()[0] == 3
    assert books() == books("whole")
    verdict = fpin("ledger", "run", "--verify")
    assert "entries are signed" in verdict
    assert "Up to round 4, the first release left it unsigned" in verdict
    unlock()
    execute("UPDATE bids SET samples = 1 WHERE round = 2")
    assert "round 2, client-00 (bids)" in fpin("ledger", "run", "--verify", status=1)


def test_a_migration_that_is_cut_short_changes_nothing(monkeypatch):
    run()
    as_version_1()
    before = layout()
    fail_once(monkeypatch, Log, "append", KeyboardInterrupt, at=1, after=True)
    with pytest.raises(KeyboardInterrupt):
        run(resume=True)
    assert layout() == before
