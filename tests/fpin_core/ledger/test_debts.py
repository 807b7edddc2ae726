import csv
import json
import re
import shutil
from collections import Counter
from contextlib import chdir
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpin_core.base.currency import Currency
from fpin_core.ledger import log, settling
from fpin_core.ledger.debts import Debt, Earning, Transfer

from forgery import as_version_1, execute
from nodes import Node, deploy
from support import fail_once, ledger, run

RUNS = {"jan": (0, 1, 2), "feb": (1, 2, 3), "mar": (2, 3, 0)}
HOSTILE = '=cmd|"<script>alert(1)</script>/../x'


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Three runs with overlapping members, in January, February and March."""
    with chdir(top := tmp_path_factory.mktemp("runs")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLWR_HOME", str(top))
        nodes = [Node(n, cost=1.234567 + n / 7) for n in range(4)]
        nodes[3].name = HOSTILE
        for month, (out, members) in enumerate(RUNS.items(), 1):
            now = datetime(2025, month, 28, 23, 59, tzinfo=UTC)
            patch.setattr(log, "datetime", type("At", (datetime,), {"now": lambda _, t=now: t}))
            deploy([nodes[n] for n in members], out=out, winners=2, rounds=3, currency="eur")
    return top


@pytest.fixture
def owed(original, fpin):
    for name in RUNS:
        shutil.copytree(original / name, name)

    def call(*more, runs=RUNS):
        text = fpin("owed", *runs, "--format=json", *more)
        return {row["name"]: row for row in json.loads(text, parse_float=Decimal)}

    return call


def settle(name, amount, reference, runs=RUNS):
    return "settle", *runs, f"--account={name}", f"--amount={amount}", f"--reference={reference}"


def in_the_ledgers(entries):
    totals = Counter()
    for books in map(ledger, RUNS):
        for each in entries(books):
            totals[books.labels()[each.account]] += Decimal(each.amount).scaleb(-6)
    return totals


def test_three_runs_partly_settled_agree_with_the_ledgers_to_the_last_cent(fpin, owed):
    assert list(owed()["owner-0"]) == ["account", "name", "earned", "settled", "owed"]
    fpin(*settle("owner-2", owed()["owner-2"]["owed"], "all"))
    fpin(*settle("owner-1", "1.50", "all"), "--batch")
    fpin(*settle("owner-1", "0.01", "more", runs=["feb"]))
    earned = in_the_ledgers(lambda books: books.payments())
    settled = in_the_ledgers(lambda books: books.settlements())
    assert settled["owner-1"] == Decimal("1.51")
    assert any(total % Decimal("0.01") for total in earned.values())
    assert owed().keys() == earned.keys()
    for name, row in owed().items():
        assert 0 <= earned[name] - row["earned"] < Decimal("0.01")
        assert (row["settled"], row["owed"]) == (settled[name], row["earned"] - settled[name])
    for name in RUNS:
        assert owed(runs=[name])["owner-2"]["owed"] == 0
        assert "Verified" in fpin("ledger", name, "--verify")


def test_months_add_up_to_the_whole_and_each_opens_as_the_last_closed(fpin, owed):
    fpin(*settle("owner-2", "1", "a"), "--date=2025-02-01")
    months = [owed(f"--from=2025-0{n}-01", f"--to=2025-0{n}-28") for n in (1, 2, 3)]
    assert [month["owner-2"]["settled"] for month in months] == [0, 1, 0]
    assert months[0][HOSTILE]["earned"] == months[2]["owner-1"]["earned"] == 0
    for name, whole in owed().items():
        assert sum(month[name]["earned"] for month in months) == whole["earned"]
        closing = [month[name]["owed"] for month in months]
        assert [*(month[name]["opening"] for month in months), whole["owed"]] == [0, *closing]


@given(
    amounts=st.lists(st.tuples(st.integers(0, 9), st.integers(1, 3_000_000)), max_size=30),
    code=st.sampled_from(["EUR", "JPY", "KWD", ""]),
)
def test_paying_what_is_owed_each_day_loses_nothing_and_never_overpays(amounts, code):
    days = [date(2025, 1, 1) + timedelta(n) for n in range(10)]
    earnings = [Earning(days[day], "run", 1, amount) for day, amount in amounts]
    debt, paid = Debt("a", "a", currency := Currency.of(code), earnings), 0
    for day in days:
        paid += (due := debt.balance(day, day).owed)
        debt.transfers.add(Transfer(day, str(day), (("run", due),)))
        assert due % currency.unit == 0
        assert 0 <= sum(e.amount for e in earnings if e.day <= day) - paid < currency.unit


def test_a_reference_is_recorded_once_and_a_mistake_records_nothing(fpin, owed):
    assert "Recorded: 2.00 EUR" in fpin(*settle("owner-2", "2", "SEPA 17"))
    before = owed()
    for command, message in [
        (settle("owner-2", "2.00", " sepa  17"), "a reference of its own"),
        ((*settle("owner-2", "3", "SEPA 17"), "--batch"), "a reference of its own"),
        (settle("owner-1", "1", "SEPA 17"), "add --batch"),
        (("settle", *RUNS, "--account=owner-2", "--reference=b"), "Give the --amount"),
        (settle("owner-2", "1000", "b"), "less than 1000.00 EUR"),
        (settle("owner-2", "0.001", "b"), "at most 2 decimals"),
        *((settle("owner-2", bad, "b"), "above zero") for bad in ("1,50", "0.0", "-1", "nan", "")),
        (settle("owner-9", "1", "b"), "Unknown account"),
        (settle("owner-2", "1", " "), "A reference"),
        ((*settle("owner-2", "1", "b"), "--date=01/02/2025"), "2026-01-31"),
        ((*settle("owner-2", "1", "b"), "--date=2999-01-01"), "in the future"),
        ((*settle("owner-2", "1", "b"), "--date=2024-01-01"), "On 2024-01-01 these runs owed"),
        ((*settle("owner-2", "1", "b"), "--currency=USD"), "cannot be added up"),
        (settle("owner-2", "1", "b", runs=["jan", "nowhere"]), "holds no run"),
    ]:
        assert message in fpin(*command, fails=True)
    assert owed() == before


def test_a_settlement_cut_short_between_runs_counts_once(fpin, owed, monkeypatch):
    command = settle("owner-2", owed()["owner-2"]["owed"], "a")
    fail_once(monkeypatch, settling, "write_checkpoint", KeyboardInterrupt, at=4)
    assert "Repeat this command" in fpin(*command, status=130)
    assert [len(ledger(name).settlements()) for name in RUNS] == [1, 0, 0]
    assert owed()["owner-2"]["owed"] == 0
    fpin(*command)
    assert "a reference of its own" in fpin(*command, fails=True)
    assert [len(ledger(name).settlements()) for name in RUNS] == [1, 1, 1]
    assert owed()["owner-2"]["owed"] == 0


def reverse(name, reference, runs=RUNS):
    return "settle", *runs, f"--account={name}", f"--reference={reference}", "--reverse"


def test_a_reversal_restores_the_debt_from_its_own_date_and_keeps_both_entries(fpin, owed):
    before = owed()
    fpin(*settle("owner-2", whole := before["owner-2"]["owed"], "Typo"), "--date=2025-04-01")
    for command, message in [
        (reverse("owner-2", "other"), "no settlement 'other'"),
        (reverse("owner-1", "typo"), "no settlement 'typo' for owner-1"),
        (reverse("owner-2", "typo", runs=["jan"]), "covers 3 runs"),
        ((*reverse("owner-2", "typo"), "--amount=1"), "Reverse all of it"),
        ((*reverse("owner-2", "typo"), "--date=2025-03-31"), "before that"),
    ]:
        assert message in fpin(*command, fails=True)
    assert f"Reversed: {whole} EUR" in fpin(*reverse("owner-2", "typo"), "--date=2025-05-01")
    assert owed() == before
    assert owed("--to=2025-04-30")["owner-2"]["owed"] == 0
    assert owed("--from=2025-05-01")["owner-2"]["settled"] == -whole
    assert "was reversed on 2025-05-01" in fpin(*reverse("owner-2", "typo"), fails=True)
    assert "a reference of its own" in fpin(*settle("owner-2", whole, "typo"), fails=True)
    fpin(*settle("owner-2", whole, "right"))
    for name in RUNS:
        assert (len(ledger(name).settlements()), len(ledger(name).reversals())) == (2, 1)
        assert owed(runs=[name])["owner-2"]["owed"] == 0
        assert "Verified" in fpin("ledger", name, "--verify")


def test_a_reversal_cut_short_between_runs_counts_in_full(fpin, owed, monkeypatch):
    before = owed()
    fpin(*settle("owner-2", before["owner-2"]["owed"], "a"))
    fail_once(monkeypatch, settling, "write_checkpoint", KeyboardInterrupt, at=4)
    fpin(*reverse("owner-2", "a"), status=130)
    assert sum(len(ledger(name).reversals()) for name in RUNS) == 1
    assert owed() == before
    fpin(*reverse("owner-2", "a"))
    assert [len(ledger(name).reversals()) for name in RUNS] == [1, 1, 1]


def test_a_statement_has_a_number_a_date_both_parties_and_a_currency(fpin, owed):
    def heading(*more):
        owed("--statements=s", *more)
        text = next(Path("s").glob("owner-2-*")).read_text()
        table = re.search(r'id="heading">(.*?)</table>', text, re.S)[1]
        return dict(re.findall(r"<tr><td>(.*?)<td.*?>([^<\n]*)", table))

    first = heading("--payer=Fish & Sons")
    assert (first["Payer"], first["Payee"], first["Currency"]) == (
        "Fish &amp; Sons",
        "owner-2",
        "EUR",
    )
    assert first["Date"] == str(datetime.now(UTC).date())
    assert ledger("mar").log.checkpoint().key[:16] in heading()["Payer"]
    assert heading()["Statement number"] == first["Statement number"]
    fpin(*settle("owner-2", "1", "a"))
    assert heading()["Statement number"] != first["Statement number"]


def test_no_run_is_counted_twice_or_in_another_currency(fpin, owed):
    assert owed(runs=["jan", "./jan/"]) == owed(runs=["jan"])
    shutil.copytree("jan", "backup")
    assert "copies of one run" in fpin("owed", "jan", "backup", fails=True)
    run("plain"), run("yen", currency="JPY")
    assert "is a simulation" in fpin("owed", "jan", "yen", fails=True)
    assert "add --currency JPY" in fpin("owed", "plain", "yen", fails=True)
    assert "Unknown currency 'yen'" in fpin("owed", "plain", "--currency=yen", fails=True)
    assert "is after" in fpin("owed", "jan", "--from=2025-02-01", "--to=2025-01-01", fails=True)
    exact = owed(runs=["plain"])["client-00"]["earned"]
    assert float(exact) == run("same").clients[0].paid
    assert owed("--currency=JPY", runs=["plain", "yen"])["client-00"]["earned"] == int(2 * exact)


def test_version_1_is_undated_and_is_signed_when_it_is_first_settled(fpin, owed):
    before = owed()
    as_version_1("mar")
    as_it_was = Path("mar/ledger.sqlite").read_bytes()
    assert "less than" in fpin(*settle("owner-0", "999", "a"), fails=True)
    assert Path("mar/ledger.sqlite").read_bytes() == as_it_was
    assert owed("--to=2024-12-31")["owner-0"]["earned"] == owed(runs=["mar"])["owner-0"]["earned"]
    fpin(*settle("owner-0", before["owner-0"]["owed"], "a"))
    before["owner-0"] |= {"settled": before["owner-0"]["earned"], "owed": 0}
    assert owed() == before
    assert "left it unsigned" in fpin("ledger", "mar", "--verify")
    assert ledger("mar").log.checkpoint().key == ledger("jan").log.checkpoint().key
    as_version_1("feb")
    execute("UPDATE payments SET amount = 10 * amount", out="feb")
    assert "but the rules give" in fpin("owed", "feb", fails=True)


def test_two_transfers_that_share_a_reference_keep_their_own_dates(fpin, owed):
    fpin(*settle("owner-2", "1", "fees", runs=["mar"]))
    fpin(*settle("owner-2", "0.5", "fees", runs=["jan"]), "--date=2025-01-31")
    assert owed("--to=2025-12-31")["owner-2"]["settled"] == Decimal("0.5")
    assert owed()["owner-2"]["settled"] == Decimal("1.5")
    assert "Several transfers" in fpin(*reverse("owner-2", "fees"), fails=True)
    fpin(*reverse("owner-2", "fees", runs=["mar"]))
    assert owed()["owner-2"]["settled"] == Decimal("0.5")


def test_each_owner_gets_a_statement_of_its_own_and_names_stay_text(fpin, owed):
    fpin(*settle(HOSTILE, "1", "<b>ref"))
    rows = list(csv.DictReader(fpin("owed", *RUNS, "--format=csv", "--statements=s").splitlines()))
    assert rows[0]["name"] == f"'{HOSTILE}"
    pages = [file.read_text() for file in Path("s").iterdir()]
    for row in rows:
        [page] = [each for each in pages if row["account"] in each]
        assert f"{row['owed']} EUR" in page
        assert "<script" not in page
        assert ("&lt;b&gt;ref" in page) == (row is rows[0])
