"""What fpin-plus takes from its nodes' surveys when it has a validation set."""

import pytest

from fpin_core.protocol.messages import Survey

from support import policy

DISAGREEMENTS = {"echo": 0, "clean": 30, "fair": 160, "poor": 210, "worst": 300}
MEASURED = {"echo": 0.0, "clean": 0.0, "fair": 0.2, "poor": 0.5, "worst": 0.7}


def novelties(measured, claims):
    plus = policy("fpin-plus", validation_samples=200)
    plus.state.noise = dict(measured)
    plus.surveyed(
        {
            account: Survey(samples=400, noise_rate=claims[account], disagreements=count)
            for account, count in DISAGREEMENTS.items()
        }
    )
    assert plus.estimated_noise() == measured
    return plus.state.novelty


@pytest.mark.parametrize(("measured", "of_echo"), [(MEASURED, 0), ({}, 1)])
def test_claimed_rates_cannot_make_a_clean_rival_look_like_an_echo(measured, of_echo):
    forged = {**MEASURED, "poor": 0.0, "worst": 0.0, "fair": 0.0}
    expected = {**dict.fromkeys(DISAGREEMENTS, 1), "echo": of_echo}
    assert novelties(measured, forged) == novelties(measured, MEASURED) == expected
