"""The code that an operator has sent, beside the owner's installed fpin. None is run here."""

import difflib
import hashlib
import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from client_app.node.approvals import hash_of
from fpin_core.base.errors import FpinError, listed, printable
from fpin_core.base.own_code import TOP, source_files

LARGEST = 2**25  # bytes, unpacked. Flower itself sends at most 10 MiB
_FLOWERS_OWN = ("pyproject.toml", ".info/CONTENT")  # the node reads neither
_PLAIN_PATH = re.compile(r"([\w-][\w .-]*/)*[\w-][\w .-]*")


@cache
def installed() -> dict[str, bytes]:
    """As it was when first asked for, which is when the node starts."""
    return {file.relative_to(TOP).as_posix(): file.read_bytes() for file in source_files()}


class Bundle:
    def __init__(self, content: bytes) -> None:
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                entries = [e for e in archive.infolist() if e.filename not in _FLOWERS_OWN]
                if sum(entry.file_size for entry in entries) > LARGEST:
                    raise FpinError(f"The run's bundle holds over {LARGEST >> 20} MiB.")
                self.files = {entry.filename: archive.read(entry) for entry in entries}
        except zipfile.BadZipFile:
            raise FpinError("The run's bundle is damaged.") from None
        if odd := [name for name in self.files if not _PLAIN_PATH.fullmatch(name)]:
            raise FpinError(f"The run's bundle has a file with the unsafe name {odd[0]!r}.")
        self.differing = sorted(n for n, own in self.files.items() if installed().get(n) != own)

    @cached_property
    def hash(self) -> str:
        """Of the code alone, so that an approval lasts from run to run."""
        digests = {name: hashlib.sha256(each).hexdigest() for name, each in self.files.items()}
        return hash_of("code", digests)

    def has_module(self, module: str) -> bool:
        path = module.replace(".", "/")
        return bool({f"{path}.py", f"{path}/__init__.py"} & self.files.keys())

    def differences(self) -> str:
        title = f"Code that differs from the installed fpin: {listed(self.differing, 4)}"
        return "\n".join(printable(line) for line in [title, *self._changes()]) + "\n"

    def unpack(self, folder: Path) -> Path:
        """Afresh, so that only what was approved is there."""
        shutil.rmtree(home := folder / self.hash, ignore_errors=True)
        for name, content in self.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(content)
        return home

    def _changes(self) -> Iterator[str]:
        for name in self.differing:
            old, new = (_lines(side.get(name, b"")) for side in (installed(), self.files))
            yield from (f"--- installed/{name}", f"+++ sent/{name}")
            yield from [*difflib.unified_diff(old, new, lineterm="")][2:]
        tops = {name.partition("/")[0] for name in self.files}
        for name in sorted(installed().keys() - self.files.keys()):
            if name.partition("/")[0] in tops:
                yield f"Left out of the bundle: {name}"


def _lines(content: bytes) -> list[str]:
    """Split wherever Python would: a lone carriage return ends a comment too."""
    return [line.decode(errors="backslashreplace").expandtabs() for line in content.splitlines()]
