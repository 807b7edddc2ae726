"""Where files go, and writing them so that a crash leaves the old one or the new one."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """Decoded data and downloads. All of it can be made again."""
    path = Path(os.environ.get("FPIN_CACHE", "~/.cache/fpin")).expanduser().absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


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
