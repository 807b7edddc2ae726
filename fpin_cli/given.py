"""The settings that a command line gives: a file, then each `--set`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fpin.errors import FpinError
from fpin.settings import anchored
from fpin.settings_file import app_config, read_toml, read_values


def assignments(items: Sequence[str]) -> dict[str, Any]:
    """Values stay text, quoted or not; `Settings` knows each one's type."""
    values = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not equals:
            raise FpinError(f"{item!r} must have the form KEY=VALUE.")
        value = value.strip()
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        values[key] = value[1:-1] if quoted else value
    return anchored(values, Path.cwd())


def given_values(args: Namespace) -> dict[str, Any]:
    file = args.file or _app_here()
    return {**(read_values(file) if file else {}), **assignments(args.set)}


def _app_here() -> Path | None:
    """So that `fpin run` and `flwr run .` agree inside an app's folder."""
    file = Path("pyproject.toml")
    return file if file.is_file() and app_config(read_toml(file)) else None
