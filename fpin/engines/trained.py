"""A run's latest model, loaded and ready to use."""

from dataclasses import dataclass
from pathlib import Path

from fpin_core.config.settings import Settings
from fpin_core.data.reading import corrected
from fpin_core.data.schema import Schema
from fpin_core.learning.learner import Learner
from fpin_core.learning.model_file import read_model
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import READING, settings_to_resume
from server_app.report.diagnostics import Threshold, read_diagnostics


@dataclass(frozen=True)
class Trained:
    settings: Settings
    learner: Learner
    round: int
    simulated: bool
    threshold: Threshold | None


def trained_model(folder: Path, device: str = "auto") -> Trained:
    with Ledger.of(folder) as ledger, ledger.transaction():
        facts, round = ledger.facts(), ledger.last_round().round
        settings = settings_to_resume(folder, {"device": device})
        weights = read_model(ledger.model_file())
    schema = Schema.model_validate({**facts["schema"], "frozen": ""})
    learner = Learner(settings, corrected(schema, folder / READING))
    learner.load(weights)
    found = read_diagnostics(folder, round)
    return Trained(settings, learner, round, facts["simulated"], found.threshold if found else None)
