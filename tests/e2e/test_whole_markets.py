"""The one slow test of `PolicyTests`, for each built-in policy."""

import pytest

import fpin
from strategies import POLICIES


@pytest.mark.parametrize("policy", POLICIES)
def test_it_learns_digits_with_the_default_settings_alone(policy, tmp_path):
    suite = fpin.PolicyTests()
    suite.policy = policy
    suite.test_it_learns_digits_and_pays_by_the_rules(tmp_path)
