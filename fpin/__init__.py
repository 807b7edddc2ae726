"""What the server and the nodes of a paid federation share.

Names load on first use, so that answering a bid or `--help` never waits for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fpin.data.data import Data
    from fpin.errors import FpinError
    from fpin.learning.recipes.recipe import Recipe
    from fpin.learning.task import Task
    from fpin.schema import Schema
    from fpin.settings import Settings

__version__ = "0.1.0"
__all__ = ["Data", "FpinError", "Recipe", "Schema", "Settings", "Task"]

_HOMES = {
    "Data": "fpin.data.data",
    "FpinError": "fpin.errors",
    "Recipe": "fpin.learning.recipes.recipe",
    "Schema": "fpin.schema",
    "Settings": "fpin.settings",
    "Task": "fpin.learning.task",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fpin' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
