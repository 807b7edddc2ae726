"""One run, from its settings to its finished folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from logging import WARNING
from pathlib import Path
from typing import Any

from flwr.common import log
from flwr.serverapp import Grid

from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.config.settings import OPEN, Settings
from fpin_core.data.findings import refuse_problems
from fpin_core.data.reading import Reading
from fpin_core.data.schema import Schema
from fpin_core.data.sources import pinned
from fpin_core.learning.alone import fits_alone
from fpin_core.learning.model_file import read_model
from fpin_core.ledger.endings import record_ending
from fpin_core.ledger.entries import AFTER, Round
from fpin_core.ledger.ledger import FILE_NAME, Ledger
from fpin_core.ledger.run_folder import (
    MODEL,
    READING,
    SETTINGS,
    SUMMARY,
    check_change,
    hold,
    refuse_used,
    settings_to_resume,
)
from server_app.deployment import Deployment
from server_app.diagnosis import diagnose
from server_app.environment import Environment
from server_app.gather import examine
from server_app.report.alternatives import read_alternatives
from server_app.report.run_report import write_report
from server_app.report.summary import write_summary
from server_app.standalone import on_the_server
from strategies import PaidFederation, Policy
from strategies.federation import Federation
from strategies.policies import policy_class

SIMULATION = "flwr-simulation"  # Flower's name for such a run's task


@contextmanager
def federation_run(
    grid: Grid,
    settings: Settings,
    out: Path,
    *,
    resume: bool = False,
    report: bool = True,
    on_round: Callable[[Round], None] = lambda _: None,
) -> Iterator[PaidFederation]:
    """Check the settings and the data, lock `out`, and yield the strategy, ready to `start`.

    On leaving, the model, the summary and the report are written.
    """
    if not resume:
        refuse_used(out)
    elif (out / SETTINGS).exists():  # what is left open stays as the run decided it
        before, given = settings_to_resume(out, {}), settings.model_dump()
        left_open = {key: given[key] or getattr(before, key) for key in OPEN}
        settings = settings.changed({**left_open, "data_version": before.data_version})
    holders = _environment(grid)(pinned(settings), out)
    federation = _federation(grid, holders, resume=resume)
    with hold(out, holders.settings, resume=resume) as folder:
        strategy = PaidFederation(folder, federation, on_round)
        if (schema := federation.learner.schema).used and not (out / READING).exists():
            write_whole(out / READING, Reading.of(schema).to_toml())
        holders.record(folder)
        yield strategy
        holders.record(folder)
        write_whole(out / MODEL, folder.ledger.model_file().read_bytes())
        write_summary(out)
        record_ending(folder.ledger, out / SUMMARY)
        _diagnose(strategy)
        if report:
            _weigh_alternatives(grid, holders, strategy)
            write_report(out)
        holders.check_turnout(folder.ledger)


def _federation(grid: Grid, holders: Environment, *, resume: bool) -> Federation:
    """Stops on any problem in the data, or if a resumed run's is not as it was."""
    settings, facts = holders.settings, _facts_to_resume(holders) if resume else {}
    agreed = Schema.model_validate(facts["schema"]) if facts else None
    overview, federation = examine(grid, holders, agreed)
    refuse_problems(overview.findings)
    assert federation
    known = facts.get("labels")
    changed = (
        known != federation.labels if known else facts and _scores_otherwise(holders, federation)
    )
    if changed:
        seen = filter(None, [settings.dataset if holders.train else "", settings.test_data])
        raise FpinError(
            f"The labels or sites in {' or '.join(seen)} have changed since the run began."
        )
    return replace(federation, after=facts.get(AFTER)) if facts else federation


def _scores_otherwise(holders: Environment, federation: Federation) -> bool:
    """The first release kept no hash of the labels, but others give its model another score."""
    learner, test = federation.learner, federation.test
    with Ledger.of(holders.out) as ledger:
        accuracy, model = ledger.last_round().accuracy, read_model(ledger.model_file())
    if not test or accuracy is None or policy_class(holders.settings).own_model != Policy.own_model:
        return False
    learner.load(model)
    # Which samples are set aside for validation has changed since, and that moves it a little.
    return abs(learner.score(test)[0] / len(test) - accuracy) > 0.1


def _environment(grid: Grid) -> type[Environment]:
    """The server's one choice. A deployment never loads the simulation."""
    if grid.run.primary_task_type != SIMULATION:
        return Deployment
    from server_app.simulation.environment import Simulation

    return Simulation


def _facts_to_resume(holders: Environment) -> dict[str, Any]:
    if not (holders.out / FILE_NAME).exists():
        return {}
    with Ledger(holders.out / FILE_NAME) as ledger:
        if not ledger.begun:
            return {}
        holders.check_resumable(facts := ledger.facts())
        check_change(ledger, holders.settings)
        return facts


def _diagnose(strategy: PaidFederation) -> None:
    federation, round = strategy.federation, strategy.ledger.last_round().round
    if round and federation.test:
        federation.learner.load(read_model(strategy.ledger.model_file()))
        found = diagnose(federation.learner, federation.test, federation.validation, round)
        found.write(strategy.folder.path)


def _weigh_alternatives(grid: Grid, holders: Environment, strategy: PaidFederation) -> None:
    """The run is whole without them, so a starting model that has gone does not fail it."""
    round, federation = strategy.ledger.last_round().round, strategy.federation
    wanted, known = holders.settings.alternatives, read_alternatives(holders.out, round)
    if not round or wanted == "none" or (known and not (wanted == "all" and known.left_out)):
        return
    if federation.test and not fits_alone(federation.learner.schema, federation.test):
        return
    try:
        found = on_the_server(federation, round)
        holders.train_alone(grid, strategy, found)
    except FpinError as error:
        log(WARNING, "The report cannot say what training alone gives: %s", error)
    else:
        found.write(holders.out)
