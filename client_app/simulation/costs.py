"""What a round truly costs each simulated client."""

from pathlib import Path

from fpin_core.base.errors import FpinError
from fpin_core.base.money import LARGEST_BID, to_millionths
from fpin_core.base.seeds import uniforms
from fpin_core.config.groups import TruthSettings
from fpin_core.data.readers.sheets import read_sheet
from fpin_core.data.spelling import fold


def client_costs(settings: TruthSettings, accounts: list[str]) -> list[int]:
    """From the `costs` file, or else drawn evenly between cost-min and cost-max, in cents."""
    if settings.costs:
        return _from_file(Path(settings.costs), accounts)
    low, high = settings.cost_min, settings.cost_max
    draws = low + (high - low) * uniforms(settings.seed, "cost", 0, accounts)
    return [to_millionths(cost) for cost in draws.round(2).clip(low, high).tolist()]


def _from_file(path: Path, accounts: list[str]) -> list[int]:
    sheet = read_sheet(path, ["client", "cost"])
    costs: dict[str, int] = {}
    for row, (name, cost) in enumerate(
        zip(sheet.texts("client"), sheet.numbers("cost"), strict=True)
    ):
        if not 0 <= cost <= LARGEST_BID:
            raise sheet.error(row, f"cost is {cost:g}, but must be from 0 to {LARGEST_BID:g}")
        if fold(name) in costs:
            raise sheet.error(row, f"{name!r} has a cost already")
        costs[fold(name)] = to_millionths(cost)
    if missing := [account for account in accounts if fold(account) not in costs]:
        raise FpinError(f"{path} gives no cost for the client {missing[0]!r}.")
    return [costs[fold(account)] for account in accounts]
