"""Whole runs of fpin-plus, with clients that cheat or clean."""

from pathlib import Path

import numpy as np
import pytest

from fpin_core.base.money import UNIT
from mechanism.ranks import rank_correlation
from server_app.report.summary import read_truth

from support import books, ledger, run

MARKET = {
    "policy": "fpin-plus",
    "clients": 12,
    "winners": 4,
    "rounds": 16,
    "samples_per_client": 110,
    "evaluate_every": 100,
}


def deviators(out):
    return [name for name, truth in read_truth(Path(out)).items() if truth["behaviour"] != "honest"]


def paid(summary, accounts):
    return sum(client.paid for client in summary.clients if client.account in accounts)


def test_on_the_default_run_noise_is_estimated_and_pay_falls_with_it():
    clients = run(
        policy="fpin-plus", clients=40, winners=8, rounds=30, samples_per_client=0
    ).clients
    true, seen, pay = np.array([(c.true_noise, c.estimated_noise, c.paid) for c in clients]).T
    assert np.abs(true - seen).mean() <= 0.15
    assert rank_correlation(true, pay) < -0.4


@pytest.mark.parametrize("validation", [0, 200])
def test_cleaning_raises_pay(validation):
    market = {
        **MARKET,
        "rounds": 34,
        "noise_mean": 0.5,
        "noise_std": 0.1,
        "validation_samples": validation,
    }
    honest = run("honest", **market)
    cleaning = run("cleaning", **market, behaviour="clean", behaviour_share=0.25)
    assert paid(cleaning, deviators("cleaning")) > 1.1 * paid(honest, deviators("cleaning"))


def test_a_free_rider_is_never_paid():
    summary = run(**MARKET, behaviour="free-ride", behaviour_share=0.25)
    for client in summary.clients:
        assert client.failures == (
            client.times_selected if client.account in deviators("run") else 0
        )
    assert sum(client.failures for client in summary.clients) > 2
    assert paid(summary, deviators("run")) == 0


def test_forging_pays_without_a_validation_set_and_changes_nothing_with_one():
    forging = {"behaviour": "forge", "behaviour_share": 0.5}
    honest, forged = run("a", **MARKET), run("b", **MARKET, **forging)
    assert paid(forged, deviators("b")) > paid(honest, deviators("b"))
    honest = run("c", **MARKET, validation_samples=200)
    forged = run("d", **MARKET, validation_samples=200, **forging)
    assert [client.paid for client in forged.clients] == [client.paid for client in honest.clients]
    assert forged.model_sha256 == honest.model_sha256


def test_a_validation_set_measures_noise_in_trials_at_a_posted_price():
    clients = run(**MARKET, validation_samples=200, trial_price=5.5).clients
    assert [payment.amount for payment in ledger().payments(4)] == [5.5 * UNIT] * 12
    assert (
        rank_correlation(*zip(*((c.true_noise, c.estimated_noise) for c in clients), strict=True))
        > 0.7
    )


def test_no_bid_enters_a_score_or_a_ceiling():
    """Everyone wins at either bid, so both runs survey the same models."""
    market = {**MARKET, "rounds": 8, "winners": 12, "cost_min": 0.02, "cost_max": 0.05}
    run("honest", **market)
    run("dear", **market, behaviour="markup", behaviour_share=0.5)
    honest, dear = ([row[4:6] for row in books(out)["bids"]] for out in ("honest", "dear"))
    assert honest == dear
    assert books("honest")["bids"] != books("dear")["bids"]
    assert len({bid.ceiling for bid in ledger("dear").bids(8)}) > 6  # the surveys have set them
