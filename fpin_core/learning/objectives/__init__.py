"""What a model predicts. Nothing here loads torch or scipy until it is needed."""

from fpin_core.data.schema import Schema
from fpin_core.learning.objectives.amounts import Amounts
from fpin_core.learning.objectives.classes import Classes
from fpin_core.learning.objectives.objective import Objective


def objective_of(schema: Schema) -> Objective:
    return Amounts(schema.amount) if schema.amount else Classes(schema)
