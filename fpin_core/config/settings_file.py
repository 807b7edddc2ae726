"""Settings in TOML files."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from fpin_core.base.errors import FpinError
from fpin_core.base.files import read_text
from fpin_core.config.settings import Settings, anchored

# Flower has no flags of ours, so `--out` and `fpin resume` travel in its run config.
LAUNCH_KEYS: dict[str, Any] = {"out": "", "resume": False}
# Every node can read the run config. So it may instead name an order: a file in the link's folder.
ORDER, ORDERS = "order", "orders"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, "UTF-8"))
    except tomllib.TOMLDecodeError as error:
        raise FpinError(f"{path} is not valid TOML: {error}.") from None


def app_config(document: dict[str, Any]) -> dict[str, Any] | None:
    """The settings in a pyproject.toml, if it is that of an fpin app."""
    config = document.get("tool", {}).get("flwr", {}).get("app", {}).get("config", {})
    if not LAUNCH_KEYS.keys() <= config.keys():
        return None
    return {key: value for key, value in config.items() if key not in LAUNCH_KEYS}


def read_values(path: Path) -> dict[str, Any]:
    """The settings in a flat file or an app's pyproject.toml, with paths taken from its folder."""
    document = read_toml(path)
    return anchored(app_config(document) or document, path.parent)


def to_toml(settings: Settings) -> str:
    return tomli_w.dumps(settings.model_dump())
