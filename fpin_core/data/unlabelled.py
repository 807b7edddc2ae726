"""New files to answer. They need no labels, and any that they have are ignored."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fpin_core.base.errors import FpinError, listed
from fpin_core.config.groups import DataSettings
from fpin_core.data.data import Data
from fpin_core.data.encoding.vectors import encoded
from fpin_core.data.findings import Finding, problem, refuse_problems
from fpin_core.data.layout import Layout
from fpin_core.data.readers import formats
from fpin_core.data.readers.arrays import channels_last, read_arrays
from fpin_core.data.readers.images import Images, files_under, is_picture
from fpin_core.data.reading import Reading
from fpin_core.data.schema import Format, Schema
from fpin_core.data.spelling import column_places, names_an_identifier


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
    ids = [f"{path}, sample {row + 1}" for row in range(len(inputs))]
    if schema.columns and not settings.encoder:
        return Data(
            inputs.astype(float), [], ids=ids, features=array_columns(schema, inputs.shape, path)
        )
    return Data(inputs, [], ids=ids)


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
    findings = [*data.findings, *layout.findings]
    if far := layout.far_out(stored):
        count, names = np.any([*far.values()], axis=0).sum(), listed([*far])
        findings.append(
            Finding(
                f"{source}: {count} of {len(stored)} rows lie far outside the training range, in "
                f"{names}."
            )
        )
    return lambda rows: layout(stored[rows]), findings


def _images(path: Path, schema: Schema, settings: DataSettings) -> Data:
    shape = schema.shape
    if [column.kind for column in schema.used] == ["picture"]:
        shape = (settings.image_size, settings.image_size, 3)
    if len(shape) != 3 or shape[2] not in (1, 3):
        raise FpinError(f"The model takes samples of shape {schema.shape}, not images like {path}.")
    files = list(filter(is_picture, files_under(path))) if path.is_dir() else [path]
    return Data(Images(files, shape), [], ids=[str(file) for file in files])


def array_columns(schema: Schema, shape: tuple[int, ...], source: object) -> list[str]:
    """An array has no headings, so its columns must be the table's, in their order."""
    every = [each for each in schema.columns if each.kind != "ignored"]
    for columns in (schema.used, every):
        if shape[1:] == (len(columns),):
            return [each.name for each in columns]
    raise FpinError(
        f"{source} needs one value for each of: {listed([each.name for each in schema.used], 30)}."
    )


def _table(path: Path, schema: Schema, settings: DataSettings) -> Data:
    """Every row is answered, also a blank one, so that the answers can be pasted beside them."""
    from fpin_core.data.readers.columns import Table

    formats = [Format(name=each.name, kind=each.kind, **each.spelling) for each in schema.used]
    if settings.picture_column and not formats:
        formats = [Format(name=settings.picture_column, kind="picture")]
    if not formats:
        raise FpinError(f"{path} is a table, but the model was not trained on one.")
    names = [each.name for each in formats]
    reading = Reading.of(schema)
    table = Table(path, names, reading, settings)
    wanted = dict(zip(column_places(names, table.names), formats, strict=True))
    if settings.data_version == 1:  # those runs recorded no spellings
        wanted = table.decide(
            {at: {"kind": each.kind, **each.spelling} for at, each in wanted.items()}
        )
    inputs, columns = table.read(wanted)
    entries = reading.entries_for(table.names)
    shown = [
        n
        for n, (name, entry) in enumerate(zip(table.names, entries, strict=True))
        if names_an_identifier(name) or (entry and entry.kind in ("identifier", "picture"))
    ]
    shown += (
        table.places(settings.ignore_columns)
        + table.places(settings.group_column)
        + [at for at, each in wanted.items() if each.kind == "picture"]
    )
    own = {
        table.columns[n].name: list(table.coded(n))
        for n in sorted(shown)
        if table.columns[n].is_plain
    }
    if blank := [str(row + 1) for row in np.flatnonzero(~table.frame.filled())]:
        table.findings.append(
            Finding(
                f"{path}: these rows are blank, so their answers rest on nothing: {listed(blank)}."
            )
        )
    ids = [f"{path}, row {row + 1}" for row in range(len(inputs))]
    return NewData(
        inputs,
        [],
        ids=ids,
        features=list(columns),
        columns=columns,
        findings=table.findings,
        identifiers=own,
    )
