"""Finding an encoder's files, in a folder or on Hugging Face, at one recorded revision."""

import hashlib
import json
import re
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

from fpin_core.base.errors import FpinError
from fpin_core.base.extras import require
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings import Settings

# Neither pickles nor code, so nothing that is downloaded can run.
_FILES = ["*.json", "*.safetensors", "*.txt", "*.model"]
_IN_USE = re.compile(
    r"(\d+_\w+/)?(?!data_)[^/]*(config|token|vocab|merges|modules|piece|safetensors)[^/]*"
)
_E5 = re.compile(r"(^|[-_/])e5-(?!.*instruct)", re.IGNORECASE)
USUAL_SIZE = 224


def with_exact_encoder(settings: Settings) -> Settings:
    """With its revision, the digest of its files, its size of picture and its prompt.

    sentence-transformers knows a declared prompt. The E5 models need one, and declare none.
    """
    if not settings.encoder:
        return settings
    folder = locate(settings)
    exact: dict[str, object] = {
        "encoder-revision": settings.encoder_revision
        or (_own_digest(folder) if Path(settings.encoder).is_dir() else folder.name)
    }
    if settings.data_version > 1 and not settings.encoder_digest:
        config = config_in(folder, "config.json")
        is_e5 = _E5.search(f"{settings.encoder} /{config.get('_name_or_path')}")
        exact |= {
            "encoder-digest": _own_digest(folder),
            "image-size": settings.image_size or own_size(folder),
            "encoder-prompt": settings.encoder_prompt or "query: " * bool(is_e5),
        }
    return settings.changed(exact)


def locate(settings: DataSettings) -> Path:
    """A folder will do for a hub's model if it has the same files."""
    require("encoders")
    encoder, revision = settings.encoder, settings.encoder_revision
    if (folder := Path(encoder)).is_absolute() or folder.is_dir():
        if not (folder / "config.json").is_file():
            raise FpinError(f"The encoder {folder} is not a folder that holds a config.json.")
        wanted = settings.encoder_digest or revision
        if wanted and wanted != _own_digest(folder, settings.data_version):
            raise FpinError(f"{folder} holds another encoder than the run's: its files differ.")
    else:
        folder = _download(encoder, revision)
    if not any(folder.glob("*.safetensors")):
        raise FpinError(
            f"The encoder {encoder} has no .safetensors file. Other formats can run code when "
            "they are loaded, so fpin does not read them."
        )
    return folder


def config_in(folder: Path, name: str) -> Any:
    return json.loads((folder / name).read_bytes()) if (folder / name).is_file() else {}


def own_size(folder: Path) -> int:
    """The side of the pictures that the model's processor gives."""
    config = config_in(folder, "preprocessor_config.json") or config_in(
        folder, "processor_config.json"
    ).get("image_processor", {})
    size = (config.get("do_center_crop") and config.get("crop_size")) or config.get("size")
    size = size or config_in(folder, "config.json").get("image_size") or USUAL_SIZE
    return int(
        size.get("height") or size.get("shortest_edge") or USUAL_SIZE
        if isinstance(size, dict)
        else size
    )


def _own_digest(folder: Path, version: int = 2) -> str:
    """Of the files that decide the vectors. Version 1 took all those at the top."""
    files = {
        file for kind in _FILES for file in (folder.glob if version == 1 else folder.rglob)(kind)
    }
    used = [f for f in files if version == 1 or _IN_USE.fullmatch(f.relative_to(folder).as_posix())]
    return _digest(tuple((file, file.stat().st_mtime_ns) for file in sorted(used)))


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
