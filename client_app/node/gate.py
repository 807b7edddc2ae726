"""What a request may make a node run or download. Every message passes here before the worker."""

import json
import shlex
from collections.abc import Callable
from typing import Any

from flwr.app import Message

from client_app.faults import Fault
from client_app.node.approvals import Approvals, hash_of
from client_app.node.bundles import Bundle
from client_app.node.owner_file import OwnerFile
from fpin_core.base.errors import printable
from fpin_core.config.settings import A_FOLDER, READING, Settings, canonical, is_withheld
from fpin_core.protocol.invitation import Invitation, reading_in
from fpin_core.protocol.messages import UNAPPROVED_CODE, UNAPPROVED_ENCODER, UNAPPROVED_READING

_DECIDED_BY_A_RUN = ("encoder", "task", "data_version", "objective")
_HOW_TO_READ = {key for key in READING if not key.startswith(_DECIDED_BY_A_RUN)}


class Gate:
    """Each check raises a `Fault` whose message tells the owner what to do."""

    def __init__(self, owner: OwnerFile, invitation: Invitation) -> None:
        self._owner, self._invitation = owner, invitation
        self._approvals = Approvals(owner.config.folder)

    def check_code(self, bundle: Bundle) -> None:
        if bundle.differing:
            self._require(UNAPPROVED_CODE, "code", bundle.hash, bundle.differences)

    def check_request(self, message: Message, bundle: Bundle) -> None:
        """The body is written anew, so that the worker can read in it only what was checked."""
        body = json.loads(str(message.content.config_records["body"]["json"]))
        values = {canonical(key): value for key, value in json.loads(body["settings"]).items()}
        values = {key: value for key, value in values.items() if not is_withheld(key)}
        settings = reading_in(values)
        for reference in (settings.task, str(body.get("recipe", ""))):
            self._check_module(reference, bundle)
        self.check_encoder(settings)
        if self._owner.config.privacy:
            self._check_reading(settings)
        body["settings"] = json.dumps(values)
        message.content.config_records["body"]["json"] = json.dumps(body)

    def check_encoder(self, settings: Settings) -> None:
        name, revision = settings.encoder, settings.encoder_revision
        if name and not (self._owner.config.encoder or name.startswith(A_FOLDER)):
            text = f"The encoder {name}, at revision {revision or 'latest'}, from Hugging Face"
            more = "Only its weights, settings and vocabulary are downloaded, and no code."
            hash = hash_of("encoder", name, revision)
            self._require(UNAPPROVED_ENCODER, "an encoder", hash, _text(text, more))

    def _check_module(self, reference: str, bundle: Bundle) -> None:
        """Importing a module runs it, even one that is on this machine for another purpose."""
        module, colon, _ = reference.partition(":")
        if colon and not bundle.has_module(module):
            text = _text(f"The import of {reference} from this machine: it is not in the bundle")
            self._require(UNAPPROVED_CODE, "a module", hash_of("module", reference), text)

    def _check_reading(self, settings: Settings) -> None:
        """Whether a file can be read in some other way tells of its rows, outside the bound."""
        asked: dict[str, Any] = settings.model_dump(include=_HOW_TO_READ)
        invited = self._invitation.settings.model_dump(include=_HOW_TO_READ)
        if changes := [f"{key} = {asked[key]!r}" for key in asked if asked[key] != invited[key]]:
            text = _text("Data settings that are not the invitation's", *changes)
            self._require(UNAPPROVED_READING, "data settings", hash_of("data", asked), text)

    def _require(self, code: int, what: str, hash: str, text: Callable[[], str]) -> None:
        if not self._approvals.has(hash, text):
            command = shlex.join(["fpin", "approve", str(self._owner.path)])
            raise Fault(code, f"The run needs {what} that you have not approved. See: {command}")


def _text(*lines: str) -> Callable[[], str]:
    return lambda: "".join(f"{printable(line)}\n" for line in lines)
