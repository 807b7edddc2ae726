"""What an operator hands to every owner. It holds no secret, and admits nobody."""

import hashlib
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fpin_core.base.errors import FpinError
from fpin_core.config.settings import READING, Settings, canonical
from fpin_core.config.settings_file import read_toml
from fpin_core.ledger.signing import Signer, is_signed

FILE_NAME = "invitation.toml"
LINK_NAME = "fpin"  # in the Flower configuration that `fpin link` and `fpin keys` write


class Invitation(BaseModel):
    """`data` has the settings by which runs will read an owner's files, if the operator knows."""

    model_config = ConfigDict(alias_generator=canonical, validate_by_name=True, frozen=True)

    version: Literal[1] = 1
    host: Annotated[str, Field(pattern=r"^[A-Za-z0-9.:-]+$")]
    port: Annotated[int, Field(gt=0, lt=2**16)]
    operator_key: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    certificate: str
    data: dict[str, Any] = {}
    signature: str = ""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            found = cls.model_validate(read_toml(path))
            ssl.create_default_context(cadata=found.certificate)
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            if key == "version":
                raise FpinError(f"{path} is from a newer fpin. Upgrade to read it.") from None
            raise FpinError(f"{path} is not an invitation: it has no valid {key}.") from None
        except (ssl.SSLError, ValueError, TypeError):
            raise FpinError(f"{path} is damaged: its certificate cannot be read.") from None
        return found

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def settings(self) -> Settings:
        return reading_in(self.data)

    @property
    def is_signed(self) -> bool:
        """Whether the operator's key vouches for the certificate. Anyone can copy the key."""
        return is_signed(self._statement, self.signature, self.operator_key)

    def signed_by(self, signer: Signer) -> Self:
        fits = signer.key == self.operator_key
        return self.model_copy(update={"signature": signer.sign(self._statement)}) if fits else self

    @property
    def authority(self) -> str:
        """The certificate's SHA-256, however its lines are broken."""
        return hashlib.sha256("".join(self.certificate.split()).encode()).hexdigest()

    @property
    def _statement(self) -> str:
        return f"fpin link\n{self.authority}\n"

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(by_alias=True), multiline_strings=True)


def reading_in(values: dict[str, Any]) -> Settings:
    """Those of the settings that say how data is read. All others are at their defaults."""
    keys = {*map(canonical, READING)}
    return Settings.parse({key: value for key, value in values.items() if canonical(key) in keys})


def is_link_folder(folder: Path) -> bool:
    """Whether `fpin link` has made it. An owner's folder may have an invitation too."""
    return (folder / FILE_NAME).is_file() and (folder / "config.toml").is_file()
