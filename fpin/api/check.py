"""Reading the data as a run would, without running a round."""

from pathlib import Path

from fpin.engines.local import LocalGrid
from fpin_core.config.settings import Settings
from fpin_core.data.findings import noting
from fpin_core.data.overview import Overview
from fpin_core.data.sources import pinned
from server_app.gather import examine
from server_app.simulation.environment import Simulation


def check_data(settings: Settings) -> Overview:
    """All that a run would find in its data, and whether its policy takes the settings."""
    holders = Simulation(pinned(settings), Path())
    overview, federation = examine(LocalGrid(), holders)
    if federation:
        with noting(overview.findings):
            federation.policy(holders.settings, settings.seed, settings.rounds)
    return overview
