"""An owner's TOML file, and the key that is its account."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from client_app.node_config import NodeConfig
from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.base.node_keys import new_private_key, public_half
from fpin_core.config.settings import canonical
from fpin_core.config.settings_file import read_toml

KEY = "node.key"
_PATHS = ("data", "encoder", "state-dir", "key")


@dataclass(frozen=True)
class OwnerFile:
    """`values` are the ClientApp's node settings, with paths taken from the file's folder."""

    path: Path
    values: dict[str, Any]
    config: NodeConfig
    own_key: Path | None

    @classmethod
    def read(cls, path: Path) -> Self:
        path = path.absolute()
        values = {canonical(key): value for key, value in read_toml(path).items()}
        for key in values.keys() & _PATHS:
            if not (isinstance(values[key], str) and values[key]):
                raise FpinError(f"{path}: {key} must be a path, in quotes.")
            values[key] = str((path.parent / Path(values[key]).expanduser()).resolve())
        file, _, name = str(values.get("cost-function", "")).rpartition(":")
        if file.endswith(".py"):
            values["cost-function"] = f"{path.parent / Path(file).expanduser()}:{name}"
        key = values.pop("key", None)
        try:
            config = NodeConfig.parse(values)
        except FpinError as error:
            raise FpinError(f"{path}: {error}") from None
        if key and config.privacy and not config.state_dir:
            raise FpinError(
                f"{path}: with key and epsilon, set state-dir too. Otherwise moving the data would "
                f"forget what the node has spent. So far its folder is {config.folder}."
            )
        return cls(path, values, config, key and Path(key))

    @property
    def public_key_file(self) -> Path:
        return (self.own_key or self.path).with_suffix(".pub")

    def private_key(self) -> ec.EllipticCurvePrivateKey:
        """The first call makes it."""
        file = self.own_key or self.config.folder / KEY
        if not (self.own_key or file.exists()):
            self._make_key(file)
        try:
            key = load_ssh_private_key(file.read_bytes(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise FpinError(
                f"{file} is not an ECDSA key in OpenSSH's format, without a passphrase."
            )
        if not (self.own_key or self.public_key_file.exists()):
            write_whole(self.public_key_file, public_half(file.read_bytes()))
        return key

    def state_rows(self, comment: str) -> bool:
        """Put the `comment` in the .pub file. Returns whether that has replaced another.

        An owner's own key may have no such file, or one that cannot be written.
        """
        with suppress(OSError, ValueError):
            kind, key, *former = self.public_key_file.read_text().split()
            if former != comment.split():
                write_whole(self.public_key_file, f"{kind} {key} {comment}\n")
                return any(word.startswith("rows=") for word in former)
        return False

    def _make_key(self, file: Path) -> None:
        if self.public_key_file.exists():
            raise FpinError(
                f"{self.public_key_file} belongs to a key that is not in {file.parent}. If the "
                "data has moved, set state-dir to the node's old folder, which has its receipts "
                "and its privacy budget too. For a key that you made yourself, set key. To begin "
                "a new account, delete the .pub file."
            )
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(file, new_private_key(), mode=0o600)
