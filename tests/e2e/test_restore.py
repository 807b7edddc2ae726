"""Books that are restored from a backup, and repaired by what the nodes hold."""

import json
import shutil
from pathlib import Path

import pytest

from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.recovery import Claim
from fpin_core.protocol.messages import Claims

from forgery import execute, sign_anew, unlock
from nodes import Node, NodeGrid, deploy, on
from support import ledger

MARKET = {"policy": "fedavg", "test_data": "digits", "local_epochs": 1, "model": "linear"}


def back_up(name="backup"):
    shutil.copytree("run", name, ignore=shutil.ignore_patterns("inbox"))


def restore(name="backup"):
    shutil.rmtree("run")
    shutil.copytree(name, "run")


def check(fpin, nodes):
    """Every receipt is in the books once, in all that reads them. Returns each node's total."""
    owed = {
        row["account"]: row["earned"] for row in json.loads(fpin("owed", "run", "--format=json"))
    }
    assert "Verified" in fpin("ledger", "run", "--verify")
    for node in nodes:
        assert not (node.folder / "ALARM.txt").exists()
        assert sorted(node.receipts(), key=str) == sorted(
            ledger().all_receipts(node.account), key=str
        )
        assert "agree with all" in fpin("earnings", node.folder, "--against=run")
        assert "Every receipt is signed" in fpin("earnings", node.folder)
        [status] = json.loads(fpin("status", node.folder, "--format=json"))
        assert status["runs"][-1]["earned"] == owed[node.account]
    listed = json.loads(fpin("ledger", "run", "--format=json"))
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["total_paid"] == sum(owed.values()) == sum(row["payment"] for row in listed)
    return [owed[node.account] for node in nodes]


@pytest.fixture
def nodes():
    """They cost 1 and 1.25. The backup has round 1, and the run has had 4."""
    deploy(nodes := [Node(0), Node(1)], rounds=1, **MARKET)
    back_up()
    deploy(nodes, rounds=4, resume=True, **MARKET)
    return nodes


@pytest.mark.parametrize("rounds", [1, 2, 6])
def test_the_nodes_receipts_repair_the_books_and_the_nodes_carry_on(fpin, nodes, rounds):
    restore()
    for _ in range(2):
        deploy(nodes, rounds=rounds, resume=True, report=True, **MARKET)
        assert check(fpin, nodes) == [rounds + 3, 1.25 * (rounds + 3)]
    assert "had lost 6 awards" in Path("run/report.html").read_text()


def test_a_node_that_is_away_is_repaired_when_the_new_log_is_longer_than_its_own(fpin, nodes):
    restore()
    nodes[1].online = False
    deploy(nodes, rounds=9, resume=True, **MARKET)
    nodes[1].online = True
    deploy(nodes, rounds=10, resume=True, **MARKET)
    assert check(fpin, nodes) == [13, 1.25 * 5]


def test_books_may_be_restored_twice_and_then_from_a_later_backup(fpin, nodes):
    back_up("later")
    for name, jobs in (("backup", 5), ("backup", 6), ("later", 6)):
        restore(name)
        deploy(nodes, rounds=4 if name == "later" else 2, resume=True, **MARKET)
        assert check(fpin, nodes) == [jobs, 1.25 * jobs]


def test_a_backup_from_within_a_round_and_a_job_whose_receipt_never_came(fpin):
    def interrupt(message, reply):
        if message.metadata.group_id == "2":
            back_up()
        if message.metadata.group_id == "5":
            raise KeyboardInterrupt
        return [reply]

    nodes = [Node(0)]
    nodes[0].tamper = on("train", interrupt)
    with pytest.raises(KeyboardInterrupt):
        deploy(nodes, rounds=6, **MARKET)
    restore()
    nodes[0].tamper = lambda _, reply: [reply]
    deploy(nodes, rounds=3, resume=True, **MARKET)
    assert check(fpin, nodes) == [5 + 2]  # it has trained that often


def test_a_settlement_before_the_resume_is_no_rewrite(fpin, nodes):
    restore()
    fpin("settle", "run", "--account=owner-0", "--amount=1", "--reference=first")
    deploy(nodes, rounds=2, resume=True, **MARKET)
    assert check(fpin, nodes) == [5, 6.25]


def test_recovered_pay_counts_against_the_budget(fpin, nodes):
    restore()
    deploy(nodes, rounds=9, resume=True, budget=11.25, **MARKET)
    assert (ledger().last_round().round, sum(check(fpin, nodes))) == (2, 11.25)


@pytest.mark.parametrize("lose", ["query.repair", "query.settle"])
def test_a_repair_whose_answer_is_lost_pays_nothing_twice(fpin, nodes, lose):
    restore()
    lost = []
    nodes[0].tamper = on(lose, lambda _, reply: [reply] if lost or lost.append(1) else [])
    deploy(nodes, rounds=3, resume=True, **MARKET)
    assert check(fpin, nodes) == [6, 7.5]


def test_a_node_gains_nothing_by_false_claims(fpin, nodes):
    def cheat(message, reply):
        found = Claims.model_validate_json(reply.content["body"]["json"])
        (award, (signed, paid)), other = found.claims[0], found.claims[1]
        raised = paid._replace(entry=paid.entry.replace('"amount":1', '"amount":9'))
        with Ledger.of(Path("run")) as books:
            now, key = books.log.checkpoint(), (1, nodes[1].account)
            kept = [(now, books.proof(book, key, now.size)) for book in ("awards", "payments")]
        false = [Claim(award, (signed, raised)), Claim(award, other.payment), Claim(*kept)]
        false += [Claim(other.payment, None), Claim((signed, paid._replace(entry="[")), None)]
        again = [*found.claims, Claim(award, None), *theirs]
        theirs.extend(found.claims)
        claims = found.model_copy(update={"claims": [*false, *found.claims, *again]})
        reply.content["body"]["json"] = claims.model_dump_json()
        return [reply]

    restore()
    theirs = []
    for node in nodes:
        node.tamper = on("query.repair", cheat)
    deploy(nodes, rounds=1, resume=True, **MARKET)
    assert check(fpin, nodes) == [4, 5]


def test_an_operator_who_claims_a_restore_cannot_drop_a_receipt(nodes):
    def drop_one(message, reply):
        body = json.loads(reply.content["body"]["json"])
        reply.content["body"]["json"] = json.dumps(body | {"claims": body["claims"][1:]})
        return [reply]

    restore()
    held, nodes[0].tamper = nodes[0].receipts(), on("query.repair", drop_one)
    deploy(NodeGrid(nodes), rounds=2, resume=True, **MARKET)
    assert "lack the pay of round 2" in (nodes[0].folder / "ALARM.txt").read_text()
    assert nodes[0].receipts() == held


def test_a_recovery_that_is_raised_and_signed_anew_does_not_verify(fpin, nodes):
    restore()
    deploy(nodes, rounds=1, resume=True, **MARKET)
    unlock()
    execute("UPDATE recoveries SET amount = 2 * amount WHERE number = 1")
    sign_anew()
    assert "does not follow from signed evidence" in fpin("ledger", "run", "--verify", status=1)


def test_a_node_that_has_lost_its_disk_is_sent_its_recovered_pay_too(fpin, nodes):
    restore()
    deploy(nodes, rounds=2, resume=True, **MARKET)
    shutil.rmtree(nodes[0].folder)
    deploy(nodes, rounds=2, resume=True, **MARKET)
    assert check(fpin, nodes) == [5, 6.25]
