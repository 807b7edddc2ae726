"""What a data owner gives `fpin node`, or `flower-supernode --node-config`."""

import hashlib
import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from client_app.privacy import Budget, Privacy, has_been_private
from client_app.spending import NODES_HOME
from fpin_core.base.errors import FpinError, unknown
from fpin_core.base.money import LARGEST_BID, to_millionths
from fpin_core.base.plugins import load_object
from fpin_core.config.groups import DELTA, PRIVATE_JOBS, Cost, Delta, Epsilon, PrivateJobs
from fpin_core.config.settings import canonical


class NodeConfig(BaseModel):
    """A bid is `cost` + `cost-per-sample` × samples, or else what `cost-function` returns."""

    model_config = ConfigDict(alias_generator=canonical, extra="forbid", frozen=True)

    data: Path
    cost: Cost | None = None
    cost_per_sample: Cost | None = None
    cost_function: str = ""
    device: str = "auto"
    encoder: Path | None = None
    state_dir: Path | None = None
    train_alone: bool = False
    epsilon: Epsilon = math.inf
    delta: Delta = DELTA
    private_jobs: PrivateJobs = PRIVATE_JOBS
    decimal: Literal["", ".", ","] = ""
    date_order: Literal["", "day first", "month first"] = ""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        keys = [canonical(name) for name in cls.model_fields]
        given = {canonical(key): value for key, value in values.items()}
        given.pop("name", None)  # Flower's examples set one; an account takes its registered name
        if strangers := sorted(given.keys() - set(keys)):
            raise unknown("node setting", strangers[0], keys)
        if str(given.get("epsilon", "")).strip().lower() == "none":
            given["epsilon"] = math.inf
        try:
            config = cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            raise FpinError(f"Node setting {first['loc'][0]}: {problem}.") from None
        if config.epsilon == math.inf and given.keys() & {"delta", "private-jobs"}:
            raise FpinError("delta and private-jobs protect nothing without epsilon.")
        if config.epsilon == math.inf and (config.decimal or config.date_order):
            raise FpinError("Without epsilon, the file itself shows its decimal and date-order.")
        if config.epsilon < math.inf and config.train_alone:
            raise FpinError("A node with epsilon scores no model, so it cannot offer train-alone.")
        if bool(config.cost_function) == (
            config.cost is not None or config.cost_per_sample is not None
        ):
            raise FpinError("A node needs either cost and/or cost-per-sample, or cost-function.")
        return config

    @property
    def source(self) -> str:
        return str(self.data.expanduser().resolve())

    @property
    def folder(self) -> Path:
        """Where receipts and corrections live; by default one place per data path."""
        digest = hashlib.sha256(self.source.encode()).hexdigest()[:8]
        return (self.state_dir or NODES_HOME / f"{Path(self.source).stem}-{digest}").expanduser()

    @property
    def privacy(self) -> Privacy | None:
        if self.epsilon < math.inf:
            return Privacy(self.folder, Budget(self.epsilon, self.delta, self.private_jobs))
        return None

    @property
    def has_chosen_privacy(self) -> bool:
        return "epsilon" in self.model_fields_set

    def check_still_private(self) -> None:
        """A node that has been private does not stop being so because a line was lost."""
        if not self.has_chosen_privacy and has_been_private(self.folder):
            raise FpinError(
                "This node has been private, but epsilon is no longer set. Set it again, or set "
                'epsilon = "none" to work with no bound.'
            )

    def bid(self, round: int, samples: int) -> int | None:
        price = (self.cost or 0) + (self.cost_per_sample or 0) * samples
        if self.cost_function and (price := self._ask_function(round, samples)) is None:
            return None
        if not (isinstance(price, Real | Decimal) and 0 <= float(price) <= LARGEST_BID):
            raise FpinError(f"The node's cost is {price!r}, but must be from 0 to {LARGEST_BID:g}.")
        return to_millionths(float(price))

    def _ask_function(self, round: int, samples: int) -> Any:
        file, _, name = self.cost_function.rpartition(":")
        path = Path(file).expanduser()
        reference = (f"{path.stem}:{name}", str(path.resolve().parent))
        function = (
            load_object(*reference) if path.suffix == ".py" else load_object(self.cost_function)
        )
        try:
            return function(round=round, samples=samples)
        except Exception as error:
            call = f"{name}(round={round}, samples={samples})"
            raise FpinError(f"The cost-function {call} raised {error!r}.") from error
