"""Carrying a run out, here or on a SuperLink, under a progress bar."""

import os
import shlex
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from fpin_core.base.errors import FpinError
from fpin_core.base.extras import require
from fpin_core.base.machine import device_in_use
from fpin_core.base.money import show
from fpin_core.base.offline import SWITCHES
from fpin_core.base.progress import progress
from fpin_core.base.saved_classes import is_saved, let_go
from fpin_core.config.settings import Settings
from fpin_core.data.overview import DataSummary
from fpin_core.ledger.entries import Round
from fpin_core.ledger.run_folder import SETTINGS
from fpin_core.ledger.scores import in_a_word


def launch(
    settings: Settings,
    out: Path,
    link: str | None,
    on_data: Callable[[DataSummary], None],
    *,
    resume: bool,
) -> None:
    os.environ.update(SWITCHES)
    if link and (is_saved(settings.policy) or is_saved(settings.task)):
        raise FpinError("Nodes are sent source code, so put the class in a file and import it.")
    if link == "local":
        require("simulation")
    with ExitStack() as stack:
        stack.callback(let_go)
        bar = None

        def begin(data: DataSummary) -> None:
            """Until now the terminal was the encoder's, for its own bar."""
            nonlocal bar
            device = device_in_use(settings.device) if link in (None, "", "local") else ""
            on_data(data.model_copy(update={"device": device}))
            bar = stack.enter_context(progress(settings.policy, settings.rounds))

        def advance(entry: Round) -> None:
            said = filter(None, [in_a_word(entry), f"spent {show(entry.spent)}"])
            if bar is not None:
                bar.set_postfix_str(", ".join(said), refresh=False)
                bar.update(entry.round - bar.n)

        try:
            if link:
                from fpin.engines.flower import Link
                from fpin.engines.link import run_on_link

                run_on_link(
                    settings, out, Link.of(link), resume=resume, on_round=advance, on_data=begin
                )
            else:
                from fpin.engines.local import run_locally

                run_locally(settings, out, resume=resume, on_round=advance, on_data=begin)
        except (KeyboardInterrupt, OSError, sqlite3.OperationalError) as error:
            if (out / SETTINGS).exists():
                command = ["fpin", "resume", str(out), *(["--link", link] if link else [])]
                error.add_note(f"Nothing is lost. Go on with: {shlex.join(command)}")
            raise
