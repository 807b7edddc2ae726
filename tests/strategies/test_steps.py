"""What a policy can do in a round's assess and aggregate steps."""

import numpy as np
import pytest

import fpin
from fpin import FpinError
from strategies import POLICIES, Assessment, ClippedMean, Median, Update, WeightedMean

from support import SMALL, ledger


class DropsTheFarthest(POLICIES["fedavg"]):
    def assess_round(self, round, start, updates):
        moved = {
            u.account: np.abs(u.weights()["0.weight"] - start["0.weight"]).sum() for u in updates
        }
        farthest = max(moved, key=moved.get)
        return {
            account: Assessment("too far" if account == farthest else None, {"moved": distance})
            for account, distance in moved.items()
        }


def test_an_assessment_sees_every_model_and_its_findings_are_in_the_ledger():
    payments = fpin.run(policy=DropsTheFarthest, out="run", **SMALL).payments
    assert len(ledger().measures()) == len(payments) == 12
    farthest = payments.groupby("round")["moved"].idxmax()
    assert payments.index[payments["failure"] == "too far"].tolist() == farthest.tolist()
    assert (payments["payment"] == 0).equals(payments["failure"].notna())
    assert payments.groupby("round")["weight"].sum().tolist() == [1] * 4


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (lambda first: {"nobody": Assessment()}, "'nobody', which delivered nothing"),
        (lambda first: {first: Assessment(measures={"gap": np.nan})}, "finite"),
    ],
)
def test_a_faulty_assessment_stops_the_run_before_any_pay(found, message):
    class Faulty(POLICIES["fedavg"]):
        def assess_round(self, round, start, updates):
            return found(updates[0].account)

    with pytest.raises(FpinError, match=message):
        fpin.run(policy=Faulty, out="run", **SMALL)
    assert ledger().payments() == []


@pytest.mark.parametrize(
    ("aggregator", "expected"),
    [(WeightedMean(), 252.25), (Median(), 3), (ClippedMean(), 2.75), (ClippedMean(2), 3.25)],
)
def test_one_wild_model_moves_only_the_plain_mean_far(aggregator, expected):
    def model(value):
        return {"w": np.float32([value, 0]), "steps": np.array(4)}

    models = [(Update("", 1, 0, 0, lambda n=n: model(n)), 1) for n in (2, 3, 3, 1001)]
    result = aggregator.apply(model(1), models, ["w"])
    assert (result["w"].tolist(), result["steps"]) == ([expected, 0], 4)
    assert [array.dtype for array in result.values()] == [np.float32, np.int64]


def test_a_policys_aggregator_makes_the_global_model():
    class StandsStill(WeightedMean):
        def apply(self, start, models, trainable):
            return start

    class Still(POLICIES["fedavg"]):
        aggregator = StandsStill()

    assert fpin.run(policy=Still, **SMALL).rounds["model_sha256"].nunique() == 1
