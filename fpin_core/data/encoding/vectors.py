"""Encoding each text and picture once.

The vectors are kept by content, so new labels, new rows or an interruption cost only what is new.
"""

import hashlib
import math
import sqlite3
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from fpin_core.base.errors import FpinError, listed
from fpin_core.base.files import cache_dir
from fpin_core.base.machine import choose_device, cores
from fpin_core.base.progress import counted
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings import names_in
from fpin_core.data.data import Data, StoredColumn
from fpin_core.data.findings import Finding, refuse_problems
from fpin_core.data.readers.images import BadFile, Images, read_image
from fpin_core.data.schema import ENCODED
from fpin_core.data.spelling import column_places, heading

if TYPE_CHECKING:
    from fpin_core.data.encoding.encoder import Encoder

_BATCH = 32
MOST_THREADS, MOST_THREADS_TO_A_GPU = 16, 4  # each holds a batch in memory

Encoded = tuple[Data, dict[int, np.ndarray], dict[int, str]]


def encoded(data: Data, settings: DataSettings, source: str, judged: bool = True) -> Encoded:
    """The data as it is stored, each encoded column's vectors by place, and the bad rows.

    Texts that are `judged` are refused if the encoder cannot read most of them.
    """
    held = data.held() if data.is_table else []
    places = [place for place, each in enumerate(held) if each.kind in ENCODED]
    if not settings.encoder:
        return _pictures_alone(data, places[0]) if places else data, {}, {}
    if not held:
        return encoded(_as_table(data, settings, source), settings, source)
    if not (places or settings.text_columns or settings.picture_column):
        raise FpinError(
            f"encoder is set, but nothing says what it is to read in {source}. "
            "Set text-columns or picture-column."
        )
    vectors, bad = {}, dict[int, str]()
    load = loader(settings, "text" if settings.text_columns else "picture")
    for place in places:
        codes = data.inputs[:, place].astype(np.intp)
        if held[place].kind == "text" and len(codes) and judged:
            refuse_problems(found := _text_findings(held[place], codes, load(), settings, source))
            data = replace(data, findings=[*data.findings, *found])
        vectors[place], unread = vectors_of(held[place], settings, load)
        bad |= {
            row: unread[codes[row]] for row in np.flatnonzero(np.isin(codes, [*unread])).tolist()
        }
    return data, vectors, bad


def _pictures_alone(data: Data, place: int) -> Data:
    """Without an encoder, the model takes the pixels, and so no other column."""
    held = data.held()
    pictures = held.pop(place).levels
    files = [pictures.files[code] for code in data.inputs[:, place].astype(np.intp).tolist()]
    others = listed([each.name for each in held])
    notice = Finding(f"Without an encoder, the columns beside the pictures are left out: {others}.")
    inputs, findings = Images(files, pictures.shape), [*data.findings, *[notice] * bool(held)]
    return replace(data, inputs=inputs, features=(), columns={}, findings=findings)


def _as_table(data: Data, settings: DataSettings, source: str) -> Data:
    """Pictures from folders or arrays, as a table whose one column lists them."""
    if not isinstance(data.inputs, Images):
        shape = np.shape(data.inputs[0])
        if len(shape) != 3 or shape[2] not in (1, 3):
            raise FpinError(f"An encoder reads texts and pictures, but {source} holds neither.")
    held = StoredColumn(settings.picture_column or "picture", "picture", data.inputs)
    inputs = np.arange(len(data.inputs), dtype=np.float32)[:, None]
    key = heading(held.name)
    return replace(data, inputs=inputs, features=[key], columns={key: held})


def loader(settings: DataSettings, kind: str) -> Callable[[], "Encoder"]:
    """Loading one takes seconds, so it waits until it is needed."""

    @cache
    def load() -> "Encoder":
        from fpin_core.data.encoding.encoder import Encoder

        return Encoder(settings, kind, choose_device(settings.device))

    return load


def _text_findings(
    held: StoredColumn, codes: np.ndarray, encoder: "Encoder", settings: DataSettings, source: str
) -> list[Finding]:
    parts = [
        encoder.unread_and_cut(held.levels[n : n + 1000]) for n in range(0, len(held.levels), 1000)
    ]
    unread, cut = (np.concatenate(each)[codes].sum() for each in zip(*parts, strict=True))
    trusted = column_places([held.name], names_in(settings.trust_columns)) != [-1]
    opening = f"of {len(codes):,} texts in {held.name}"
    lost = (
        f"{source}: {encoder.name} cannot read most of {unread:,} {opening}, which have a "
        "script or words that it lacks."
    )
    stops = 2 * unread > len(codes) and not trusted and settings.data_version > 1
    way_out = " Choose a multilingual encoder, or list the column in trust-columns." * bool(stops)
    findings = [Finding(lost + way_out, bool(stops))] * bool(unread > len(codes) / 20)
    return findings + [
        Finding(f"{source}: {cut:,} {opening} are cut at {encoder.longest} tokens.")
    ] * bool(cut)


def vectors_of(
    held: StoredColumn, settings: DataSettings, load: Callable[[], "Encoder"]
) -> tuple[np.ndarray, dict[int, str]]:
    """One for each level, and why some levels have none."""
    items, is_text = held.levels, held.kind == "text"
    keys, unread = [_key(items, level) for level in range(len(items))], {}
    with _cache(settings, held.kind) as db:
        known = {key for (key,) in db.execute("SELECT key FROM vectors")}
        todo = list({key: n for n, key in enumerate(keys) if key not in known}.values())
        todo.sort(key=lambda level: len(items[level]) if is_text else level)  # less padding
        with closing(_batches(held, todo, load)) as batches:
            for batch in batches:
                with db:
                    rows = [(keys[level], vector.tobytes()) for level, vector in batch.items()]
                    db.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
        vectors = np.zeros((0, 0), np.float32)
        for level, key in enumerate(keys):
            if row := db.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone():
                if not vectors.size:
                    vectors = np.zeros((len(keys), len(row[0]) // 4), np.float32)
                vectors[level] = np.frombuffer(row[0], np.float32)
            else:
                unread[level] = _why_unread(items, level)
    if not vectors.size:
        raise FpinError(f"None of the {len(keys)} files in {held.name} can be read. {unread[0]}")
    return vectors, unread


def _batches(
    held: StoredColumn, levels: Sequence[int], load: Callable[[], "Encoder"]
) -> Generator[dict[int, np.ndarray], None, None]:
    """Each core decodes and encodes a batch of its own, so that none waits for another."""
    if not levels:
        return
    import torch

    encoder, threads = load(), torch.get_num_threads()
    device = encoder.device
    count = min(cores(), MOST_THREADS if device.type == "cpu" else MOST_THREADS_TO_A_GPU)
    each = max(cores() // min(count, math.ceil(len(levels) / _BATCH)), 1)
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(each,))
    try:
        work = partial(_encode, encoder, held)
        results = pool.map(work, (levels[n : n + _BATCH] for n in range(0, len(levels), _BATCH)))
        for _ in counted(levels, _BATCH, f"Encoding {held.name}"):
            yield next(results)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _encode(encoder: "Encoder", held: StoredColumn, levels: Sequence[int]) -> dict[int, np.ndarray]:
    batch = {}
    for level in levels:
        with suppress(BadFile):
            whole = encoder.processor and isinstance(held.levels, Images)  # which is not stretched
            batch[level] = read_image(held.levels.files[level]) if whole else held.levels[level]
    if not (items := list(batch.values())):
        return {}
    is_text = held.kind == "text"
    vectors = encoder.texts(items) if is_text else encoder.pictures([*map(np.asarray, items)])
    if not np.isfinite(vectors).all():
        raise FpinError(f"The encoder {encoder.name} gives NaN or infinity.")
    return dict(zip(batch, vectors, strict=True))


def _why_unread(items: Any, level: int) -> str:
    try:
        items[level]
    except BadFile as error:
        return str(error)
    raise FpinError("A picture changed while it was being encoded. Try again.")


def _key(items: Any, level: int) -> bytes:
    if isinstance(items, Images):
        try:
            content = items.files[level].read_bytes()
        except (OSError, ValueError):
            content = b""  # reading it as a picture will say why
    elif isinstance(item := items[level], str):
        content = item.encode()
    else:
        content = repr(np.shape(item)).encode() + np.asarray(item).tobytes()
    return hashlib.blake2b(content, digest_size=16).digest()


@contextmanager
def _cache(settings: DataSettings, kind: str) -> Iterator[sqlite3.Connection]:
    prompt = hashlib.sha256(settings.encoder_prompt.encode()).hexdigest()[:8]
    size = settings.image_size if kind == "picture" else f"text-{prompt}"
    revision = quote(settings.encoder_revision, safe="")  # an operator's word, so never a path
    name = f"{revision}-{size}-{settings.encoder_precision}"
    file = cache_dir() / "vectors" / f"{name}.v{settings.data_version}.sqlite"
    file.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(file, timeout=600)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        yield db
