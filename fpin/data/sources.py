"""From the name or path of a data set to its cached `Store`."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from filelock import FileLock

from fpin.data import formats
from fpin.data.data import Data
from fpin.data.findings import refuse_problems
from fpin.data.hub import pinned
from fpin.data.store import Store
from fpin.errors import FpinError, listed, unknown
from fpin.files import cache_dir, visible
from fpin.plugins import source_of
from fpin.settings import BUILT_IN_DATA, Settings

_CACHE_VERSION = 2
_OPTIONS = {
    *("image_size", "label_column", "client_column", "ignore_columns", "data_dir", "task"),
    *("true_label_column", "text_columns", "picture_column", "number_columns", "category_columns"),
    *("encoder_revision", "bad_files"),
}


def open_store(source: str, settings: Settings, *, silos: bool = False) -> Store:
    """The cached form of `source`, decoded anew only if its files have changed."""
    store = open_as_it_is(source, settings, silos=silos)
    refuse_problems(store.findings)
    return store


def open_as_it_is(source: str, settings: Settings, *, silos: bool = False) -> Store:
    """As `open_store`, for a caller that reports the store's problems beside others."""
    if source.lower() in BUILT_IN_DATA:
        source = source.lower()
    if settings.encoder and not settings.encoder_revision:
        settings = pinned(settings)
    options = [settings.model_dump(include=_OPTIONS), bool(settings.classes), silos]
    home = cache_dir() / "data" / _digest([_CACHE_VERSION, source, *options])
    task = source_of(settings.task, settings.app_dir).read_bytes() if settings.task else b""
    state, listing = [task, _stats(_files(source, settings))], home / "pictures.json"

    def current() -> Path:
        """Only reading a table tells which pictures it lists, so the last list is kept."""
        pictures = json.loads(listing.read_bytes()) if listing.exists() else []
        return home / _digest([*state, _stats(pictures)])

    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home.with_suffix(".lock")):
        if not (folder := current()).exists():
            shutil.rmtree(home)
            (draft := home / "draft").mkdir(parents=True)
            listing.write_text(json.dumps(_build(source, settings, silos, draft)))
            draft.rename(folder := current())
        return Store(folder, source)


def read_source(source: str, settings: Settings) -> Data:
    """A built-in data set, an image folder, a table, a folder of tables or an .npz file."""
    from fpin.data import arrays, builtin

    if source in BUILT_IN_DATA:
        return builtin.read_built_in(source, settings)
    path = Path(source)
    if not path.exists():
        hint = str(unknown("data set", path.name, BUILT_IN_DATA))
        raise FpinError(f"{path} does not exist." + (f" {hint}" if "Did you" in hint else ""))
    if path.is_dir():
        return _read_folder(path, settings)
    if path.suffix.lower() == ".npz":
        return arrays.read_npz(path)
    if path.suffix.lower() not in (*formats.TABLES, *formats.PLAIN_TEXT):
        raise FpinError(f"{path} is not a folder, nor one of: {', '.join(formats.DATA_FILES)}.")
    from fpin.data.tables import read_table

    return read_table(path, settings)


def _read_folder(folder: Path, settings: Settings) -> Data:
    from fpin.data import images, parts

    files = parts.data_files(folder)
    inner = (file for each in visible(folder) if each.is_dir() for file in images.files_under(each))
    if not files or (not settings.picture_column and any(map(images.is_picture, inner))):
        data = images.read_image_folder(folder, settings.image_size)
        if files and len(set(data.labels)) < 2:
            raise FpinError(
                f"{folder} has only one class folder. If {files[0].name} lists the pictures, "
                "set picture-column."
            )
        return data
    train = files[0] if len(files) == 1 else formats.split_of(files, formats.TRAIN_NAMES)
    if train is None:
        raise FpinError(
            f"{folder} holds {listed([file.name for file in files])}, and none is called train. "
            "Name one file, or set partition = 'natural' if each is a site's."
        )
    test = formats.split_of([file for file in files if file != train], formats.TEST_NAMES)
    read = parts.read_each([train, *filter(None, [test])], lambda f: read_source(str(f), settings))
    data = parts.joined(read, [test]) if test else read[train]
    return parts.with_skipped(data, folder, {*filter(Path.is_file, visible(folder))} - {*read})


def _build(source: str, settings: Settings, silos: bool, folder: Path) -> list[str]:
    """Returns the pictures that a table lists."""
    from fpin.data.vectors import encoded
    from fpin.data.writer import check_sizes, write_store

    check_sizes(data := _read(source, settings, silos), source)
    listing = [held.levels.files for held in data.columns.values() if held.kind == "picture"]
    if settings.encoder:
        refuse_problems(data.findings)  # before minutes of encoding
    data, vectors, bad = encoded(data, settings, source)
    write_store(data, folder, source, vectors, bad, settings.bad_files == "skip")
    return [str(file) for files in listing for file in files]


def _read(source: str, settings: Settings, silos: bool) -> Data:
    read: Callable[[str], Data] = partial(read_source, settings=settings)
    if settings.task:
        from fpin.learning.task import load_task

        read = load_task(settings).load
    if (
        silos
        and not settings.client_column
        and source not in BUILT_IN_DATA
        and os.path.isdir(source)
    ):
        from fpin.data.parts import read_silos

        return read_silos(Path(source), lambda entry: read(str(entry)))
    return read(source)


def _files(source: str, settings: Settings) -> list[str]:
    if source in BUILT_IN_DATA:
        from fpin.data.builtin import local_copy

        return _files(str(copy), settings) if (copy := local_copy(source, settings)) else []
    walk = os.walk(source, followlinks=True)
    files = [
        os.path.join(root, name) for root, _, names in walk for name in names if name[0] != "."
    ]
    return sorted(files or [source])


def _stats(files: Iterable[str]) -> list[tuple[str, int, int]]:
    """The names, sizes and times of those that exist; none is opened."""
    stats = [(file, os.stat(file)) for file in files if os.path.isfile(file)]
    return [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats]


def _digest(parts: list[object]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
