"""What every policy must do."""

from pathlib import Path

import pytest

from fpin.ledger.verify import first_difference
from fpin.money import UNIT
from fpin.settings import Settings
from fpin.summary import summary_of
from fpin_cli.engine import run_locally
from strategies.policies import POLICIES

from nodes import Node, deploy
from support import books, ledger, run

pytestmark = pytest.mark.parametrize("policy", POLICIES)


def test_it_learns_digits_with_the_default_settings_alone(policy):
    run_locally(Settings(policy=policy, workers=1), Path("run"), report=False)
    assert summary_of(Path("run")).accuracy > 0.6
    bids = {award[:2]: award.bid for award in ledger().awards()}
    assert all(bids[payment[:2]] <= payment.amount <= 10 * UNIT for payment in ledger().payments())
    assert first_difference(ledger()) is None


def test_it_resumes_to_the_same_books(policy):
    def interrupt(entry):
        if entry.round in (1, 3, 6):
            raise KeyboardInterrupt

    run("whole", policy=policy, rounds=8)
    for attempt in range(3):
        with pytest.raises(KeyboardInterrupt):
            run(policy=policy, rounds=8, resume=attempt > 0, on_round=interrupt)
    run(policy=policy, rounds=8, resume=True)
    assert books() == books("whole")


def test_it_keeps_within_a_budget(policy):
    summary = run(policy=policy, rounds=60, budget=70)
    assert 0 < summary.total_paid <= 70
    assert summary.rounds < 60


@pytest.mark.parametrize("winners", [1, 8])
def test_it_takes_one_winner_or_everyone(policy, winners):
    assert run(policy=policy, winners=winners, rounds=5).rounds == 5
    assert len(ledger().awards(5)) <= winners
    assert first_difference(ledger()) is None


def test_it_deploys_while_nodes_come_and_go(policy):
    nodes = [Node(number) for number in range(4)]
    nodes[3].online = False

    def churn(entry):
        nodes[3].online, nodes[0].online = entry.round >= 2, entry.round not in (3, 4)

    deploy(nodes, policy=policy, rounds=8, test_data="digits", on_round=churn)
    assert [len(ledger().bids(round)) for round in range(1, 9)] == [3, 3, 4, 3, 3, 4, 4, 4]
    for node in nodes:
        assert node.receipts() == ledger().receipts(node.account)
        assert not any(node.failures())
