"""Who holds the training data, and how they are reached. The server is handed one of these."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flwr.serverapp import Grid

from fpin_core.base.seeds import Seed
from fpin_core.config.settings import Settings
from fpin_core.data.evidence import Summaries
from fpin_core.data.overview import Overview
from fpin_core.data.schema import Manifest, Schema
from fpin_core.data.store import Samples
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import RunFolder
from server_app.earlier import Earlier
from server_app.report.alternatives import Alternatives
from strategies import PaidFederation
from strategies.transport.roster import Roster

MAY_HAVE_SEEN = (
    "If rows have been added, the earlier model has trained on some that are now held out, which "
    "flatters the scores. Set test-data for scores that hold."
)


class Environment(ABC):
    """`describe` sets the `manifests`, and `count` the rest. After that, `settings` are decided.

    If the server can see the training samples, `train` has them, and `owners` says who holds each.
    `sites` has each real site's columns, to hold against the others'.
    """

    manifests: Sequence[Manifest]
    roster: Roster
    train: Samples | None = None
    owners = b""
    sites: Mapping[str, Summaries] = {}

    def __init__(self, settings: Settings, out: Path) -> None:
        self.settings, self.out = settings, out

    @abstractmethod
    def check_resumable(self, facts: dict[str, Any]) -> None:
        """Refuse a run that was begun in another kind of environment."""

    @abstractmethod
    def describe(
        self, grid: Grid, overview: Overview, own: Manifest | None, agreed: Schema | None
    ) -> str:
        """Learn what the holders have, and return the objective under which they have read it.

        `own` describes the server's test data. A resumed run has `agreed` a schema before.
        """

    @abstractmethod
    def agree(self, own: Manifest | None) -> Schema:
        """`own` describes the server's test data."""

    @abstractmethod
    def count(self, schema: Schema, overview: Overview, resumed: bool) -> Samples | None:
        """Fill in the overview's counts, and return the test samples if they are at hand."""

    @abstractmethod
    def sketches(self, schema: Schema) -> list[Summaries]:
        """Of the holders that describe their data, for the table model's bins."""

    @abstractmethod
    def train_alone(self, grid: Grid, strategy: PaidFederation, found: Alternatives) -> None:
        """Add what the holders' data gives without a federation."""

    @abstractmethod
    def follow(self, earlier: Earlier, overview: Overview) -> None:
        """Keep what the `earlier` model was fitted to out of the test set, or give notice."""

    def hidden_seed(self) -> Seed:
        """For the draws that come before the first round, and that no holder may guess."""
        return self.roster.early_seed(self.out)

    def record(self, folder: RunFolder) -> None:  # noqa: B027
        """Called before the first round and after the last, to add files to the folder."""

    def check_turnout(self, ledger: Ledger) -> None:  # noqa: B027
        """Called when all is written. It raises if too few holders took part."""


def private_notice(settings: Settings) -> str:
    """What an operator must know if some of the holders train under differential privacy."""
    notice = "They train by DP-SGD, whatever the policy's recipe, and their sizes are noised."
    if settings.policy in ("fpin-appraised", "fedavg"):
        return notice
    return (
        f"{notice} They report no losses or surveys, so {settings.policy} may misjudge them: "
        "their losses count as those of chance. fpin-appraised needs no such report."
    )
