"""One run, from its settings to its finished folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from flwr.serverapp import Grid

from fpin.data.hub import pinned
from fpin.errors import FpinError
from fpin.files import write_whole
from fpin.ledger.entries import Round
from fpin.ledger.ledger import FILE_NAME, Ledger
from fpin.run_folder import MODEL, check_change, hold, refuse_used
from fpin.schema import Schema
from fpin.settings import Settings
from fpin.simulation.truth import write_truth
from fpin.simulation.world import world_for
from fpin.summary import write_summary
from server_app.gather import gather
from strategies import PaidFederation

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
    simulated = grid.run.primary_task_type == SIMULATION
    if simulated:
        torch.set_num_threads(1)  # sums round differently on different numbers of threads
    if not resume:
        refuse_used(out)
    settings = pinned(settings)
    facts = _facts_to_resume(out, settings, simulated) if resume else {}
    agreed = Schema.model_validate(facts["schema"]) if facts else None
    federation = gather(None if simulated else grid, settings, agreed)
    if facts.get("labels", federation.labels) != federation.labels:  # fpin 0.1 recorded none
        sources = " or ".join(filter(None, [settings.dataset * simulated, settings.test_data]))
        raise FpinError(f"The labels in {sources} have changed since the run began.")
    world_for.cache_clear()  # the data may have changed since this process last read it
    with hold(out, settings, resume=resume) as folder:
        strategy = PaidFederation(folder, federation, on_round)
        if simulated:
            write_truth(world_for(settings, out.absolute()), folder.ledger, out)
        yield strategy
        if simulated:
            write_truth(world_for(settings, out.absolute()), folder.ledger, out)
        write_whole(out / MODEL, folder.ledger.model_file().read_bytes())
        write_summary(out)
        if report:
            from fpin.report.run_report import write_report

            write_report(out)


def _facts_to_resume(out: Path, settings: Settings, simulated: bool) -> dict[str, Any]:
    if not (out / FILE_NAME).exists():
        return {}
    with Ledger(out / FILE_NAME) as ledger:
        if not ledger.begun:
            return {}
        facts = ledger.facts()
        if facts["simulated"] and not simulated:
            raise FpinError(f"{out} holds a simulation, which real nodes cannot go on with.")
        if simulated and not facts["simulated"]:
            raise FpinError(
                f"{out} holds a deployment. Resume it with --link and its SuperLink's name."
            )
        check_change(ledger, settings)
        return facts
