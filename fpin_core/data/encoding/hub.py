"""Finding an encoder's files, in a folder or on Hugging Face, at one recorded revision."""

import hashlib
import sys
from functools import lru_cache
from pathlib import Path

from fpin_core.base.errors import FpinError
from fpin_core.base.extras import require
from fpin_core.config.settings import Settings

# Neither pickles nor code, so nothing that is downloaded can run.
_FILES = ["*.json", "*.safetensors", "*.txt", "*.model"]


def pinned(settings: Settings) -> Settings:
    """With `encoder-revision` exact, so that every node and every later day has the same model."""
    if not settings.encoder:
        return settings
    revision = locate(settings.encoder, settings.encoder_revision)[1]
    return settings.changed({"encoder-revision": revision})


def locate(encoder: str, revision: str) -> tuple[Path, str]:
    """The folder, and its revision: the hub's commit, or the SHA-256 of a user's own files."""
    require("encoders")
    if (folder := Path(encoder)).is_absolute() or folder.is_dir():
        if not (folder / "config.json").is_file():
            raise FpinError(f"The encoder {folder} is not a folder that holds a config.json.")
        files = sorted({file for kind in _FILES for file in folder.glob(kind)})
        found = _digest(tuple((file, file.stat().st_mtime_ns) for file in files))
        if revision not in ("", found):
            raise FpinError(f"{folder} holds another encoder than the run's: its files differ.")
    else:
        folder = _download(encoder, revision)
        found = folder.name
    if not any(folder.glob("*.safetensors")):
        raise FpinError(
            f"The encoder {encoder} has no .safetensors file. Other formats can run code when "
            "they are loaded, so fpin does not read them."
        )
    return folder, found


@lru_cache(maxsize=4)
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    whole = hashlib.sha256()
    for path, _ in files:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


@lru_cache(maxsize=4)
def _download(name: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=_FILES))
    except (OSError, ValueError) as error:
        reason = " ".join(str(error).split())[:200]
        raise FpinError(
            f"The encoder {name!r} is no folder here, and could not be had from Hugging Face: "
            f"{reason}"
        ) from None
