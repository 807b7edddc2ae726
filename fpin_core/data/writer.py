"""Writing a `Store`: the samples a chunk at a time, and the manifest that describes them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.base.seeds import generator
from fpin_core.data.data import Coded, Data, RowNumbers
from fpin_core.data.findings import Finding, problem, refuse_problems
from fpin_core.data.readers.images import BadFile, Images
from fpin_core.data.schema import (
    LARGEST_VALUE,
    MOST_CLASSES,
    ColumnSummary,
    Manifest,
    class_places,
)
from fpin_core.data.spelling import LONGEST_NAME, ordered_classes
from fpin_core.data.summaries import summarise_column
from mechanism.arrays import Indices

HELD_OUT_SHARE = 0.25
_CHUNK_BYTES = 2**23

BadRows = dict[int, str]  # the samples that cannot be read, and why


def check_sizes(data: Data, source: str) -> None:
    if not (count := len(data.labels)):
        raise FpinError(f"{source} holds no samples.")
    for name in ("inputs", "held_out", "ids", "clients", "true_labels"):
        if (column := getattr(data, name)) is not None and len(column) != count:
            raise FpinError(f"{source} has {count} labels but {len(column)} {name}.")


def write_store(
    data: Data,
    folder: Path,
    source: str,
    vectors: Mapping[int, np.ndarray],
    bad: BadRows,
    skip_bad: bool,
) -> None:
    """`vectors` has those of each encoded column, by the column's place."""
    classes, labels, truth = _classes(data, source)
    held_out = _hold_out(truth) if data.held_out is None else np.asarray(data.held_out, bool)
    if data.is_table:
        data = replace(data, inputs=np.asarray(data.inputs))
        form: dict[str, Any] = {"table": _write_table(data, folder, source, vectors)}
        form["features"] = () if data.columns else data.features
    else:
        bad = dict(bad)
        form = {"features": data.features, **_write_arrays(data.inputs, folder, source, bad)}
    labels[list(bad)] = -1
    usable = labels >= 0
    kept, held = (
        np.bincount(each[usable & where], minlength=len(classes)).tolist()
        for each, where in ((labels, ~held_out), (truth, held_out))
    )
    manifest = Manifest(
        samples=sum(kept) + sum(held),
        own_split=data.held_out is not None,
        classes=classes,
        kept=kept,
        held_out=held,
        **form,
    )
    (folder / "manifest.json").write_text(manifest.model_dump_json(), "utf-8")
    np.save(folder / "labels.npy", labels)
    np.save(folder / "held_out.npy", held_out)
    if data.true_labels is not None:
        np.save(folder / "true_labels.npy", truth)
    _write_names(data, folder, [*data.findings, *_bad_files(bad, skip_bad)])


def _bad_files(bad: BadRows, skip: bool) -> list[Finding]:
    reasons = list(dict.fromkeys(bad.values()))
    if skip:
        return [Finding(f"Skipped: {reason}") for reason in reasons]
    advice = " To go on without such files, set bad-files = 'skip'."
    return [problem(reason + advice * (not place)) for place, reason in enumerate(reasons)]


def _write_names(data: Data, folder: Path, findings: list[Finding]) -> None:
    names: dict[str, Any] = {"findings": findings, "ids": [], "columns": []}
    if isinstance(data.ids, RowNumbers):
        np.save(folder / "row_numbers.npy", data.ids.numbers)
    elif data.ids is not None:
        names["ids"] = list(map(str, data.ids))
    if data.clients is not None:
        clients = Coded.of(data.clients)
        np.save(folder / "clients.npy", clients.codes)
        names["clients"] = clients.names
    for held in data.held() if data.is_table else ():
        levels = (
            list(map(str, held.levels.files)) if isinstance(held.levels, Images) else held.levels
        )
        names["columns"].append(
            [held.name, held.kind, levels if isinstance(levels, list) else None]
        )
    for name, values in names.items():
        (folder / f"{name}.json").write_text(json.dumps(values))


def _classes(data: Data, source: str) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The names, then the labels and the true labels as indices among them."""
    given = [_coded(each, source) for each in (data.labels, data.true_labels) if each is not None]
    names = {name for each in given for name in each.names}
    classes = ordered_classes(names) if len(names) <= 3 * MOST_CLASSES else tuple(names)
    if len(classes) > MOST_CLASSES:
        limit = f"{source} has {len(classes)} classes; the limit is {MOST_CLASSES}."
        refuse_problems([*data.findings, problem(limit)])
    if bad := [name for name in classes if not 0 < len(name) <= LONGEST_NAME]:
        limit = f"{source} has the class {bad[0][:40]!r}; a name has 1 to 200 characters."
        refuse_problems([*data.findings, problem(limit)])
    indices = [np.array(class_places(each.names, classes), np.int16)[each.codes] for each in given]
    return classes, indices[0], indices[-1].copy()


def _coded(labels: Any, source: str) -> Coded:
    if isinstance(labels, Coded):
        return labels
    values = np.asarray(labels)
    if values.shape[1:] not in ((), (1,)):
        raise FpinError(f"{source} needs one label per sample, not labels of shape {values.shape}.")
    if values.dtype.kind == "f":
        if not (np.isfinite(values) & (values == np.rint(values))).all():
            raise FpinError(f"{source} has labels that are not whole numbers or class names.")
        values = values.astype(np.int64)
    return Coded.of(values)


def _hold_out(labels: Indices) -> np.ndarray:
    """The same share of each class, whatever the run's seed."""
    order = generator(0, "hold-out").permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    every = round(1 / HELD_OUT_SHARE)
    held = np.zeros(len(labels), dtype=bool)
    held[order[every - 1 :: every]] = True
    return held


def _write_table(
    data: Data, folder: Path, source: str, vectors: Mapping[int, np.ndarray]
) -> list[ColumnSummary]:
    inputs, sites = data.inputs, None if data.clients is None else Coded.of(data.clients)
    if inputs.shape[1] != len(data.features):
        raise FpinError(f"{source} needs one number for each of its {len(data.features)} features.")
    with (folder / "inputs.npy").open("wb") as file:
        _write_header(file, np.dtype(np.float32), inputs.shape)
        step = max(1, _CHUNK_BYTES // (32 * inputs.shape[1]))
        for start in range(0, len(inputs), step):
            chunk = np.ascontiguousarray(inputs[start : start + step], np.float32)
            if (huge := np.abs(chunk) >= LARGEST_VALUE).any():
                number = start + int(huge.any(axis=1).argmax()) + 1
                raise FpinError(f"{source}: sample {number} holds a value past 1e30.")
            file.write(chunk.data)
    for place, encoded in vectors.items():
        np.save(folder / f"vectors-{place}.npy", encoded)
    summaries = [
        summarise_column(held, inputs[:, place], vectors.get(place), sites)
        for place, held in enumerate(data.held())
    ]
    ignored = [held for held in data.columns.values() if held.kind == "ignored"]
    return summaries + [ColumnSummary(name=held.name, kind="ignored") for held in ignored]


def _write_header(file: Any, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def _write_arrays(
    inputs: Any, folder: Path, source: str, bad: BadRows, floats: bool = False
) -> dict[str, Any]:
    """Copy a chunk at a time, so that memory does not bound the size of a data set."""

    def sample(row: int) -> np.ndarray | None:
        try:
            return np.asarray(inputs[row])
        except BadFile as error:
            bad[row] = str(error)
            return None

    count = len(inputs)
    first = next((found for row in range(count) if (found := sample(row)) is not None), None)
    if first is None:
        raise FpinError(f"None of the {count} samples in {source} can be read. {bad[0]}")
    if first.dtype.kind not in "biuf" or not 1 <= first.ndim <= 4 or not first.size:
        raise FpinError(f"{source} needs an array of numbers, with 1 to 4 axes, for each sample.")
    dtype = np.dtype(np.float32) if floats or first.dtype.kind in "bf" else first.dtype
    step = max(1, _CHUNK_BYTES // (first.size * 8))
    origin = first.reshape(-1, first.shape[-1]).mean(axis=0, dtype=np.float64)
    sums = np.zeros((2, first.shape[-1]))
    with (folder / "inputs.npy").open("wb") as file:
        _write_header(file, dtype, (count, *first.shape))
        for start in range(0, count, step):
            read = [sample(row) for row in range(start, min(start + step, count))]
            rows = [first if row is None else row for row in read]
            if dtype.kind != "f" and any(row.dtype.kind == "f" for row in rows):
                break
            for number, row in enumerate(rows, start + 1):
                if row.shape != first.shape:
                    raise FpinError(f"{source}: sample {number} differs in shape from the first.")
                if dtype.kind == "f" and not np.abs(row).max() < LARGEST_VALUE:
                    raise FpinError(f"{source}: sample {number} holds NaN or a value past 1e30.")
            chunk = np.array(rows, dtype=dtype)
            file.write(chunk.tobytes())
            values = chunk[[row is not None for row in read]].reshape(-1, first.shape[-1]) - origin
            sums += np.einsum("ij->j", values), np.einsum("ij,ij->j", values, values)
        else:
            shift, square = sums / ((count - len(bad)) * first.size / first.shape[-1])
            mean, variance = origin + shift, np.maximum(square - shift**2, 0)
            return {"shape": first.shape, "mean": mean.tolist(), "variance": variance.tolist()}
    return _write_arrays(inputs, folder, source, bad, floats=True)  # whole numbers would be cut
