"""A node's keys. Each is an account, and is for one link.

Flower's login signs only the time. A second link that saw it could log in at the first as the node.
"""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from client_app.node.owner_file import OwnerFile
from client_app.proofs import trust_key, trusted_keys
from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.base.node_keys import account_of, new_private_key, public_half
from fpin_core.protocol.flower_private import public_key_to_bytes
from fpin_core.protocol.invitation import Invitation

KEY = "node.key"


class LinkKey:
    """The key for the link of this invitation. It is made if need be, with the .pub file."""

    def __init__(self, owner: OwnerFile, invitation: Invitation) -> None:
        self._owner, self._invitation, self._folder = owner, invitation, owner.config.folder
        if owner.own_key and not self._fits(owner.own_key):
            raise FpinError(
                f"{owner.own_key} is the key for another link, and this one could use its logins "
                "there. Name a new key, or leave key out so that the node makes one."
            )
        names = (self._folder / (f"node-{n}.key" if n > 1 else KEY) for n in count(1))
        self._file = owner.own_key or next(n for n in names if not n.exists() or self._fits(n))
        if not (owner.own_key or self._file.exists()):
            self._make()
        self.private = _read(self._file)
        public, file = public_half(self._file.read_bytes()), owner.public_key_file
        if not (owner.own_key or (file.exists() and file.read_bytes().startswith(public.strip()))):
            write_whole(file, public)

    def bind(self) -> None:
        """Call it before the key signs anything, once the link has proved who it is."""
        link = {"authority": self._invitation.authority, "operator": self._invitation.operator_key}
        text, (beside, ours) = json.dumps({"version": 1, **link}), self._notes(self._file)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(ours, text)
        with suppress(OSError):  # an owner's own key may be in a folder that is only read
            write_whole(beside, text)
        trust_key(self._folder, self._invitation.operator_key)

    def _fits(self, key: Path) -> bool:
        """A new certificate is the same link's if the same operator has signed it."""
        invitation = self._invitation
        for link in (json.loads(note.read_bytes()) for note in self._notes(key) if note.exists()):
            vouched = link["operator"] == invitation.operator_key and invitation.is_signed
            return bool(link["authority"] == invitation.authority or vouched)
        # A key with no note may be older than notes. Then the folder knows its operators.
        is_first = key.name == KEY and not self._owner.own_key
        known = trusted_keys(self._folder) if is_first else []
        return not known or invitation.operator_key in known

    def _notes(self, key: Path) -> tuple[Path, Path]:
        """They are named after the key's content, as a file may be given a new key."""
        return key.with_name(name := f"{_account(key)}.link"), self._folder / name

    def _make(self) -> None:
        file = self._owner.public_key_file
        if self._file.name == KEY and file.exists():
            raise FpinError(
                f"{file} belongs to a key that is not in {self._folder}. If the "
                "data has moved, set state-dir to the node's old folder, which has its receipts "
                "and its privacy budget too. For a key that you made yourself, set key. To begin "
                "a new account, delete the .pub file."
            )
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self._file, new_private_key(), mode=0o600)


def _account(file: Path) -> str:
    return account_of(public_key_to_bytes(_read(file).public_key()))


def _read(file: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = load_ssh_private_key(file.read_bytes(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise FpinError(f"{file} is not an ECDSA key in OpenSSH's format, without a passphrase.")
    return key
