"""What an owner has approved, and what waits for it. Each is known by a SHA-256."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path

from fpin_core.base.errors import FpinError
from fpin_core.base.files import read_text, write_whole

APPROVED, WAITING = "approved.txt", "waiting"
MOST_WAITING = 20


def hash_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Approvals:
    def __init__(self, folder: Path) -> None:
        self._approved, self._waiting = folder / APPROVED, folder / WAITING

    def has(self, hash: str, text: Callable[[], str]) -> bool:
        """If not, the `text` is kept for the owner to read. Its first line is a title."""
        if hash in self._hashes():
            return True
        if not (file := self._waiting / f"{hash}.txt").exists():
            self._waiting.mkdir(parents=True, exist_ok=True)
            write_whole(file, text())
            for old in self._files()[:-MOST_WAITING]:
                old.unlink()
        return False

    def waiting(self) -> dict[str, str]:
        """The texts by hash, oldest first."""
        approved = self._hashes()
        return {f.stem: f.read_text("utf-8") for f in self._files() if f.stem not in approved}

    def approve(self, hash: str) -> str:
        """Returns the title. Only a whole hash will do: a short one could be made to fit twice."""
        if (hash := hash.strip().lower()) in self._hashes():
            return "That was approved already"
        if hash not in (waiting := self.waiting()):
            raise FpinError(
                f"Nothing waits under the hash {hash!r}. Give all 64 of its characters."
            )
        title = waiting[hash].partition("\n")[0]
        write_whole(self._approved, f"{self._text()}{hash}  # {title}\n")
        (self._waiting / f"{hash}.txt").unlink()
        return title

    def _hashes(self) -> set[str]:
        """Each starts a line. A title has an operator's words in it, and approves nothing."""
        return set(re.findall(r"^[ \t]*([0-9a-f]{64})\b", self._text().lower(), re.MULTILINE))

    def _text(self) -> str:
        text = read_text(self._approved, "UTF-8") if self._approved.exists() else ""
        return text and text.removesuffix("\n") + "\n"

    def _files(self) -> list[Path]:
        return sorted(self._waiting.glob("*.txt"), key=lambda file: file.stat().st_mtime_ns)
