"""What a simulation knows of its clients, written beside the ledger for reports and audits."""

import json
from collections import Counter
from pathlib import Path

from fpin.base.files import write_whole
from fpin.base.money import to_units
from fpin.ledger.ledger import Ledger
from fpin.ledger.run_folder import TRUTH
from fpin_lab.simulation.behaviours import behaviour_of
from fpin_lab.simulation.effort import effort_of
from fpin_lab.simulation.world import World


def write_truth(world: World, ledger: Ledger, folder: Path) -> None:
    rounds = ledger.last_round().round
    awards = Counter(payment.account for payment in ledger.payments())
    clients = {}
    for client, account in enumerate(world.accounts):
        shard, conduct = world.shard(client), behaviour_of(world, client)
        clients[account] = {
            "noise": shard.noise_rate(conduct.stored_labels(shard, rounds)),
            "cost": to_units(conduct.cost),
            "behaviour": world.behaviour(client),
            "expenses": to_units(conduct.expenses(awards[account], rounds)),
            "owner": world.accounts[world.owners[client]],
            "passes": effort_of(folder, client),
        }
    write_whole(folder / TRUTH, json.dumps({"version": 1, "clients": clients}, indent=1))
