"""No change to a run folder passes --verify."""

import json
import random
import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fpin_cli.main import main
from fpin_core.ledger.entries import BOOKS
from fpin_core.ledger.ledger import KEY
from fpin_core.ledger.log import key_of
from fpin_core.ledger.signatures import entry_name
from fpin_core.ledger.verify import first_difference

from forgery import as_version_1, cut_back, execute, sign_anew, unlock
from nodes import Node, deploy
from support import ledger, run


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A deployment with an entry in every book."""
    with chdir(top := tmp_path_factory.mktemp("books")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLWR_HOME", str(top))
        nodes = [*map(Node, range(5)), Node(5, data="nowhere.csv")]
        deploy(nodes, policy="fpin-plus", budget=500, test_data="digits", currency="EUR")
        execute("INSERT INTO measures SELECT round, account, 'length', 1.5 FROM awards LIMIT 3")
        execute("INSERT INTO valuations SELECT 1, account, rows, 1, 1, 2, 50 FROM admissions")
        unlock()
        sign_anew()
        for name in {ledger().labels()[each.account] for each in ledger().payments(1)}:
            settle = ["settle", "run", "--account", name, f"--reference={name}"]
            assert not main([*settle, "--amount=1"])
            assert not main([*settle, "--reverse"])
        assert {book for book, _ in ledger().rows()} == BOOKS.keys() - {"recoveries"}
    return top / "run"


@pytest.fixture
def finished(original):
    shutil.copytree(original, "run")
    assert first_difference(ledger()) is None


def altered(value):
    if isinstance(value, bytes):
        return value[:-1] + bytes([value[-1] ^ 1])
    return 0 if value is None else value + ("0" if isinstance(value, str) else 1)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    table=st.sampled_from([*sorted(BOOKS.keys() - {"recoveries"}), "log", "checkpoints", "times"]),
    data=st.data(),
)
def test_any_entry_that_is_changed_removed_moved_or_repeated_is_named(finished, table, data):
    books = ledger()
    db, named = books._db, None
    columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
    row = data.draw(st.sampled_from(db.execute(f"SELECT * FROM {table}").fetchall()))
    where = " AND ".join(f"{name} IS ?" for name in columns)
    if table in BOOKS:
        named = entry_name(table, key_of(table, row))
    db.execute("PRAGMA ignore_check_constraints = ON")
    action = data.draw(
        st.sampled_from(["change", "remove", "move", "repeat"][: 4 if table in BOOKS else 2])
    )
    if action == "change":
        place = data.draw(st.integers(0, len(columns) - 1))
        values = [altered(row[place]), *row]
        db.execute(f"UPDATE OR REPLACE {table} SET {columns[place]} = ? WHERE {where}", values)
    elif action == "remove":
        db.execute(f"DELETE FROM {table} WHERE {where}", row)
    elif action == "repeat":
        db.execute(f"CREATE TABLE keyless AS SELECT * FROM {table}")
        db.executescript(f"DROP TABLE {table}; ALTER TABLE keyless RENAME TO {table}")
        db.execute(f"INSERT INTO {table} SELECT * FROM {table} WHERE {where}", row)
    else:
        query = "SELECT place FROM log WHERE book = ? AND key = ?"
        (one,) = db.execute(query, [table, key_of(table, row)]).fetchone()
        other = data.draw(st.integers(0, len(books.log) - 1).filter(lambda n: n != one))
        for old, new in ((one, -1), (other, one), (-1, other)):
            db.execute("UPDATE log SET place = ? WHERE place = ?", [new, old])
        query = "SELECT book, key FROM log WHERE place = ?"
        named = entry_name(*db.execute(query, [min(one, other)]).fetchone())
    found = first_difference(books)
    assert found
    assert "cannot be read" not in found
    # A changed key can take another entry's place, and then the earlier of the two is named.
    assert not named or found.startswith(named) or (action == "change" and place < 2)


def pay_the_bids():
    execute(
        "UPDATE auctions SET pricing = 'bid'",
        "UPDATE awards SET reserved = bid",
        "UPDATE payments AS p SET amount ="
        " (SELECT bid FROM awards WHERE (round, account) = (p.round, p.account))",
        "UPDATE rounds AS r SET spent = (SELECT total(amount) FROM payments WHERE round<=r.round)",
    )


def call_one_late():
    [(account, amount)] = execute("SELECT account, amount FROM payments WHERE round = 4 LIMIT 1")
    execute(
        "UPDATE payments SET amount = 0, failure = 'no reply by the deadline', noise_score = NULL"
        f" WHERE round = 4 AND account = '{account}'",
        f"UPDATE rounds SET spent = spent - {amount} WHERE round = 4",
    )


def swap_the_model():
    Path("run/model.pt").write_bytes(b"another model")


@pytest.mark.parametrize(
    ("forge", "as_it_is", "signed_anew"),
    [
        (pay_the_bids, "round 1 (auctions)", "pricing is bid, but the settings give critical"),
        (call_one_late, "(payments): it has been changed", "summary.json: total_paid"),
        (lambda: cut_back(3), "checkpoint.json signs", "summary.json: it is of round 4"),
        (swap_the_model, "model.pt", "model.pt"),
    ],
)
def test_forgeries_that_keep_the_sums_right_are_found(fpin, forge, as_it_is, signed_anew):
    run(policy="fpin-plus")
    unlock()
    forge()
    assert as_it_is in fpin("ledger", "run", "--verify", status=1)
    sign_anew()
    assert signed_anew in fpin("ledger", "run", "--verify", status=1)
    as_version_1()
    assert signed_anew in fpin("ledger", "run", "--verify", status=1)


@pytest.mark.parametrize(
    ("change", "named"),
    [("theta = 2", "theta"), ("seats = 2", "seats"), ("bids_count = 0", "bids-count")],
)
def test_an_auctions_terms_must_be_the_settings(fpin, finished, change, named):
    execute(f"UPDATE auctions SET {change} WHERE round = 2")
    sign_anew()
    assert f"round 2: the auction's {named}" in fpin("ledger", "run", "--verify", status=1)


def keep_an_older_checkpoint():
    fields = json.loads(Path("run/checkpoint.json").read_text())
    older = ledger().log.checkpoints()[0]._asdict()
    Path("run/checkpoint.json").write_text(json.dumps(fields | older))


def edit_summary(change):
    summary = json.loads(Path("run/summary.json").read_text())
    change(summary)
    Path("run/summary.json").write_text(json.dumps(summary, indent=4), newline="\r\n")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda: edit_summary(lambda s: s["metrics"].update(auc=1)), "changed since it was signed"),
        (lambda: edit_summary(lambda s: s["clients"][0].update(paid=1e3)), "paid is 1000.0"),
        (lambda: edit_summary(lambda s: s.pop("clients")), "summary.json: it is damaged"),
        (Path("run/summary.json").unlink, "summary.json: it is missing"),
        (Path("run/model.pt").unlink, "model.pt: it is missing"),
        (lambda: Path("run/checkpoint.json").write_text("{}"), "checkpoint.json: it is damaged"),
        (Path("run/checkpoint.json").unlink, "checkpoint.json: it is missing"),
        (keep_an_older_checkpoint, "checkpoint.json: it is damaged"),
        (lambda: Path("run/settings.toml").write_text("winners = 4"), "settings.toml"),
    ],
)
def test_the_files_beside_the_books_must_be_theirs(fpin, finished, change, named):
    edit_summary(lambda summary: None)
    assert "Verified" in fpin("ledger", "run", "--verify")
    change()
    assert named in fpin("ledger", "run", "--verify", status=1)


def test_altered_books_are_neither_paid_by_nor_added_to(fpin, finished):
    call_one_late()
    settle = ("settle", "run", "--account=owner-0", "--amount=1", "--reference=b")
    for command in (("owed", "run"), settle):
        assert "round 4" in fpin(*command, fails=True)
    shutil.rmtree("run")
    run()
    unlock()
    call_one_late()
    assert "round 4" in fpin("resume", "run", "--set=rounds=5", fails=True)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM rounds",
        "DELETE FROM settings",
        "DELETE FROM facts",
        "DELETE FROM auctions",
        "UPDATE payments SET amount = x'00'",
        "UPDATE bids SET score = 'high'",
        "UPDATE settings SET json = '['",
        "UPDATE auctions SET pricing = 'free'",
        "DROP TABLE awards",
        "PRAGMA user_version = 1",
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_ledger_gets_a_message(finished, damage, version, capsys):
    if version == 1:
        as_version_1()
    execute(damage if version == 2 else damage.replace("= 1", "= 2"))
    assert main(["ledger", "run", "--verify"]) in (1, 2)
    assert len(capsys.readouterr().err.splitlines()) == 1
    for command in (["ledger", "run", "--account=owner-0"], ["owed", "run"]):
        assert main(command) in (0, 2)


def test_a_schema_that_is_not_even_text_gets_a_message(fpin, finished):
    path = Path("run/ledger.sqlite")
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE times", b"CREATE TABL\xc5 times"))
    assert "ledger.sqlite" in fpin("ledger", "run", "--verify", fails=True)


def test_flipped_bytes_get_a_message_or_change_nothing_that_is_read(finished):
    path, rng, found = Path("run/ledger.sqlite"), random.Random(0), 0
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DELETE FROM policy_state; PRAGMA page_size = 512; VACUUM")
    whole, rows = path.read_bytes(), list(ledger().rows())
    for _ in range(60):
        content = bytearray(whole)
        content[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        path.write_bytes(content)
        found += bool(status := main(["ledger", "run", "--verify"]))
        assert status or list(ledger().rows()) == rows
    assert found > 20


def test_a_seeded_run_repeats_its_signed_log_but_not_its_times():
    run("one"), run("other")
    assert ledger("one").log.checkpoints() == ledger("other").log.checkpoints()
    assert ledger("one").log.times() != ledger("other").log.times()


def test_the_operators_key_lasts_from_run_to_run_and_stays_out_of_the_run_folder(fpin):
    nodes, usual = [Node(0)], Path(".flwr/fpin-signing.key")
    deploy(nodes, rounds=1), deploy(nodes, rounds=1, out="next")
    assert ledger().facts()[KEY] == ledger("next").facts()[KEY]
    assert usual.stat().st_mode & 0o077 == 0
    secret = usual.read_bytes().splitlines()[1]
    assert not any(secret in file.read_bytes() for file in Path("run").rglob("*.*"))
    usual.rename("moved.key")
    settle = ("settle", "run", "--account=owner-0", "--amount=1", "--reference=a")
    assert "Cannot read the operator's key" in fpin(*settle, fails=True)
    assert "not an Ed25519" in fpin(*settle, "--signing-key=run/secret", fails=True)
    deploy([Node(1)], rounds=1, out="other")  # makes a new key
    assert "not the key that signed" in fpin(*settle, fails=True)
    fpin(*settle, "--signing-key=moved.key")
    grid = deploy(nodes, rounds=2, resume=True, signing_key=str(Path("moved.key").absolute()))
    assert nodes[0].failures() == [None, None]
    assert "moved.key" not in repr(grid.sent)
    assert ledger().facts()[KEY] in fpin("ledger", "run", "--verify")


def test_books_without_signatures_verify_only_if_the_user_says_that_they_are_old(fpin):
    run()
    as_version_1()
    assert "has no signatures" in fpin("ledger", "run", "--verify", status=1)
    assert "Verified" in fpin("ledger", "run", "--verify", "--first-release")


@pytest.mark.parametrize(
    "change", ["UPDATE policy_state SET state = x'00'", "DELETE FROM policy_state"]
)
def test_the_policys_state_is_signed_too(fpin, change):
    run()
    execute(change)
    assert "the policy's state" in fpin("ledger", "run", "--verify", status=1)
    assert "the policy's state" in fpin("resume", "run", "--set=rounds=5", fails=True)
