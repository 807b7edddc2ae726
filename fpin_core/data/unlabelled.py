"""New files to classify. They need no labels, and any that they have are ignored."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.config.groups import DataSettings
from fpin_core.data.data import Data
from fpin_core.data.encoding.vectors import encoded
from fpin_core.data.findings import Finding, problem, refuse_problems
from fpin_core.data.layout import Layout
from fpin_core.data.readers import formats
from fpin_core.data.readers.arrays import channels_last, read_arrays
from fpin_core.data.readers.images import Images, files_under, is_picture
from fpin_core.data.schema import Kind, Schema
from fpin_core.data.spelling import heading, names_an_identifier


@dataclass(frozen=True)
class NewData(Data):
    """`identifiers` are the user's own columns that tell the rows apart, as they were written."""

    identifiers: dict[str, list[str]] = field(default_factory=dict)


def read_unlabelled(path: Path, schema: Schema, settings: DataSettings) -> Data:
    if not path.exists():
        raise FpinError(f"{path} does not exist.")
    kind = path.suffix.lower()
    if path.is_dir() or is_picture(path):
        return _images(path, schema, settings)
    if kind in (*formats.TABLES, *formats.PLAIN_TEXT):
        return _table(path, schema, settings)
    if kind != ".npz":
        raise FpinError(f"{path} is not an image, a folder of images, a table or an .npz file.")
    if "x" not in (arrays := read_arrays(path)) or arrays["x"].ndim < 2:
        raise FpinError(
            f"{path} needs an array x with a row per sample; it has: {', '.join(arrays)}."
        )
    inputs = channels_last(arrays["x"])
    return Data(inputs, [], ids=[f"{path}, sample {row + 1}" for row in range(len(inputs))])


def model_inputs(
    data: Data, schema: Schema, settings: DataSettings, source: str
) -> tuple[Callable[[range], np.ndarray], list[Finding]]:
    """A function that gives some samples as training would have had them, and any notices."""
    data, vectors, bad = encoded(data, settings, source)
    refuse_problems([*data.findings, *map(problem, bad.values())])
    if not (data.is_table and schema.used):
        return lambda rows: np.array([data.inputs[row] for row in rows]), [*data.findings]
    stored = np.asarray(data.inputs, np.float32)
    layout = Layout(stored, data.held(), vectors, schema, source)
    return lambda rows: layout(stored[rows]), [*data.findings, *layout.findings]


def _images(path: Path, schema: Schema, settings: DataSettings) -> Data:
    shape = schema.shape
    if [column.kind for column in schema.used] == ["picture"]:
        shape = (settings.image_size, settings.image_size, 3)
    if len(shape) != 3 or shape[2] not in (1, 3):
        raise FpinError(f"The model takes samples of shape {schema.shape}, not images like {path}.")
    files = list(filter(is_picture, files_under(path))) if path.is_dir() else [path]
    return Data(Images(files, shape), [], ids=[str(file) for file in files])


def _table(path: Path, schema: Schema, settings: DataSettings) -> Data:
    from fpin_core.data.readers.frames import read_frame
    from fpin_core.data.readers.tables import Table, headings, with_pictures

    kinds: dict[str, Kind | None] = {column.name: column.kind for column in schema.used}
    if settings.picture_column and not kinds:
        kinds[settings.picture_column] = "picture"
    if not kinds:
        raise FpinError(f"{path} is a table, but the model was not trained on one.")
    known = {heading(each.name) for each in schema.columns if each.kind == "identifier"}
    known |= set(headings(settings.ignore_columns))  # as identifiers often are
    numbers = {heading(name) for name, kind in kinds.items() if kind == "number"}
    table = Table(read_frame(path, list(kinds), lambda key: key not in numbers), settings)
    kinds = {heading(name): kind for name, kind in kinds.items()}
    keys = [k for k in table.places if k in known or names_an_identifier(table.name(k))]
    keys = [k for k in keys if not table.frame.cells[table.places[k]].dtype.is_nested()]
    keys += [key for key, kind in kinds.items() if kind == "picture"]
    identifiers = {table.name(key): list(table.coded(key)) for key in keys}
    inputs, columns = table.read(kinds)
    ids = [f"{path}, row {row + 1}" for row in range(len(inputs))]
    data = NewData(inputs, [], ids=ids, features=list(kinds), identifiers=identifiers)
    return replace(data, columns=with_pictures(columns, path, settings), findings=table.findings)
