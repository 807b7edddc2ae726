"""The settings that a command line gives: a file, then each `--set`."""

from argparse import Namespace
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from fpin_core.base.errors import FpinError
from fpin_core.config.settings import Settings, anchored, known_settings
from fpin_core.config.settings_file import app_config, read_toml, read_values


def assignments(items: Sequence[str]) -> dict[str, Any]:
    """Values stay text, quoted or not; `Settings` knows each one's type."""
    values = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not equals:
            raise FpinError(f"{item!r} must have the form KEY=VALUE.")
        values[key] = unquoted(value.strip())
    return known_settings(anchored(values, Path.cwd()))


def unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value


def given_values(args: Namespace) -> dict[str, Any]:
    values = read_values(args.file) if args.file else _app_here()
    return known_settings({**values, **assignments(args.set)})


def study_options(args: Namespace) -> dict[str, Any]:
    """A seed in a file is one run's, and a study has its own."""
    seed = assignments(args.set).get("seed")
    return {"out": args.out, "seeds": args.seeds, "jobs": args.jobs, "seed": seed}


def _app_here() -> dict[str, Any]:
    """So that `fpin run` and `flwr run .` agree inside an app's folder.

    fpin's own checkout is the paper's app, so there only the settings that were edited count.
    """
    file = Path("pyproject.toml")
    if not (file.is_file() and app_config(document := read_toml(file))):
        return {}
    own = document.get("project", {}).get("name") == "fpin"
    shipped = Settings(policy="fpin").model_dump() if own else {}
    return {key: value for key, value in read_values(file).items() if value != shipped.get(key)}


def day_in(flag: str, text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text.strip())
    except ValueError:
        raise FpinError(f"{flag} {text!r} is not a date written like 2026-01-31.") from None
