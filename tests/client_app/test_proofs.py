"""A node that takes nothing on trust."""

import json
import shutil
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import pytest

from client_app.node_config import NodeConfig
from client_app.own_site import OwnSite
from client_app.receipts import ReceiptBook
from fpin_core.base.errors import FpinError
from fpin_core.base.node_keys import account_of
from fpin_core.config.settings import Settings
from fpin_core.ledger.entries import Admission
from fpin_core.ledger.ledger import KEY
from fpin_core.ledger.log import entry_text
from fpin_core.protocol.member_file import key_in
from fpin_core.protocol.messages import DISTRUSTED, request_in
from server_app.link.folder import prepare
from strategies.transport.broadcast import REMOVED
from strategies.transport.roster import Roster

from forgery import as_version_1, execute, sign_anew, unlock
from nodes import Node, NodeGrid, deploy, on
from support import ledger, points, write

MARKET = {"policy": "fedavg", "test_data": "digits", "local_epochs": 1}


def against(fpin, node, status=None):
    return fpin("earnings", node.folder, "--against", "run", status=status)


def cut_pay(account, round):
    unlock()
    execute(f"UPDATE payments SET amount = 1 WHERE round = {round} AND account = '{account}'")
    sign_anew()


@pytest.mark.parametrize("bid_every", [1, 3])
def test_a_node_has_proof_of_its_award_before_it_works_and_of_its_pay_after(fpin, bid_every):
    nodes, seen = [Node(n) for n in range(3)], []

    def look(message, reply):
        with ReceiptBook(nodes[0].folder).open() as db:
            seen.append(db.execute("SELECT max(round), count(*) FROM proofs").fetchone())
        return [reply]

    nodes[0].tamper = on("train", look)
    deploy(nodes, bid_every=bid_every, **MARKET)
    assert seen == [(1, 1), (2, 3), (3, 5), (4, 7)]
    assert "Every receipt is signed" in fpin("earnings", nodes[0].folder)
    verdict = against(fpin, nodes[0])
    assert f"all 4 receipts of {nodes[0].account} as owner-0: 4.00 earned" in verdict
    assert ledger().facts()[KEY] in verdict


def test_nothing_that_a_node_is_sent_shows_another_members_bid():
    nodes = [Node(n, cost=1.111111 * (n + 1)) for n in range(3)]
    sent = [r for _, r in deploy(nodes, **MARKET).sent if r.account == nodes[0].account]
    text = "".join(each.model_dump_json(exclude={"data_schema"}) for each in sent)
    assert ":1111111," in text
    for node in nodes[1:]:
        assert node.account not in text
        assert f":{round(node.config['cost'] * 1e6)}," not in text
    # Nor can a neighbour's hash be matched by guessing its entry: each has a salt that is not sent.
    leaves, rows = list(ledger().log.leaves()), list(ledger().rows())
    shown = [place for place, *_, hashes in leaves if hashes[:32].hex() in text]
    assert shown
    guesses = (entry_text(place, *row).encode() for place in shown for row in rows)
    assert not any(sha256(b"\0" + guess).hexdigest() in text for guess in guesses)
    assert len({salt for *_, salt, _ in leaves}) == len(leaves)
    assert all(nodes[0].account in key for _, _, key, salt, _ in leaves if salt.hex() in text)


def test_books_that_are_rewritten_and_signed_anew_show_to_each_owner_whose_pay_changed(fpin):
    nodes = [Node(n) for n in range(3)]
    deploy(nodes, **MARKET)
    unlock()
    one, other = (f"account = '{node.account}'" for node in nodes[:2])
    execute(
        f"UPDATE payments SET amount = 500000 WHERE round = 2 AND {one}",
        f"DELETE FROM payments WHERE round = 3 AND {one}",
        f"UPDATE payments SET amount = 0, failure = 'late' WHERE round = 1 AND {other}",
    )
    sign_anew()
    first, second, third = (against(fpin, node, status=1).splitlines() for node in nodes)
    assert first[0].endswith("paid 1.00; the books have a bid of 1.00, paid 0.50.")
    assert first[1].startswith("Round 3")
    assert first[1].endswith("the books have nothing.")
    assert second[0].endswith("paid 1.25; the books have a bid of 1.25, unpaid (late).")
    assert [len(each) for each in (first, second, third)] == [4, 3, 2]
    assert "You hold a signed checkpoint" in third[0]
    execute("""UPDATE facts SET value = '"renamed"' WHERE name = 'run'""")
    sign_anew()
    assert "you hold nothing; the books have a bid" in against(fpin, nodes[0], status=1)


def test_receipts_of_another_federation_are_no_agreement(fpin):
    deploy([stranger := Node(1)], rounds=1, out="other", **MARKET)
    deploy([Node(0)], rounds=1, **MARKET)
    assert "No receipt here" in fpin("earnings", stranger.folder, "--against=run", fails=True)


def test_a_node_refuses_loudly_once_the_log_has_not_just_grown(fpin, caplog):
    nodes = [Node(n) for n in range(2)]
    deploy(nodes, rounds=2, **MARKET)
    cut_pay(nodes[1].account, 1)
    held = [node.receipts() for node in nodes]
    deploy([*nodes, fresh := Node(2)], rounds=4, resume=True, **MARKET)
    assert [node.receipts() for node in nodes] == held
    assert {p.account for p in ledger().payments() if p.round > 2 and p.amount} == {fresh.account}
    assert "THIS NODE REFUSES TO WORK" in caplog.text
    assert "has rewritten" in (alarm := nodes[0].folder / "ALARM.txt").read_text()
    assert all("refuses to work" in each.cause for each in ledger().absences(4))
    assert "The node refused this run" in against(fpin, nodes[0], status=1)

    with pytest.raises(FpinError, match="refuses to work"):
        deploy(nodes[:1], rounds=1, out="second", **MARKET)
    alarm.unlink()
    deploy(nodes[:1], rounds=1, out="third", **MARKET)
    assert ledger("third").last_round().spent
    deploy([nodes[0], fresh], rounds=5, resume=True, **MARKET)
    assert [bid.account for bid in ledger().bids(5)] == [fresh.account]


def test_a_node_keeps_the_first_key_until_its_owner_adds_another(caplog):
    nodes = [Node(0)]
    deploy(nodes, rounds=1, out="first", **MARKET)
    Path(".flwr/fpin-signing.key").unlink()
    with pytest.raises(FpinError, match="refuses to work"):
        deploy(nodes, rounds=1, **MARKET)
    assert (key := ledger().facts()[KEY]) in caplog.text
    with (nodes[0].folder / "operator-keys.txt").open("a", newline="\r\n") as file:
        print(f"\n {key.upper()}", file=file)
    deploy(nodes, rounds=2, resume=True, **MARKET)
    assert nodes[0].failures() == [None]


def edit_entry(request):
    entry = request.proofs.entries[-1]
    raised = entry.entry.replace('"reserved":1', '"reserved":9')
    request.proofs.entries[-1] = entry._replace(entry=raised)


def withhold_payment(request):
    del request.proofs.entries[:-1], request.receipts[:]


def understate_receipt(request):
    request.receipts[0] = request.receipts[0]._replace(payment=1)


def forge_checkpoint(request):
    request.proofs.checkpoint = request.proofs.checkpoint._replace(size=10**6)


@pytest.mark.parametrize(
    ("cheat", "message"),
    [
        (lambda request: setattr(request, "proofs", None), "no signed checkpoint"),
        (lambda request: request.proofs.entries.pop(), "without proof of an award"),
        (lambda request: request.proofs.growth.clear(), "without proof of an award"),
        (lambda request: setattr(request, "account", "node-other"), "of this account's"),
        (edit_entry, "does not show an entry"),
        (withhold_payment, "how its award of round 1 ended"),
        (understate_receipt, "receipt for round 1 came without proof"),
        (forge_checkpoint, "not signed for this run"),
    ],
)
def test_a_node_does_no_work_on_an_order_whose_proof_fails(cheat, message, caplog):
    class Cheating(NodeGrid):
        def push_messages(self, messages):
            for each in messages:
                if (each.metadata.message_type, each.metadata.group_id) == ("train", "2") and len(
                    errors
                ) == 1:
                    cheat(request := request_in(each.content))
                    each.content["body"]["json"] = request.model_dump_json()
            return super().push_messages(messages)

    node, errors = Node(0), []
    node.tamper = on("train", lambda _, r: errors.append(r.has_error() and r.error.code) or [r])
    deploy(Cheating([node]), rounds=3, bid_every=3, **MARKET)
    assert errors == [False, DISTRUSTED, False, False]  # the order is then sent again, unaltered
    assert message in caplog.text


def test_a_node_does_not_work_for_less_than_it_bid(caplog):
    def halve(message, reply):
        body = json.loads(reply.content["body"]["json"])
        reply.content["body"]["json"] = json.dumps(body | {"bid": body["bid"] // 2})
        return [reply]

    nodes = [Node(0), Node(1)]
    nodes[0].tamper = on("query.bid", halve)
    deploy(nodes, rounds=1, **MARKET)
    assert "refuses to work" in nodes[0].failures()[0]
    assert "is for 0.50 and reserves 0.50, but this node made a bid of 1.00" in caplog.text


def test_lost_replies_never_make_an_honest_operator_look_dishonest(fpin):
    nodes = [Node(n) for n in range(2)]
    nodes[0].tamper = lambda m, reply: [] if 2 <= int(m.metadata.group_id) <= 8 else [reply]
    deploy(nodes, rounds=10, **MARKET)
    assert [(each.round, each.failure) for each in nodes[0].receipts()] == [
        (n, None) for n in (1, 9, 10)
    ]
    against(fpin, nodes[0])


def test_a_node_whose_own_disk_is_restored_from_a_backup_goes_on_working():
    nodes = [Node(0)]

    def upset(entry):
        if entry.round == 1:
            shutil.copytree(nodes[0].folder, "backup")
        if entry.round == 3:
            shutil.copytree("backup", nodes[0].folder, dirs_exist_ok=True)

    deploy(nodes, rounds=5, bid_every=10, on_round=upset, **MARKET)
    assert [each.failure for each in nodes[0].receipts()] == [None] * 5


def test_pay_that_is_cut_before_the_node_has_collected_it_is_found_too(fpin):
    nodes = [Node(0), Node(1)]
    deploy(nodes, rounds=1, on_round=lambda _: setattr(nodes[0], "online", False), **MARKET)
    cut_pay(nodes[0].account, 1)
    assert "paid 0.000001, but the rules give 1.00" in against(fpin, nodes[0], status=1)
    nodes[0].online = True
    deploy(nodes, rounds=1, resume=True, **MARKET)
    assert "less than its bid" in (nodes[0].folder / "ALARM.txt").read_text()


@pytest.mark.parametrize(
    ("damage", "status", "message"),
    [
        ("UPDATE receipts SET payment = 100 * payment", None, "unsigned: 1"),
        ("UPDATE checkpoints SET signature = '00'", None, "unsigned: 1"),
        ("UPDATE receipts SET payment = 'x'", 2, "damaged"),
        ("UPDATE proofs SET entry = '{'", 2, "damaged"),
    ],
)
def test_a_receipt_counts_as_signed_only_while_its_proof_holds(fpin, damage, status, message):
    deploy([node := Node(0)], rounds=1, **MARKET)
    with ReceiptBook(node.folder).open(write=True) as db:
        db.execute(damage)
    assert message in fpin("earnings", node.folder, status=status)


def test_a_node_that_holds_no_receipt_is_shown_what_it_lacks(fpin):
    deploy([node := Node(0)], rounds=1, **MARKET)
    with ReceiptBook(node.folder).open(write=True) as db:
        db.execute("DELETE FROM receipts"), db.execute("DELETE FROM proofs")
    assert "you hold nothing" in against(fpin, node, status=1)


@pytest.mark.parametrize("rewritten", [False, True])
def test_receipts_of_version_1_are_unsigned_until_their_run_is_resumed(fpin, rewritten):
    nodes = [Node(0), Node(1)]
    deploy(nodes, rounds=2, **MARKET)
    if rewritten:
        cut_pay(nodes[0].account, 1)
    as_version_1()
    with (book := ReceiptBook(nodes[0].folder)).open(write=True) as db:
        for name in ("checkpoints", "proofs", "bids", "conflicts"):
            db.execute(f"DROP TABLE {name}")
        db.execute("PRAGMA user_version = 1")
    shutil.rmtree(nodes[1].folder)
    before = book.path.read_bytes()
    assert "unsigned: 2" in fpin("earnings", nodes[0].folder)
    assert ("paid 0.000001" if rewritten else "unsigned") in against(fpin, nodes[0], int(rewritten))
    assert book.path.read_bytes() == before
    deploy(nodes, rounds=3, resume=True, **MARKET)
    assert (nodes[0].folder / "ALARM.txt").exists() == rewritten
    assert ("Every receipt is signed" in fpin("earnings", nodes[0].folder)) != rewritten


def test_a_book_of_version_2_gains_the_tables_for_news(fpin):
    nodes = [Node(0), Node(1)]
    deploy(nodes, rounds=1, **MARKET)
    with ReceiptBook(nodes[0].folder).open(write=True) as db:
        for table in ("losses", "appraisals", "runs", "recoveries"):
            db.execute(f"DROP TABLE {table}")
        db.execute("PRAGMA user_version = 2")
    assert "won 1 of 1 round" in fpin("status", nodes[0].folder)
    deploy(nodes, rounds=1, out="next", **MARKET | {"winners": 1, "max_bid": 1.1})
    with ReceiptBook(nodes[0].folder).open() as db:
        assert db.execute("PRAGMA main.user_version").fetchone() == (4,)


def test_an_owner_checks_its_pay_from_a_statement_that_shows_no_other_member(fpin):
    nodes = [Node(n, cost=1.111111 * (n + 1)) for n in range(2)]
    deploy(nodes, rounds=2, **MARKET)
    fpin("ledger", "run", "--account=owner-0", "--out=early.json")
    deploy(nodes, rounds=3, resume=True, **MARKET)
    fpin("settle", "run", "--account=owner-0", "--amount=1", "--reference=June")
    fpin("ledger", "run", "--account=owner-0", "--out=a.json")
    text = Path("a.json").read_text()
    assert not any(word in text for word in (nodes[1].account, "owner-1", "2222222"))

    def verdict(file, status=None):
        return fpin("earnings", nodes[0].folder, "--against", file, status=status)

    assert verdict("a.json") == verdict("run")
    assert "as 'June'" in verdict("a.json")
    assert "the books have only" in verdict("early.json", 1)
    statement = json.loads(text)
    entries = [each for each in statement["entries"] if '"payments","round":2' not in each[0]]
    Path("short.json").write_text(json.dumps(statement | {"entries": entries}))
    assert "Round 2" in verdict("short.json", 1)
    Path("false.json").write_text(text.replace("June", "July"))
    assert "has no valid proof" in verdict("false.json", 1)
    assert "is not a statement" in verdict("run/summary.json", 2)


def test_a_removed_member_stops_bidding_and_earning_at_once_and_can_come_back(fpin, monkeypatch):
    prepare(link := Path("link").absolute(), "127.0.0.1", None, None, {})
    monkeypatch.setenv("FLWR_HOME", str(link))
    nodes = [Node(n) for n in range(2)]
    for node in nodes:
        fpin("keys", ".", "--node", node.name)
        node.key = key_in(Path(shutil.copy(f"{node.name}.pub", link / "members")))
        node.account = account_of(node.key)

    def remove(message, reply):
        if message.metadata.group_id == "2":
            (link / "members/owner-0.pub").unlink()
        return [reply]

    def admit(entry):
        if entry.round == 4:
            shutil.copy("owner-0.pub", link / "members")

    nodes[0].tamper = on("train", remove)
    deploy(nodes, rounds=5, on_round=admit, **MARKET)
    paid = [(each.round, each.failure) for each in nodes[0].receipts()]
    assert paid == [(1, None), (2, REMOVED), (5, None)]
    assert [(each.round, each.cause) for each in ledger().absences()] == [
        (3, REMOVED),
        (4, REMOVED),
    ]


def test_a_bid_does_not_show_a_class_that_the_description_withholds():
    rows = [[*row[:2], "rare" if n < 3 else row[2]] for n, row in enumerate(points(60))]
    node = Node(0, data=write("t.csv", "x,y,label", rows))
    site = OwnSite(NodeConfig.parse(node.config), Settings(), hold_out=False)
    guesses = [("0", "rare"), ("0", "other"), ("0",)]
    assert {site.count(SimpleNamespace(classes=each)) for each in guesses} == {28 + 3}
    deploy([node], rounds=1, **MARKET | {"test_data": write("test.csv", "x,y,label", points(40))})
    assert (node.failures(), ledger().bids(1)[0].samples) == ([None], 60)


def test_a_nodes_status_has_no_round_that_did_not_run(fpin):
    nodes = [Node(0), Node(1, cost=50)]
    deploy(nodes, rounds=9, budget=2, bid_deadline=60, **MARKET)
    assert ledger().last_round().round == 2
    for node in nodes:
        [status] = json.loads(fpin("status", node.folder, "--format=json"))
        assert [each["round"] for each in status["runs"][0]["rounds"]] == [1, 2]


def test_a_real_nodes_model_weighs_no_more_than_its_agreed_rows(monkeypatch):
    nodes = [Node(0), Node(1)]
    agreed = Admission(nodes[0].account, 25, "", False)
    monkeypatch.setattr(Roster, "admissions", lambda _: {agreed.account: agreed})
    deploy(nodes, rounds=1, **MARKET)
    assert {each.account: each.weight for each in ledger().payments()}[agreed.account] == 0.2
