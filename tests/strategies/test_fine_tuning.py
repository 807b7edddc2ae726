import pytest

from fpin_core.base.errors import FpinError
from strategies.server_training import fine_tuned
from strategies.values import Setup

from nodes import Node, deploy
from support import books, ledger, practised, run, same

HOPELESS = {"policy": "fedavg", "noise_mean": 0.9, "noise_std": 0}


def test_clean_samples_on_the_server_teach_what_no_client_can_and_cost_nothing():
    assert run("plain", **HOPELESS).accuracy < 0.3
    assert run("tuned", **HOPELESS, fine_tune_epochs=2).accuracy > 0.7
    assert books("plain")["awards"] == books("tuned")["awards"]


def test_it_alone_does_not_make_fpin_plus_hold_trials():
    run(policy="fpin-plus", fine_tune_epochs=1)
    assert not any(award.trial for award in ledger().awards())


def test_tuning_that_diverges_is_undone():
    learner, clean = practised(fine_tune_epochs=5)
    start, setup = learner.weights(), Setup(learner.settings, 0, 4, learner, clean)
    assert not same(fine_tuned(start, setup, 1), start)
    learner.settings = learner.settings.changed({"learning-rate": 1e9})
    assert same(fine_tuned(start, setup, 1), start)


def test_a_server_with_no_test_data_is_told_that_it_needs_some():
    with pytest.raises(FpinError, match="no test-data"):
        deploy([Node(0)], fine_tune_epochs=1)
