from pathlib import Path

import pytest
import torch

from client_app.simulation.world import World
from fpin.engines.local import LocalGrid
from fpin_cli.commands.runs import closing_table
from fpin_core.base.errors import FpinError
from fpin_core.base.money import UNIT
from fpin_core.ledger.verify import first_difference
from server_app import federation_run

from support import books, flags, ledger, run, small


def test_round_one_is_a_trial_for_everyone_paid_at_the_bid():
    run()
    assert [payment.amount for payment in ledger().payments(1)] == World(small()).costs


@pytest.mark.parametrize(
    "corner",
    [
        {"winners": 1},
        {"winners": 8},
        {"clients": 1, "winners": 1},
        {"samples_per_client": 1},
        {"samples_per_client": 17, "batch_size": 16},
        {"samples_per_client": 3, "batch_size": 2},
        {"partition": "dirichlet", "dirichlet_alpha": 1e-6},
        {"partition": "dirichlet", "dirichlet_alpha": 1e6},
        {"cost_min": 0, "cost_max": 0},
        {"precision": "bfloat16"},
    ],
    ids=str,
)
@pytest.mark.parametrize("policy", ["fpin", "fpin-plus"])
def test_ordinary_corners_just_work(corner, policy):
    summary = run(policy=policy, rounds=5, **corner)
    assert summary.rounds == 5
    assert not any(client.failures for client in summary.clients)
    assert all(0 < payment.noise_score < float("inf") for payment in ledger().payments())
    assert first_difference(ledger()) is None


def test_a_client_with_no_data_does_not_bid():
    uneven = {"partition": "dirichlet-uneven", "dirichlet_alpha": 0.001, "clients": 20}
    world = World(small(**uneven))
    holders = [name for name, own in zip(world.accounts, world.positions, strict=True) if len(own)]
    run(**uneven)
    assert [bid.account for bid in ledger().bids(1)] == holders != world.accounts


def test_batch_norm_statistics_are_averaged_and_counters_stay_integers():
    run(local_epochs=2)
    state = torch.load("run/model.pt", weights_only=True)
    assert (state["1.num_batches_tracked"].dtype, state["1.num_batches_tracked"]) == (
        torch.int64,
        8,
    )
    assert state["1.running_mean"].abs().min() > 0


@pytest.mark.parametrize("policy", ["fpin", "fpin-plus", "fedtrans"])
def test_training_that_diverges_ends_with_a_message_and_clean_books(policy):
    with pytest.raises(FpinError, match="diverged.*lower learning-rate"):
        run(learning_rate=1e9, rounds=20, policy=policy)
    assert ledger().last_round().spent == 0
    assert "nan" not in repr(books())


@pytest.mark.parametrize("budget", [0, 0.5, 12, 45.5])
@pytest.mark.parametrize("policy", ["fpin", "fpin-plus", "fedavg"])
def test_a_run_ends_cleanly_within_its_budget(budget, policy):
    run(budget=budget, rounds=50, policy=policy)
    shown = closing_table(Path("run"))
    assert (budget - 10) * UNIT <= ledger().last_round().spent <= budget * UNIT
    assert "allows no round after" in shown
    assert first_difference(ledger()) is None


def test_the_result_is_the_same_for_any_number_of_workers_and_differs_by_seed():
    for out, changes in {"one": {}, "three": {"workers": 3}, "other": {"seed": 1}}.items():
        run(out, policy="fpin-plus", rounds=5, **changes)
    assert books("one") == books("three") != books("other")


def test_models_spilled_to_disk_give_the_same_result(monkeypatch):
    run("memory")
    monkeypatch.setattr("strategies.round.inbox.IN_MEMORY_BYTES", 200_000)
    run("disk")
    assert books("disk") == books("memory")
    assert not Path("disk/inbox").exists()


def test_the_strategy_can_be_driven_through_flowers_own_loop():
    from flwr.serverapp.strategy import Strategy

    from fpin_core.protocol.records import to_record

    run("ours")
    grid = LocalGrid()
    with federation_run(grid, small(), Path("flowers"), report=False) as strategy:
        Strategy.start(strategy, grid, to_record(strategy.federation.start), num_rounds=4)
    assert books("flowers") == books("ours")


def test_the_folder_keeps_one_model_however_long_the_run():
    run(rounds=12)
    assert [path.name for path in Path("run/models").iterdir()] == ["round-000012.pt"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("winers=3", "Did you mean 'winners'"),
        ("winners=41", "winners (41) exceeds clients (40)"),
        ("rounds=many", "rounds = 'many'"),
        ("budget=-1", "budget = '-1'"),
        ("budget=nan", "budget = 'nan'"),
        ("policy=fpinplus", "Did you mean 'fpin-plus'"),
        ("policy=nowhere:Thing", "No module 'nowhere'"),
        ("pricing=free", "Unknown pricing rule"),
        ("dataset=missing", "does not exist"),
        ("dataset=cifar-10", "Did you mean 'cifar10'"),
        ("device=cuda:7", "no such device"),
        ("model=resnet81", "Did you mean 'resnet18'"),
        ("weights=none.pt", "Cannot read"),
        ("validation-samples=5000", "only 449 test samples"),
        ("rounds", "KEY=VALUE"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(fpin, setting, message):
    assert message in fpin("run", "--set", setting, "--out", "run", fails=True)
    assert not Path("run").exists()


def test_a_used_folder_is_left_as_it_is(fpin):
    run()
    before = books()
    assert "already holds a run" in fpin("run", "--out", "run", fails=True)
    assert books() == before
    Path("mine").mkdir()
    Path("mine/model.pt").write_text("precious")
    assert "would overwrite" in fpin("run", "--out", "mine", fails=True)
    assert Path("mine/model.pt").read_text() == "precious"


def test_a_policys_refusal_leaves_the_folder_free(fpin):
    options = ["run", "--out", "run", *flags(policy="rhfl", rounds=1)]
    assert "no global model" in fpin(*options, "--set=fine-tune-epochs=1", fails=True)
    fpin(*options, "--set=rounds=8")
