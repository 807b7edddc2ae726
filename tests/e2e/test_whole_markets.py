"""All of `PolicyTests` for each baseline, and a deployment for each built-in policy."""

import pytest

import fpin
from strategies import POLICIES

from nodes import Node, deploy
from support import ledger


class TestBaselines(fpin.PolicyTests):
    @pytest.fixture(autouse=True, params=[name for name in POLICIES if not name.startswith("fpin")])
    def _each(self, request):
        self.policy = request.param

    test_it_goes_on_while_clients_come_and_go = None  # real nodes do, below


@pytest.mark.parametrize("policy", POLICIES)
def test_it_deploys_while_nodes_come_and_go(policy):
    nodes = [Node(number) for number in range(4)]
    nodes[3].online = False

    def churn(entry):
        nodes[3].online, nodes[0].online = entry.round >= 2, entry.round not in (3, 4)

    deploy(nodes, policy=policy, rounds=8, test_data="digits", patience=0, on_round=churn)
    assert [len(ledger().bids(round)) for round in range(1, 9)] == [3, 3, 4, 3, 3, 4, 4, 4]
    for node in nodes:
        assert node.receipts() == ledger().receipts(node.account)
        assert not any(node.failures())
