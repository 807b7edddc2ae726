"""A link and its runs as one archive, taken while they go on. To unpack it is to restore them."""

import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fpin_core.base.files import replacing, visible
from fpin_core.ledger import ledger as books
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import INBOX, MODELS
from fpin_core.ledger.signing import KEY_NAME
from fpin_core.ledger.verify import first_difference
from fpin_core.protocol.invitation import FILE_NAME as INVITATION
from fpin_core.protocol.member_file import MEMBERS
from server_app.link.folder import PATHS, RUNS, listing, runs_in

# Flower's database is left out: the link makes it anew from the members' files.
_OF_THE_LINK = (
    *(INVITATION, MEMBERS, KEY_NAME, PATHS, "config.toml", "nginx.conf"),
    *("ca.crt", "ca.key", "link.crt", "link.key"),
)


class Backup(NamedTuple):
    """`rounds` has each run's last, by its place in the archive."""

    rounds: dict[str, int]
    notices: list[str]


def back_up(link: Path, more: Sequence[Path], file: Path) -> Backup:
    """`more` are runs that the link does not know, such as those that have moved."""
    done, runs = Backup({}, []), dict.fromkeys([*(each.resolve() for each in more), *runs_in(link)])
    with TemporaryDirectory(prefix=".fpin-", dir=file.parent) as scratch:
        (copy := Path(scratch, "link")).mkdir(mode=0o700)
        for each in (link / name for name in _OF_THE_LINK if (link / name).exists()):
            _copy(each, copy)
        for run in runs:
            if run in runs_in(link) and not (run / books.FILE_NAME).exists():
                done.notices.append(f"{run} is gone. If it has moved, name it after the link.")
                continue
            name = f"runs/{run.name}"
            while name.casefold() in map(str.casefold, done.rounds):
                name += "_"
            _copy_run(run, Path(scratch, name), link, copy)
            with Ledger.snapshot(Path(scratch, name)) as ledger:
                done.rounds[name] = ledger.last_round().round
                if difference := first_difference(ledger):
                    done.notices.append(f"{run} is copied as it is, but is wrong at {difference}.")
        (copy / RUNS).write_text(listing([f"../{name}" for name in done.rounds]))
        with replacing(file, 0o600) as out, tarfile.open(fileobj=out, mode="w:gz") as archive:
            for each in visible(Path(scratch)):
                archive.add(each, each.name)
    return done


def _copy_run(run: Path, to: Path, link: Path, links_copy: Path) -> None:
    """No round can commit meanwhile. The summary goes first, as it is written after the model."""
    (to / MODELS).mkdir(parents=True)
    with Ledger.of(run) as ledger, ledger.transaction():
        model = run / ledger.last_round().model
        ledger.save_as(to / books.FILE_NAME)
        for each in reversed(visible(run)):
            if each.name not in (INBOX, MODELS) and not each.name.startswith(books.FILE_NAME):
                _copy(each, to)
        if model.exists():
            _copy(model, to / MODELS)
        key = ledger.key_path
    if key.is_file() and key != link / KEY_NAME:  # the setting signing-key has named it
        (links_copy / "keys" / to.name).mkdir(parents=True)
        _copy(key, links_copy / "keys" / to.name)


def _copy(place: Path, folder: Path) -> None:
    (shutil.copytree if place.is_dir() else shutil.copy2)(place, folder / place.name)
