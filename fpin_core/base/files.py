"""Where files go, reading them, and writing them so that a crash leaves the old or the new."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from filelock import FileLock, Timeout

from fpin_core.base.errors import FpinError

LITTLE_ROOM = 2**24  # free bytes, below which a disk counts as full
DURABLE = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON"  # the second is for macOS


def cache_dir() -> Path:
    """Decoded data and downloads. All of it can be made again."""
    path = Path(os.environ.get("FPIN_CACHE", "~/.cache/fpin")).expanduser().absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def flower_home() -> Path:
    return Path(os.environ.get("FLWR_HOME") or "~/.flwr").expanduser().absolute()


def refuse_file(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FpinError(f"{folder} is a file, not a folder.")


@contextmanager
def open_text(path: Path, save_as: str) -> Iterator[TextIO]:
    """A user's file. `save_as` is what their program calls the format that we read."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise FpinError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FpinError(f"{path} is not UTF-8 text. Save it as {save_as}.") from None


def read_text(path: Path, save_as: str) -> str:
    with open_text(path, save_as) as file:
        return file.read()


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without those that systems and editors leave behind."""
    return sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__", "~$")))


def is_held(lock: Path) -> bool:
    """Whether a running process holds it."""
    try:
        with FileLock(lock, timeout=0) if lock.parent.is_dir() else nullcontext():
            return False
    except Timeout:
        return True


@contextmanager
def holding(lock: Path, seconds: float, refusal: str) -> Iterator[None]:
    """It waits that long for another process to let go."""
    try:
        held = FileLock(lock).acquire(timeout=seconds)
    except Timeout:
        raise FpinError(refusal) from None
    with held:
        yield


def is_full(place: Path) -> bool:
    return shutil.disk_usage(place).free < LITTLE_ROOM


def write_whole(path: Path, content: bytes | str, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Replace `path` in one step, and return only when the change is on the disk."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            _sync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if sys.platform != "win32":  # which cannot open a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync leaves it in the drive's cache
        import fcntl

        with suppress(OSError):  # a network share has no such call
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
