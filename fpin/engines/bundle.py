"""Flower apps on disk: the pyproject.toml that declares one, and the bundle that `--link` sends."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli_w

from fpin import __version__
from fpin_core.base.own_code import TOP, source_files
from fpin_core.base.plugins import own_files
from fpin_core.config.settings import Settings
from fpin_core.config.settings_file import LAUNCH_KEYS, ORDER


def app_document(
    name: str, settings: Settings, dependencies: list[str], code: list[str], **more: str
) -> str:
    """Flower refuses an undeclared key, so every setting is declared."""
    app: dict[str, Any] = {
        "publisher": "fpin",
        "fab-include": code,
        "components": {"serverapp": "server_app:app", "clientapp": "client_app:app"},
        "config": {**LAUNCH_KEYS, **settings.model_dump(), **more},
    }
    project = {"name": name, "version": __version__, "dependencies": dependencies}
    return tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})


def write_bundle(folder: Path, settings: Settings) -> None:
    """This very code and the user's own modules, so that every node runs the same.

    Other files beside the user's may be private.
    """
    _copy(source_files(), TOP, folder)
    for reference in (settings.task, settings.policy):
        if ":" in reference:
            _copy(own_files(reference, settings.app_dir), Path(settings.app_dir), folder)
    document = app_document("fpin-run", Settings(), [], ["**/*.py"], **{ORDER: ""})
    (folder / "pyproject.toml").write_text(document)


def _copy(files: Iterable[Path], top: Path, target: Path) -> None:
    for file in files:
        (copy := target / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
