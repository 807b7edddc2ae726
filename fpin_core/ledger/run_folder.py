"""A run's folder, held by one server at a time."""

import hashlib
import math
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from fpin_core.base.errors import FpinError
from fpin_core.base.files import holding, is_held, refuse_file, write_whole
from fpin_core.base.money import show, to_millionths
from fpin_core.config.settings import CHANGEABLE, Settings, forbidden_changes
from fpin_core.config.settings_file import read_toml, to_toml
from fpin_core.ledger.endings import CHECKPOINT, write_checkpoint
from fpin_core.ledger.entries import Round
from fpin_core.ledger.ledger import FILE_NAME, Ledger
from fpin_core.ledger.scores import FILE_NAME as SCORES
from fpin_core.ledger.signatures import refuse_altered

SETTINGS, MODEL, REPORT, SUMMARY = "settings.toml", "model.pt", "report.html", "summary.json"
MODELS, INBOX, SECRET, TRUTH, NODES = "models", "inbox", "secret", "truth.json", "nodes"
ALTERNATIVES, CLASSES, READING = "alternatives.json", "classes", "reading.toml"
DIAGNOSTICS, SIDES = "diagnostics.json", "sides.npz"
_LOCK = ".lock"
_OURS = (
    *(SETTINGS, FILE_NAME, MODEL, REPORT, SUMMARY, MODELS, INBOX, SECRET, TRUTH, NODES, SCORES),
    *(ALTERNATIVES, CHECKPOINT, READING, DIAGNOSTICS, SIDES),
)


class RunFolder:
    """Made by `hold`."""

    def __init__(self, path: Path, settings: Settings, ledger: Ledger) -> None:
        self.path, self.settings, self.ledger = path, settings, ledger

    def secret(self, new: str = "") -> str:
        """What a deployment's hidden draws come from, since nodes can see the seed."""
        if not (self.path / SECRET).exists():
            write_whole(self.path / SECRET, new or secrets.token_hex(32), mode=0o600)
        return (self.path / SECRET).read_text()

    def save_model(self, round: int, content: bytes, spent: int) -> Round:
        """Sync a round's model to disk, and return the entry that will name it."""
        name = f"{MODELS}/round-{round:06d}.pt"
        (self.path / MODELS).mkdir(exist_ok=True)
        write_whole(self.path / name, content)
        return Round(round, name, hashlib.sha256(content).hexdigest(), spent)

    def drop_old_models(self) -> None:
        keep = self.path / self.ledger.last_round().model
        for path in (self.path / MODELS).iterdir():
            if path != keep:
                path.unlink()


def refuse_used(path: Path) -> None:
    refuse_file(path)
    if (path / SETTINGS).exists():
        raise FpinError(f"{path} already holds a run. Use another folder, or: fpin resume {path}")
    if taken := [name for name in _OURS if (path / name).exists()]:
        raise FpinError(f"{path} already holds {taken[0]}, which a run would overwrite.")


def settings_to_resume(path: Path, changes: Mapping[str, Any]) -> Settings:
    if not (path / SETTINGS).is_file():
        raise FpinError(f"{path} holds no run to resume: it has no {SETTINGS}.")
    stored = read_toml(path / SETTINGS)
    if Path(stored.get("app-dir", "")).name == CLASSES and (path / CLASSES).is_dir():
        stored["app-dir"] = str((path / CLASSES).resolve())  # the folder may have been moved
    return Settings.stored(stored).changed(changes)


def is_running(path: Path) -> bool:
    return is_held(path / _LOCK)


def locked(path: Path) -> AbstractContextManager[None]:
    refusal = (
        f"Another server is writing to {path}. Stop it first; "
        "after a SuperLink dies, its ServerApp can live on for a minute."
    )
    return holding(path / _LOCK, 1, refusal)


@contextmanager
def hold(path: Path, settings: Settings, *, resume: bool = False) -> Iterator[RunFolder]:
    """Lock `path` for a new run, or for going on with the one that is there."""
    if not resume:
        refuse_used(path)
    path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        if not resume:
            refuse_used(path)
            write_whole(path / SETTINGS, to_toml(settings))
        for draft in path.glob(".*.draft"):
            draft.unlink()
        with Ledger(path / FILE_NAME, create=True) as ledger:
            if ledger.begun:
                _go_on(ledger, settings)
            if resume:
                write_whole(path / SETTINGS, to_toml(settings))
            try:
                yield RunFolder(path, settings, ledger)
            except FpinError:
                if not (resume or ledger.begun):  # the settings were refused: there is no run
                    shutil.rmtree(path / MODELS, ignore_errors=True)
                    for name in (FILE_NAME, SECRET, SETTINGS):
                        (path / name).unlink(missing_ok=True)
                raise


def _go_on(ledger: Ledger, settings: Settings) -> None:
    ledger.key_file = settings.signing_key
    refuse_altered(ledger)
    check_change(ledger, settings)
    ledger.upgrade()
    write_checkpoint(ledger)  # without the key, this stops the run before any node has worked
    if settings != ledger.settings():
        ledger.record_settings(settings)


def check_change(ledger: Ledger, settings: Settings) -> None:
    for key, old, new in forbidden_changes(ledger.settings(), settings):
        raise FpinError(
            f"{key} was {old!r} and cannot become {new!r}: that would alter the "
            f"past. A resumed run may change {', '.join(CHANGEABLE)}."
        )
    last = ledger.last_round()
    open_awards = ledger.awards(last.round + 1)
    if settings.rounds < (begun := last.round + bool(open_awards)):
        raise FpinError(f"rounds cannot be {settings.rounds}: round {begun} is in the ledger.")
    owed = last.spent + sum(award.reserved for award in open_awards)  # recoveries may pass a budget
    if math.isfinite(settings.budget) and to_millionths(settings.budget) < owed:
        raise FpinError(f"budget cannot be {settings.budget}: {show(owed)} is spent or reserved.")
