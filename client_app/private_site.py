"""The site of a node with `epsilon`. Nothing that it does outside a release depends on a row."""

from logging import INFO, WARNING

from flwr.common import log

from client_app.faults import blamed_on
from client_app.node_config import NodeConfig
from client_app.own_site import OwnSite
from client_app.privacy import Privacy, job_prefix
from client_app.proofs import ProofChecker
from fpin_core.base.files import write_whole
from fpin_core.config.settings import Settings
from fpin_core.data.schema import Schema
from fpin_core.data.sources import open_by_row
from fpin_core.data.store import Samples
from fpin_core.protocol.messages import UNREADABLE_DATA, Acknowledgement, Request

COMMITMENT = "commitment.txt"


class PrivateSite(OwnSite):
    """It has a `store` only once a schema has come."""

    privacy: Privacy

    def __init__(self, config: NodeConfig, settings: Settings, privacy: Privacy) -> None:
        # In bfloat16, a text's vector depends a little on those beside it.
        super().__init__(config, settings.changed({"encoder-precision": "float32"}), False)
        stated = {"decimal": config.decimal, "order": config.date_order}
        self.privacy, self.spelling = privacy, {key: each for key, each in stated.items() if each}

    def notices(self) -> list[str]:
        self.rows()
        return []

    def rows(self) -> int:
        """Of whatever class, as the one noised count serves every run."""
        from fpin_core.data.by_row.source import count_rows, open_rows

        with blamed_on(UNREADABLE_DATA):
            return count_rows(open_rows(self.config.source, self.settings, self.spelling))

    def count(self, request: Request) -> int:
        return self.rows()

    def stored(self, schema: Schema, round: int) -> Samples:
        with blamed_on(UNREADABLE_DATA):
            self.store = open_by_row(self.config.source, self.settings, schema, self.spelling)
            samples = self.store.split(schema, hold_out=False, strict=False)[0]
        for finding in self.store.findings:
            log(WARNING, "%s", finding.text)
        if unused := int((~self.store.array("held_out")).sum()) - len(samples):
            log(
                WARNING,
                "%d samples are left out: they are unreadable, or of no class of the run.",
                unused,
            )
        return samples

    def commitment(self) -> str:
        """Its first ever after, or a changed row would show."""
        if not (file := self.folder / COMMITMENT).exists():
            write_whole(file, f"{super().commitment()}\n")
        return file.read_text().strip()

    def acknowledge(self, request: Request) -> Acknowledgement:
        """Pay for an order that the node does not remember shows that its whole disk is older."""
        known = ProofChecker(self.book, request).known_rounds() if request.receipts else set()
        answer = super().acknowledge(request)
        kept = (each for each in request.receipts if each.number <= (answer.receipts_held or 0))
        if paid := [each.round for each in kept if not each.failure and each.round not in known]:
            self.privacy.charge([job_prefix(request.run, round) for round in paid])
        return answer

    def note_privacy_spent(self, round: int) -> None:
        log(INFO, "Round %d: no bid, as the privacy budget is used up.", round)


def site_of(config: NodeConfig, settings: Settings, hold_out: bool) -> OwnSite:
    config.check_still_private()
    if config.privacy:
        return PrivateSite(config, settings, config.privacy)
    return OwnSite(config, settings, hold_out or config.train_alone)
