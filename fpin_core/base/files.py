"""Where files go, reading them, and writing them so that a crash leaves the old or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from fpin_core.base.errors import FpinError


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


def write_whole(path: Path, content: bytes | str, mode: int = 0o666) -> None:
    """Replace `path` in one step, and return only when the change is on the disk."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
