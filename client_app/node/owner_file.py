"""An owner's TOML file, and the .pub file beside it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from client_app.node_config import NodeConfig
from client_app.receipts import FILE_NAME as RECEIPTS
from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.config.settings import canonical
from fpin_core.config.settings_file import read_toml

_CHOICES = """
  epsilon = 3       bounds what can be learnt of any one row. Models get noise, and earn less.
  epsilon = "none"  sets no bound. The operator gets summaries and models, which can reveal rows.\
"""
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

    def check_privacy_is_chosen(self) -> None:
        """A node that has bid before goes on as it was."""
        if not (self.config.has_chosen_privacy or (self.config.folder / RECEIPTS).exists()):
            error = FpinError(f"{self.path} must say what may leak. Add one of these lines:")
            error.add_note(_CHOICES)
            raise error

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
