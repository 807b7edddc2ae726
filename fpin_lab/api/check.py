"""Reading the data as a run would, without running a round."""

from pathlib import Path

from fpin.config.settings import Settings
from fpin.data.encoding.hub import pinned
from fpin.data.findings import noting
from fpin.data.overview import Overview
from fpin_lab.engines.local import LocalGrid
from fpin_lab.simulation.environment import Simulation
from server_app.gather import examine


def check(settings: Settings) -> Overview:
    """All that a run would find in its data, and whether its policy takes the settings."""
    overview, federation = examine(LocalGrid(), Simulation(settings := pinned(settings), Path()))
    if federation:
        with noting(overview.findings):
            federation.policy(settings, settings.seed, settings.rounds)
    return overview
