"""The client that every behaviour departs from."""

from collections.abc import Callable

from client_app.simulation.world import Shard, World
from client_app.sites import Behaviour
from fpin_core.ledger.entries import Receipt
from mechanism.arrays import Indices


class Honest(Behaviour):
    """Bids its cost, trains as asked and reports what it finds."""

    def __init__(self, world: World, client: int) -> None:
        self.world, self.client, self.settings = world, client, world.settings
        self.account, self.cost = world.accounts[client], world.costs[client]

    def bid(self, receipts: Callable[[], list[Receipt]]) -> int:
        return self.cost

    def admitted_size(self, size: int) -> int:
        return size

    def claimed_size(self, size: int) -> int:
        return size

    def stored_labels(self, shard: Shard, round: int) -> Indices:
        return shard.samples.labels

    def expenses(self, awards: int, rounds: int) -> int:
        """What taking part has truly cost it."""
        return awards * self.cost
