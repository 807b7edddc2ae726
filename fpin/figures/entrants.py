"""The leaderboard's methods, and the same small tuning for each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from fpin.figures.markets import Market, Values
from fpin.studies.study import Study
from fpin_core.config.settings import Settings
from strategies.policies import POLICIES
from strategies.policies.baselines.robust_fl import RobustFl

OURS, YARDSTICK = "fpin-appraised", "fedavg"
REFERENCES = {"noise-free labels": "noise-free", "the cleanest half": "cleanest"}
# Epochs a round. They add up over a run, except under ours, which tunes a copy of its model.
FINE_TUNED = {YARDSTICK: 1, "fedcorr": 1, "fpin-plus": 1, OURS: 5}
TUNING_SEED = 100
# A trial is a factor for the market's learning rate, with any other changes.
_TRIALS: list[tuple[float, Values]] = [(0.3, {}), (1, {}), (3, {})]
_OWN_TRIALS = {
    "robust-fl": [(1, {"policy": f"{__name__}:EarlyPseudoLabels"}), *_TRIALS[1:]],
    OURS: [(0.3, {"patience": 0}), (1, {"patience": 0}), (1, {})],
}


class EarlyPseudoLabels(RobustFl):
    """Its source warms up for a tenth of a far longer run."""

    warm_up = 0.1


def methods() -> dict[str, Values]:
    """Fine-tuning lets a method learn from the server's clean samples."""
    found: dict[str, Values] = {name: {"policy": name} for name in POLICIES}
    for name, epochs in FINE_TUNED.items():
        found[f"{name}, fine-tuned"] = found[name] | {"fine-tune-epochs": epochs}
    return found | {name: found[YARDSTICK] | {"reference": k} for name, k in REFERENCES.items()}


def trials(method: Values, market: Market) -> list[Values]:
    """Three for each method. One that has a setting of its own gives up a rate to try it."""
    rate = Settings.parse(market.values).learning_rate
    return [
        method | {"learning-rate": round(factor * rate, 9)} | changes
        for factor, changes in _OWN_TRIALS.get(method["policy"], _TRIALS)
    ]


def tune(study: Study, markets: Sequence[Market]) -> dict[tuple[str, str], Values]:
    """Each method's best trial, by group and method, on a seed that is not reported."""
    seed = next(each for each in range(TUNING_SEED, 10**9) if each not in study.seeds)
    firsts = {market.group: market for market in reversed(markets)}
    tried = {
        (group, name, place): trial
        for (group, market), (name, method) in product(sorted(firsts.items()), methods().items())
        for place, trial in enumerate(trials(method, market))
    }
    cases = {key: _tested_once(firsts[key[0]].settings() | trial) for key, trial in tried.items()}
    accuracy = {key: run.accuracy for key, [run] in replace(study, seeds=[seed]).run(cases).items()}
    best = {key[:2]: key for key in sorted(accuracy, key=accuracy.__getitem__)}
    rows = [
        [*key[:2], _written(trial), seed, accuracy[key], "yes" if best[key[:2]] == key else "no"]
        for key, trial in tried.items()
    ]
    header = ["data", "method", "settings", "seed", "accuracy (%)", "chosen"]
    study.write_csv("leaderboard-tuning", header, rows)
    return {pair: tried[key] for pair, key in best.items()}


def _tested_once(values: Values) -> Values:
    return values | {"evaluate-every": Settings.parse(values).rounds}


def _written(values: Values) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items())
