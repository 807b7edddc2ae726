"""The tests that users run on their own policies, for ours. tests/e2e has the baselines."""

import pytest

from fpin import PolicyTests
from strategies import POLICIES

OURS = ("fpin-appraised", "fpin", "fpin-plus")


class TestBuiltIn(PolicyTests):
    @pytest.fixture(autouse=True, params=OURS)
    def _each(self, request):
        self.policy = POLICIES[request.param]
