"""Run a paid federation, and study it. docs/api.md describes each name.

Names load on first use, so that answering a bid or `--help` never waits for torch, and a real node
never loads the lab.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fpin.base import moved

if TYPE_CHECKING:
    from fpin.base.errors import FpinError as FpinError
    from fpin.config.settings import Settings as Settings
    from fpin.data.data import Data as Data
    from fpin.data.schema import Schema as Schema
    from fpin.data.store import Samples as Samples
    from fpin.learning.learner import Learner as Learner
    from fpin.learning.recipes.recipe import Recipe as Recipe
    from fpin.learning.task import Task as Task
    from fpin.learning.weights import Weights as Weights
    from fpin.protocol.messages import Survey as Survey
    from fpin_lab.api.runs import Run as Run
    from fpin_lab.api.runs import open_run as open_run
    from fpin_lab.api.runs import run as run
    from fpin_lab.studies.auditing import audit as audit
    from fpin_lab.studies.comparison import compare as compare
    from fpin_lab.testing import PolicyTests as PolicyTests

_HOMES = {
    "run": "fpin_lab.api.runs",
    "open_run": "fpin_lab.api.runs",
    "Run": "fpin_lab.api.runs",
    "compare": "fpin_lab.studies.comparison",
    "audit": "fpin_lab.studies.auditing",
    "PolicyTests": "fpin_lab.testing",
    "FpinError": "fpin.base.errors",
    "Settings": "fpin.config.settings",
    "Data": "fpin.data.data",
    "Schema": "fpin.data.schema",
    "Samples": "fpin.data.store",
    "Learner": "fpin.learning.learner",
    "Recipe": "fpin.learning.recipes.recipe",
    "Task": "fpin.learning.task",
    "Weights": "fpin.learning.weights",
    "Survey": "fpin.protocol.messages",
}
__version__ = "0.1.0"
__all__ = list(_HOMES)

moved.keep_old_names()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fpin' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
