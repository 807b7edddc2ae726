"""A hash that binds an owner to its data, and says nothing of it to whoever lacks the salt."""

import hashlib
import os
import secrets
from pathlib import Path

from fpin_core.base.files import write_whole

SALT = "commitment-salt.txt"


def salt_in(state_folder: Path) -> str:
    """The first call makes it."""
    if not (file := state_folder / SALT).exists():
        state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(file, secrets.token_hex(16) + "\n", mode=0o600)
    return file.read_text().strip()


def commitment_to(data: Path, salt: str) -> str:
    """SHA-256 of some lines: the salt, then the file's SHA-256, or each file's with its path."""
    walk = os.walk(data, followlinks=True)
    files = [Path(root, name) for root, _, names in walk for name in names if name[0] != "."]
    named = sorted((file.relative_to(data).as_posix(), file) for file in files)
    lines = [f"{_digest(file)} {name}" for name, file in named] or [_digest(data)]
    return hashlib.sha256(os.fsencode("\n".join([salt, *lines, ""]))).hexdigest()


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
