"""The .pub file that admits a member. Its comment has the rows that the operator agrees to."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from fpin_core.base.errors import FpinError
from fpin_core.base.files import read_text, visible
from fpin_core.base.node_keys import account_of
from fpin_core.ledger.entries import Admission
from fpin_core.protocol.flower_private import public_key_to_bytes

MEMBERS = "members"


class UnclearRows(FpinError):
    """A run stops at it. The member may be admitted already, and would be taken at its word."""


class MemberFile(NamedTuple):
    key: bytes
    admission: Admission | None


def comment_of(rows: int, commitment: str, private: bool) -> str:
    return f"rows={rows} commitment={commitment}" + " private=yes" * private


def key_in(file: Path) -> bytes:
    return _key(file, read_text(file, "UTF-8"))


@lru_cache(4096)
def _key(file: Path, text: str) -> bytes:
    try:
        key = load_ssh_public_key(" ".join(text.split()[:2]).encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise FpinError(f"{file} admits nobody: it is not the .pub file that fpin node writes.")
    return public_key_to_bytes(key)


def read_member_file(file: Path) -> MemberFile:
    public = _key(file, text := read_text(file, "UTF-8"))
    comment = " ".join(text.lower().split()[2:])
    said = dict(re.findall(r"(\w+) ?= ?((?:\S| (?=\d+\b))*)", comment))
    if not re.search(r"\b(rows|commitment)\b", comment):
        return MemberFile(public, None)
    if not re.fullmatch(r"[1-9]\d{0,8}", said.get("rows", "")):
        raise UnclearRows(
            f"{file} has no clear count. Write it like rows=2400, with no separators."
        )
    rows, commitment, private = int(said["rows"]), said.get("commitment", ""), said.get("private")
    return MemberFile(public, Admission(account_of(public), rows, commitment, private == "yes"))


def admissions_in(folder: Path) -> dict[str, Admission]:
    """Of several files for one key, the one with the fewest rows counts."""
    found = []
    for file in visible(folder) if folder.is_dir() else ():
        try:
            found.append(read_member_file(file).admission)
        except UnclearRows:
            raise
        except FpinError:
            continue  # it is no member's file, as the link reports
    return {each.account: each for each in sorted(filter(None, found), reverse=True)}


def members_in(folder: Path) -> dict[bytes, str]:
    """Their names by their keys. Whoever has no file there is no member."""
    found: dict[bytes, str] = {}
    for file in visible(folder) if folder.is_dir() else ():
        with suppress(FpinError):
            found.setdefault(key_in(file), file.stem)
    return found
