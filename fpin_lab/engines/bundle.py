"""Flower apps on disk: the pyproject.toml that declares one, and the bundle that `--link` sends."""

import ast
import shutil
from pathlib import Path
from typing import Any

import tomli_w

from fpin import __version__
from fpin.base.plugins import source_of
from fpin.config.settings import Settings
from fpin.config.settings_file import LAUNCH_KEYS

PACKAGES = ("mechanism", "fpin", "strategies", "server_app", "client_app", "fpin_lab")


def app_document(name: str, settings: Settings, dependencies: list[str], code: list[str]) -> str:
    """Flower refuses an undeclared key, so every setting is declared."""
    app: dict[str, Any] = {
        "publisher": "fpin",
        "fab-include": code,
        "components": {"serverapp": "server_app:app", "clientapp": "client_app:app"},
        "config": {**LAUNCH_KEYS, **settings.model_dump()},
    }
    project = {"name": name, "version": __version__, "dependencies": dependencies}
    return tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})


def write_bundle(folder: Path, settings: Settings) -> None:
    """This very code and the user's own modules, so that every node runs the same."""
    for package in PACKAGES:
        _copy_code(Path(__file__).parents[2] / package, folder / package)
    for reference in (settings.task, settings.policy):
        if ":" in reference:
            _copy_own(source_of(reference, settings.app_dir), Path(settings.app_dir), folder)
    document = app_document("fpin-run", Settings(), [], ["**/*.py"])
    (folder / "pyproject.toml").write_text(document)


def _copy_own(source: Path, app_dir: Path, folder: Path) -> None:
    """The module and the neighbours that it imports; other files there may be private."""
    if not source.is_relative_to(app_dir) or "site-packages" in source.parts:
        return  # installed, as it must be on the nodes
    top = app_dir / source.relative_to(app_dir).parts[0]
    if (folder / top.name).exists():
        return
    files = _copy_code(top, folder / top.name) if top.is_dir() else [shutil.copy(top, folder)]
    for name in {name for file in files for name in _imports(Path(file))}:
        for neighbour in (app_dir / f"{name}.py", app_dir / name / "__init__.py"):
            if neighbour.is_file():
                _copy_own(neighbour, app_dir, folder)


def _imports(file: Path) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return [name.partition(".")[0] for name in names]


def _copy_code(package: Path, target: Path) -> list[Path]:
    files = sorted(package.rglob("*.py"))
    for file in files:
        (copy := target / file.relative_to(package)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return files
