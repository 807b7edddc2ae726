"""From the name or path of a data set to its cached `Store`."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from stat import S_ISREG

from filelock import FileLock

from fpin_core.base.errors import FpinError
from fpin_core.base.files import cache_dir
from fpin_core.base.plugins import code_of, load_class
from fpin_core.config.settings import BUILT_IN_DATA, Settings
from fpin_core.data.data import Data
from fpin_core.data.encoding.hub import with_exact_encoder
from fpin_core.data.findings import refuse_problems
from fpin_core.data.reading import Reading, to_read_again
from fpin_core.data.schema import Schema
from fpin_core.data.store import Store

_CACHE_VERSION = 6
_OPTIONS = {
    *("image_size", "label_column", "client_column", "ignore_columns", "data_dir", "task"),
    *("true_label_column", "text_columns", "picture_column", "number_columns", "category_columns"),
    *("encoder_revision", "encoder_precision", "encoder_prompt", "bad_files", "data_version"),
    *("feature_columns", "trust_columns", "group_column", "time_column", "reading"),
    "objective",
}
_OPENED: ContextVar[dict[object, Store]] = ContextVar("opened")


@contextmanager
def looking_once() -> Iterator[None]:
    """In the block, and in its forks, each data set stays as it was when it was first opened.

    Checking a folder of pictures for changes can take as long as several rounds.
    """
    token = _OPENED.set({})
    try:
        yield
    finally:
        _OPENED.reset(token)


def open_store(source: str, settings: Settings, *, silos: bool = False) -> Store:
    """The cached form of `source`, decoded anew only if its files have changed."""
    store = open_as_it_is(source, settings, silos=silos)
    refuse_problems(store.findings)
    return store


def open_as_it_is(source: str, settings: Settings, *, silos: bool = False) -> Store:
    """As `open_store`, for a caller that reports the store's problems beside others."""
    reading = settings.model_dump_json(include={*_OPTIONS, "encoder", "classes", "app_dir"})
    if (key := (source, reading, silos)) not in (opened := _OPENED.get({})):
        opened[key] = _refreshed(source, settings, silos)
    return opened[key]


def open_for(objective: str, source: str, settings: Settings) -> Store:
    """With the labels read as a run has agreed. Most files show that, and are decoded only once."""
    if not objective:
        return open_as_it_is(source, settings)
    with suppress(FpinError):
        store = open_as_it_is(source, settings.model_copy(update={"objective": ""}))
        fits = store.manifest.objective == objective
        if fits and not any(each.stops and not each.unsettled for each in store.findings):
            return store
    return open_as_it_is(source, settings.model_copy(update={"objective": objective}))


def as_agreed(store: Store, schema: Schema, settings: Settings, silos: bool) -> Store:
    settings = settings.model_copy(update={"objective": schema.objective})
    again = to_read_again([held.format for held in store.held], schema.used, settings)
    return open_as_it_is(store.source, again, silos=silos) if again else store


def pinned(settings: Settings) -> Settings:
    """With all that a path or a name stands for made exact, for every node and every later day."""
    if settings.reading and not settings.reading.startswith("{"):
        content = Reading.read(Path(settings.reading)).model_dump_json(exclude_defaults=True)
        settings = settings.changed({"reading": content})
    return with_exact_encoder(settings)


def open_by_row(
    source: str, settings: Settings, schema: Schema, spelling: Mapping[str, str]
) -> Store:
    """For a private node. The store has no counts, and is only for that `schema`."""

    def build(settings: Settings, folder: Path) -> list[str]:
        from fpin_core.data.by_row.source import open_rows, write_rows

        return write_rows(open_rows(source, settings, spelling), schema, settings, source, folder)

    read = schema.model_dump_json(include={"classes", "shape", "features", "columns", "amount"})
    return _cached(
        source, _exact(settings), "by row", build, lambda store, _: store, [read, spelling]
    )


def _refreshed(source: str, settings: Settings, silos: bool) -> Store:
    source = source.lower() if source.lower() in BUILT_IN_DATA else source
    again = partial(as_agreed, settings=(settings := _exact(settings)), silos=silos)
    return _cached(source, settings, silos, partial(_build, source, silos), again)


def _exact(settings: Settings) -> Settings:
    is_exact = settings.encoder_revision and settings.image_size
    return settings if is_exact else with_exact_encoder(settings)


def _cached(
    source: str,
    settings: Settings,
    kind: object,
    build: Callable[[Settings, Path], list[str]],
    again: Callable[[Store, Schema], Store],
    more: Sequence[object] = (),
) -> Store:
    """One store is kept of each `kind`. It is built anew if the files or `more` have changed."""
    options = [settings.model_dump(include=_OPTIONS), bool(settings.classes), kind]
    home = cache_dir() / "data" / _digest([_CACHE_VERSION, source, *options])
    task = code_of(settings.task, settings.app_dir) if settings.task else []
    state, listing = [task, _stats(_files(source, settings)), *more], home / "pictures.json"

    def current() -> Path:
        """Only reading a table tells which pictures it lists, so the last list is kept."""
        pictures = json.loads(listing.read_bytes()) if listing.exists() else []
        return home / _digest([*state, _stats(pictures)])

    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home.with_suffix(".lock")):
        if not (folder := current()).exists():
            shutil.rmtree(home)
            (draft := home / "draft").mkdir(parents=True)
            listing.write_text(json.dumps(build(settings, draft)))
            draft.rename(folder := current())
        return Store(folder, source, again)


def _build(source: str, silos: bool, settings: Settings, folder: Path) -> list[str]:
    """Returns the pictures that a table lists."""
    from fpin_core.data.encoding.vectors import encoded
    from fpin_core.data.writer import check_sizes, write_store

    check_sizes(data := _read(source, settings, silos), source)
    listing = [held.levels.files for held in data.columns.values() if held.kind == "picture"]
    if settings.encoder:  # before minutes of encoding
        refuse_problems(each for each in data.findings if not each.unsettled)
    data, vectors, bad = encoded(data, settings, source)
    write_store(data, folder, source, vectors, bad, settings)
    return [str(file) for files in listing for file in files]


def _read(source: str, settings: Settings, silos: bool) -> Data:
    from fpin_core.data.loader import Loader
    from fpin_core.data.readers.source import read_source

    def read(entry: str | Path, own: Settings) -> Data:
        if not own.task:
            return read_source(str(entry), own)
        return load_class(own.task, Loader, own.app_dir, "Task")(own).load(str(entry))

    if (
        silos
        and not settings.client_column
        and source not in BUILT_IN_DATA
        and os.path.isdir(source)
    ):
        from fpin_core.data.readers.parts import read_silos

        return read_silos(Path(source), read, settings)
    return read(source, settings)


def _files(source: str, settings: Settings) -> list[str]:
    if source in BUILT_IN_DATA:
        from fpin_core.data.readers.builtin import local_copy

        return _files(str(copy), settings) if (copy := local_copy(source, settings)) else []
    walk = os.walk(source, followlinks=True)
    files = [
        os.path.join(root, name) for root, _, names in walk for name in names if name[0] != "."
    ]
    return sorted(files or [source])


def _stats(files: Iterable[str]) -> list[tuple[str, int, int]]:
    """The names, sizes and times of those that exist; none is opened."""
    found = []
    for file in files:
        with suppress(OSError, ValueError):
            if S_ISREG((stat := os.stat(file)).st_mode):
                found.append((file, stat.st_size, stat.st_mtime_ns))
    return found


def _digest(parts: list[object]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
