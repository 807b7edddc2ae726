"""The operator's Ed25519 key, and the checkpoints that it signs. Keys and hashes are in hex."""

from hashlib import blake2b, sha256
from pathlib import Path
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from filelock import FileLock

from fpin_core.base.errors import FpinError
from fpin_core.base.files import flower_home, write_whole

KEY_NAME = "fpin-signing.key"


class Checkpoint(NamedTuple):
    """The operator's word that the first `size` entries of the log of `run` have this `root`."""

    run: str
    size: int
    root: str
    key: str
    signature: str

    @property
    def text(self) -> str:
        return f"fpin checkpoint\n{self.run}\n{self.size}\n{self.root}\n"

    @property
    def is_signed(self) -> bool:
        return is_signed(self.text, self.signature, self.key)


def time_text(run: str, since: int, size: int, time: str) -> str:
    """What is signed to date the entries from `since` up to `size`."""
    return f"fpin time\n{run}\n{since}\n{size}\n{time}\n"


def is_signed(text: str, signature: str, key: str) -> bool:
    try:
        public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))
        public.verify(bytes.fromhex(signature), text.encode())
    except (InvalidSignature, ValueError, TypeError):
        return False
    return True


def usual_key_file() -> Path:
    """Beside the SuperLink's own state, and never in a run folder, which others may be shown."""
    return flower_home() / KEY_NAME


class Signer:
    def __init__(self, run: str, private: Ed25519PrivateKey) -> None:
        self.run, self._private = run, private
        self.key = private.public_key().public_bytes_raw().hex()
        self._salts = sha256(b"fpin salts" + private.private_bytes_raw() + run.encode()).digest()

    @classmethod
    def seeded(cls, run: str, seed: int) -> Self:
        """A simulation's, so that its whole log repeats. Anyone can make this key."""
        secret = sha256(f"fpin simulation {seed}".encode()).digest()
        return cls(run, Ed25519PrivateKey.from_private_bytes(secret))

    @classmethod
    def from_file(cls, run: str, path: Path, *, may_create: bool) -> Self:
        if may_create and not path.exists():
            _create(path)
        try:
            private = serialization.load_pem_private_key(path.read_bytes(), None)
        except OSError as error:
            raise FpinError(
                f"Cannot read the operator's key {path}: {error.strerror}. "
                "Restore it, or say where it is with signing-key."
            ) from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            private = None
        if not isinstance(private, Ed25519PrivateKey):
            raise FpinError(f"{path} is not an Ed25519 private key in PEM, without a passphrase.")
        return cls(run, private)

    def sign(self, text: str) -> str:
        return self._private.sign(text.encode()).hex()

    def checkpoint(self, size: int, root: bytes) -> Checkpoint:
        unsigned = Checkpoint(self.run, size, root.hex(), self.key, "")
        return unsigned._replace(signature=self.sign(unsigned.text))

    def salt(self, place: int, after: bytes) -> bytes:
        """A proof shows its neighbours' hashes. Without salt, a bid could be guessed from one.

        It follows from the root that it comes `after`, so restored books use no salt again.
        """
        return blake2b(place.to_bytes(8) + after, key=self._salts, digest_size=16).digest()


def _create(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):  # two runs may start at once
        if not path.exists():
            write_whole(path, pem, mode=0o600)
