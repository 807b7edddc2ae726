"""Any data set's training samples. An odd one is left out, where others' would be refused."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fpin_core.base.plugins import load_class
from fpin_core.config.settings import Settings
from fpin_core.data.by_row.table import RowTable, Spelling
from fpin_core.data.data import Coded, Data, Measured
from fpin_core.data.encoding.vectors import encoded
from fpin_core.data.loader import Loader
from fpin_core.data.readers import formats, source
from fpin_core.data.readers.images import BadFile
from fpin_core.data.schema import LARGEST_VALUE, ColumnSummary, Manifest, Schema
from fpin_core.data.spelling import class_places
from fpin_core.data.writer import check_sizes, write_names


def open_rows(place: str, settings: Settings, spelling: Spelling) -> RowTable | Data:
    if settings.task:
        data = load_class(settings.task, Loader, settings.app_dir, "Task")(settings).load(place)
        check_sizes(data, place)
        return data
    path = Path(place)
    path = source.training_file(path, settings) or path if path.is_dir() else path
    if path.is_file() and path.suffix.lower() in (*formats.TABLES, *formats.PLAIN_TEXT):
        return RowTable(path, settings, spelling)
    check_sizes(data := source.read_source(str(path), settings), place)
    return data


def count_rows(rows: RowTable | Data) -> int:
    """One more sample changes it by at most one."""
    if isinstance(rows, RowTable):
        return len(rows.numbers)
    return len(rows.labels) - int(np.sum(0 if rows.held_out is None else rows.held_out))


def write_rows(
    rows: RowTable | Data, schema: Schema, settings: Settings, place: str, folder: Path
) -> list[str]:
    """A store that has the schema's own classes and categories. Returns the pictures it lists."""
    data = rows.data(schema) if isinstance(rows, RowTable) else rows
    pictures = [held.levels.files for held in data.columns.values() if held.kind == "picture"]
    data, vectors, bad = encoded(data, settings, place, judged=False)
    labels = _labels(data.labels, schema)
    inputs = np.lib.format.open_memmap(
        folder / "inputs.npy", "w+", np.float32, (max(len(labels), 1), *_shape(data, schema))
    )
    usable = _copy(data, inputs)
    usable[[*bad]] = False
    labels[~usable] = np.nan if schema.amount else -1
    held_out = np.zeros(len(labels), bool) if data.held_out is None else data.held_out
    arrays = {"labels": labels, "held_out": np.asarray(held_out, bool)}
    for name, array in (arrays | {f"vectors-{n}": each for n, each in vectors.items()}).items():
        np.save(folder / f"{name}.npy", array)
    (folder / "manifest.json").write_text(_manifest(data, schema, inputs.shape[1:]))
    write_names(replace(data, clients=None), folder, [*data.findings])
    return [str(file) for files in pictures for file in files]


def _labels(given: Any, schema: Schema) -> np.ndarray:
    """Each name is matched with the run's classes by itself, never by way of another."""
    if schema.amount:
        amounts = np.array(given.values if isinstance(given, Measured) else [*given], float).ravel()
        return np.where(np.abs(amounts) < LARGEST_VALUE, amounts, np.nan)
    coded = Coded.of(given.values if isinstance(given, Measured) else given)
    return np.array(class_places(coded.names, schema.classes), np.intp)[coded.codes]


def _shape(data: Data, schema: Schema) -> tuple[int, ...]:
    if isinstance(data.inputs, np.ndarray):
        return tuple(data.inputs.shape[1:])
    return (len(data.features),) if data.is_table else schema.shape


def _copy(data: Data, inputs: np.ndarray) -> np.ndarray:
    """Returns which samples could be read."""
    usable = np.ones(len(data.labels), bool)
    if data.is_table:
        inputs[: len(usable)] = data.inputs
        return usable
    for row in range(len(usable)):
        try:
            sample = np.asarray(data.inputs[row])
        except BadFile:
            sample = np.zeros(0)
        usable[row] = sample.shape == inputs.shape[1:] and (np.abs(sample) < LARGEST_VALUE).all()
        inputs[row] = sample if usable[row] else 0
    return usable


def _manifest(data: Data, schema: Schema, shape: tuple[int, ...]) -> str:
    """It is never sent, and has only what a `Store` needs to find its way."""
    none = (0,) * schema.outputs
    form: dict[str, Any] = {"samples": 0, "kept": none, "held_out": none, "own_split": True}
    form |= {"classes": schema.classes, "features": () if data.columns else data.features}
    if schema.amount:
        form["amount"] = ColumnSummary(name=schema.amount.name, kind="number")
    if data.is_table:
        form["table"] = [ColumnSummary(name=held.name, kind=held.kind) for held in data.held()]
    else:
        form |= {"shape": shape, "mean": [0] * shape[-1], "variance": [1] * shape[-1]}
    return Manifest(**form).model_dump_json()
