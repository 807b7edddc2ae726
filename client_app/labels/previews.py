"""Samples as their owner knows them: a picture, a text, or a row's first cells."""

import io
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fpin_core.base.page import data_uri
from fpin_core.data.data import StoredColumn
from fpin_core.data.layout import Layout
from fpin_core.data.readers.images import BadFile, in_8_bits, read_image
from fpin_core.data.schema import Schema
from fpin_core.data.spelling import column_places
from fpin_core.data.store import Samples

_MOST_CELLS, _LONGEST_TEXT, _THUMBNAIL = 6, 300, (96, 96, 3)


class Preview(NamedTuple):
    """`picture` is an address for an img element, or empty."""

    picture: str
    values: str


def previews(samples: Samples, schema: Schema) -> list[Preview]:
    if not isinstance(samples.layout, Layout):
        return [_of_array(sample) for sample in samples.read()]
    held = samples.layout.held
    places = column_places([each.name for each in schema.used], [each.name for each in held])
    places.sort(key=lambda place: held[place].kind not in ("text", "picture"))
    return [
        _of_row([(held[place], float(row[place])) for place in places[: _MOST_CELLS + 1]])
        for row in samples.inputs[samples.rows]
    ]


def _of_array(sample: np.ndarray) -> Preview:
    if sample.ndim == 3 and sample.shape[2] in (1, 3):
        return Preview(_picture(sample), "")
    return Preview("", _joined([f"{value:.4g}" for value in sample.ravel()[: _MOST_CELLS + 1]]))


def _of_row(cells: list[tuple[StoredColumn, float]]) -> Preview:
    picture = ""
    for held, value in cells:
        if held.kind == "picture" and held.levels:
            with suppress(BadFile):
                picture = _picture(read_image(Path(held.levels[int(value)]), _THUMBNAIL))
    return Preview(picture, _joined([_cell(*cell) for cell in cells if cell[0].kind != "picture"]))


def _cell(held: StoredColumn, value: float) -> str:
    if np.isnan(value):
        return f"{held.name} blank"
    if held.levels:
        return (
            f"{held.name} " * (held.kind != "text") + str(held.levels[int(value)])[:_LONGEST_TEXT]
        )
    if held.kind == "date":
        return f"{held.name} {np.datetime64(int(value // 1), 'D')}"
    return f"{held.name} {bool(value) if held.kind == 'true/false' else f'{value:.6g}'}"


def _joined(cells: list[str]) -> str:
    return ", ".join(cells[:_MOST_CELLS]) + ", …" * (len(cells) > _MOST_CELLS)


def _picture(sample: np.ndarray) -> str:
    buffer = io.BytesIO()
    in_8_bits(sample).save(buffer, "png")
    return data_uri(buffer.getvalue(), "image/png")
