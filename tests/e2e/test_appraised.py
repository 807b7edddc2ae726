"""Whole markets under fpin-appraised, with a fifth of the clients deviating."""

import numpy as np

import fpin
from client_app.simulation.world import World

from support import run, small

MARKET = {"policy": "fpin-appraised", "model": "linear", "clients": 20, "winners": 5, "rounds": 12}
CAUGHT = ["free-ride", "reverse", "scale", "replay-own", "replay-global", "extrapolate"]
CAUGHT += ["masked-replay", "poison"]


def test_cheating_earns_nothing_and_spares_the_model_and_cleaning_pays():
    others = ["launder", "copy", "clean-first"]
    audit = fpin.audit([*CAUGHT, *others], seeds=[0], behaviour_share=0.2, patience=0, **MARKET)
    table = audit.table.set_index("behaviour")
    assert table.loc[[*CAUGHT, "launder", "copy"], "gain"].max() <= 0.05
    assert table.loc[CAUGHT[:-1], "refused"].min() > 0.5  # their first jobs are honest
    assert table.loc["poison", "refused"] > 0
    assert table.loc["clean-first", "gain"] > 0.1
    assert table["honest_refused"].mean() < 0.01
    assert table["accuracy"].min() > audit.results["honest"][0].accuracy / 100 - 0.04


def test_it_sees_through_noise_that_all_clients_share():
    market = {**MARKET, "noise": "pair", "samples_per_client": 0, "rounds": 20}
    ours, plus = run("ours", **market), run("plus", **{**market, "policy": "fpin-plus"})
    assert ours.noise_correlation > 0.9
    assert ours.accuracy > plus.accuracy + 0.1


def test_an_audits_deviators_come_from_every_quarter_of_noise_and_of_cost():
    world = World(small(clients=40, behaviour="forge", deviators="spread", behaviour_share=0.2))
    chosen = [world.behaviour(client) == "forge" for client in range(40)]
    for values in (world.rates, world.costs):
        assert set(np.argsort(np.argsort(values))[chosen] // 10) == {0, 1, 2, 3}
