"""The tests that users run on their own policies, for the quick ones. tests/e2e has all."""

import pytest

from fpin import PolicyTests
from strategies import POLICIES

OURS = ("fpin", "fpin-plus", "fedavg")


class TestBuiltIn(PolicyTests):
    test_it_learns_digits_and_pays_by_the_rules = None  # whole markets are in tests/e2e

    @pytest.fixture(autouse=True, params=OURS)
    def _each(self, request):
        self.policy = POLICIES[request.param]
