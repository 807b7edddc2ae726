"""One run's books, as the report and its charts read them."""

from dataclasses import dataclass
from functools import cached_property

from fpin_core.ledger.entries import Round
from fpin_core.ledger.statement import Line
from server_app.report.diagnostics import Diagnostics
from server_app.report.summary import Client, Summary


@dataclass(frozen=True)
class Books:
    """`clients` run from the cleanest to the noisiest."""

    rounds: list[Round]
    clients: list[Client]
    lines: list[Line]
    budget: float
    summary: Summary
    diagnostics: Diagnostics | None

    @cached_property
    def estimates(self) -> bool:
        return any(client.estimated_noise is not None for client in self.clients)

    @cached_property
    def appraised(self) -> bool:
        return self.summary.appraised

    @property
    def measure(self) -> str:
        if self.appraised:
            return "Appraisal"
        return "Estimated noise" if self.estimates else "Noise score"

    def judged(self, client: Client) -> float | None:
        """The client's `measure`: the best that the server knows of its data."""
        if self.appraised:
            return client.appraisal
        return client.estimated_noise if self.estimates else client.noise_score

    def noise(self, client: Client) -> float | None:
        """The same, turned so that more is worse."""
        value = self.judged(client)
        return 1 - value if self.appraised and value is not None else value
