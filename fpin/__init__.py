"""Run a paid federation, and study it. docs/api.md describes each name."""

from typing import TYPE_CHECKING

from fpin_core.base.lazy import on_first_use

if TYPE_CHECKING:
    from fpin.api.runs import Run as Run
    from fpin.api.runs import open_run as open_run
    from fpin.api.runs import run as run
    from fpin.studies.auditing import audit as audit
    from fpin.studies.comparison import compare as compare
    from fpin.testing import PolicyTests as PolicyTests
    from fpin_core.base.errors import FpinError as FpinError
    from fpin_core.config.settings import Settings as Settings
    from fpin_core.data.data import Data as Data
    from fpin_core.data.schema import Schema as Schema
    from fpin_core.data.store import Samples as Samples
    from fpin_core.learning.learner import Learner as Learner
    from fpin_core.learning.recipes.recipe import Recipe as Recipe
    from fpin_core.learning.task import Task as Task
    from fpin_core.learning.weights import Weights as Weights
    from fpin_core.protocol.messages import Survey as Survey

_HOMES = {
    "run": "fpin.api.runs",
    "open_run": "fpin.api.runs",
    "Run": "fpin.api.runs",
    "compare": "fpin.studies.comparison",
    "audit": "fpin.studies.auditing",
    "PolicyTests": "fpin.testing",
    "FpinError": "fpin_core.base.errors",
    "Settings": "fpin_core.config.settings",
    "Data": "fpin_core.data.data",
    "Schema": "fpin_core.data.schema",
    "Samples": "fpin_core.data.store",
    "Learner": "fpin_core.learning.learner",
    "Recipe": "fpin_core.learning.recipes.recipe",
    "Task": "fpin_core.learning.task",
    "Weights": "fpin_core.learning.weights",
    "Survey": "fpin_core.protocol.messages",
}
__version__ = "0.2.0"
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
