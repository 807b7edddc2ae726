"""What a simulation knows of its clients, written beside the ledger for reports and audits."""

import json
from collections import Counter
from pathlib import Path

from client_app.simulation.behaviours import behaviour_of
from client_app.simulation.effort import effort_of
from client_app.simulation.world import World
from fpin_core.base.files import write_whole
from fpin_core.base.money import to_units
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import TRUTH


def write_truth(world: World, ledger: Ledger, folder: Path) -> None:
    rounds = ledger.last_round().round
    awards = Counter(payment.account for payment in ledger.payments())
    clients = {}
    for client, account in enumerate(world.accounts):
        shard, behaviour = world.shard(client), behaviour_of(world, client)
        clients[account] = {
            "noise": shard.noise_rate(behaviour.stored_labels(shard, rounds)),
            "cost": to_units(behaviour.cost),
            "behaviour": world.behaviour(client),
            "expenses": to_units(behaviour.expenses(awards[account], rounds)),
            "owner": world.accounts[world.owners[client]],
            "passes": effort_of(folder, client),
        }
    write_whole(folder / TRUTH, json.dumps({"version": 1, "clients": clients}, indent=1))
