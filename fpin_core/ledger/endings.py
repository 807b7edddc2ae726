"""What ties a ledger to the files beside it, so that neither can be cut back or swapped unseen."""

import hashlib
import json
from pathlib import Path
from typing import Any

from fpin_core.base.files import write_whole
from fpin_core.ledger.entries import Ending
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.signing import Checkpoint, is_signed

CHECKPOINT, _SEAL = "checkpoint.json", "fpin seal\n"


def summary_digest(summary: Any) -> str:
    """Of its values, so that line endings and indents do not count."""
    return hashlib.sha256(json.dumps(summary, sort_keys=True).encode()).hexdigest()


def record_ending(ledger: Ledger, summary: Path) -> None:
    """Call it once the model and the `summary` are written."""
    digest = summary_digest(json.loads(summary.read_bytes()))
    with ledger.writing():
        ledger.append([Ending(ledger.last_round().round, digest)], unless_there=True)
    write_checkpoint(ledger)


def write_checkpoint(ledger: Ledger) -> None:
    """A log that is cut at a checkpoint is a valid log, so the latest is kept outside it too.

    The seal is a second signature, so that the file cannot be made from an older one in the log.
    """
    latest = ledger.log.checkpoint()
    fields = {"version": 1, **latest._asdict(), "seal": ledger.signer.sign(_SEAL + latest.text)}
    write_whole(ledger.path.with_name(CHECKPOINT), json.dumps(fields, indent=1) + "\n")


def read_checkpoint(folder: Path) -> Checkpoint | None:
    """Raises ValueError if the file is damaged."""
    if not (path := folder / CHECKPOINT).exists():
        return None
    fields = dict(json.loads(path.read_bytes()))
    kept = Checkpoint(*(fields.get(name, "") for name in Checkpoint._fields))
    if not is_signed(_SEAL + kept.text, fields.get("seal", ""), kept.key):
        raise ValueError(path)
    return kept
