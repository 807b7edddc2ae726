"""Writing a `Store`: the samples a chunk at a time, and the manifest that describes them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.base.machine import on_all_cores
from fpin_core.base.seeds import generator
from fpin_core.config.groups import DataSettings
from fpin_core.data.data import Coded, Data, Measured, RowNumbers, StoredColumn
from fpin_core.data.findings import Finding, problem, refuse_problems
from fpin_core.data.labels import are_amounts, are_indices, asked_objective, strata
from fpin_core.data.leaks import leaks
from fpin_core.data.readers.images import BadFile, Images
from fpin_core.data.schema import (
    FEW,
    LARGEST_VALUE,
    MOST_CLASSES,
    ColumnSummary,
    Format,
    Manifest,
)
from fpin_core.data.spelling import (
    LONGEST_NAME,
    class_places,
    missing_labels,
    ordered_classes,
    told_by_case,
)
from fpin_core.data.splits import FEWEST_GROUPS, SAMPLE, Split, by_class, numbered, split_table
from fpin_core.data.summaries import summarise_amounts, summarise_column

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
    settings: DataSettings,
) -> None:
    """`vectors` has those of each encoded column, by the column's place."""
    amounts = _amounts(data, source, settings)
    classes, labels, truth = ((), *amounts[1:]) if amounts else _classes(data, source, settings)
    bands = strata(truth)
    order, is_new = generator(0, "hold-out").permutation, settings.data_version > 1
    bad, keys = dict(bad), list[int]()
    form: dict[str, Any]
    if data.is_table:
        data = replace(data, inputs=np.asarray(data.inputs))
        _write_table(data, folder, source, vectors)
        kinds = [each.kind for each in data.held()]
        if kinds == ["picture"] and data.groups is None and data.times is None:
            keys = [_hash(vectors[0][level]) for level in data.inputs[:, 0].astype(int)]
    else:
        form = {"features": data.features, **_write_arrays(data.inputs, folder, source, bad, keys)}
    if data.is_table and is_new and not keys:
        split = split_table(data, bands, settings)
        np.save(folder / "order.npy", split.order)
    else:
        groups = numbered(np.array(keys, np.uint64)) if is_new else None
        groups = groups if groups is not None and groups.max() >= FEWEST_GROUPS else None
        chosen = by_class(bands, shuffled := order(len(truth)), groups)
        split = Split(
            chosen if data.held_out is None else np.asarray(data.held_out, bool),
            shuffled,
            groups,
            [],
        )
    if data.is_table:
        unlabelled = class_places([*missing_labels(classes)], classes)
        table = _summaries(data, vectors, split, labels, unlabelled)
        form = {"table": table, "features": () if data.columns else data.features}
    held_out = split.held_out
    if amounts:
        labels[np.isnan(truth)] = np.nan
        if blank := np.isnan(labels).sum():
            notice = f"{source}: {blank} rows have no amount, and are left out."
            split.findings.append(Finding(notice))
        labels[list(bad)] = np.nan
        if not (usable := ~np.isnan(labels)).any():
            refuse_problems([*data.findings, problem(f"{source} has no row with an amount.")])
        kept, held = ((int((usable & where).sum()),) for where in (~held_out, held_out))
        form["amount"] = summarise_amounts(amounts[0], labels[usable])
    else:
        labels[list(bad)] = -1
        kept, held = (
            tuple(np.bincount(each[(labels >= 0) & where], minlength=len(classes)).tolist())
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
    for name, numbers in (("groups", split.groups), ("spells", split.spells)):
        if numbers is not None:
            np.save(folder / f"{name}.npy", numbers)
    skipped = _bad_files(bad, settings.bad_files == "skip")
    write_names(data, folder, [*data.findings, *split.findings, *skipped])


def _bad_files(bad: BadRows, skip: bool) -> list[Finding]:
    reasons = list(dict.fromkeys(bad.values()))
    if skip:
        return [Finding(f"Skipped: {reason}") for reason in reasons]
    advice = " To go on without such files, set bad-files = 'skip'."
    return [problem(reason + advice * (not place)) for place, reason in enumerate(reasons)]


def write_names(data: Data, folder: Path, findings: list[Finding]) -> None:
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
            [held.name, held.kind, levels if isinstance(levels, list) else None, held.spelling]
        )
    for name, values in names.items():
        (folder / f"{name}.json").write_text(json.dumps(values))


def _amounts(
    data: Data, source: str, settings: DataSettings
) -> tuple[Format, np.ndarray, np.ndarray] | None:
    """The format, the labels and the true labels, unless those are classes."""
    asked, given = asked_objective(settings), data.labels
    if isinstance(given, Coded) and asked != "amounts":
        return None
    values = [
        each.values if isinstance(each, Measured) else np.asarray(list(each))
        for each in (given, given if data.true_labels is None else data.true_labels)
    ]
    if any(each.dtype.kind not in "iuf" or each.size != len(each) for each in values):
        if asked == "amounts":
            raise FpinError(f"objective is amounts, but the labels of {source} are not numbers.")
        return None
    labels, truth = (
        np.where(np.abs(each) < LARGEST_VALUE, each, np.nan).ravel().astype(float)
        for each in values
    )
    if isinstance(given, Measured):
        return given.format, labels, truth
    is_flat = isinstance(data.inputs, np.ndarray) and data.inputs.ndim == 2
    if not (asked or are_indices(labels)) and are_amounts(labels, data.inputs if is_flat else None):
        asked = "amounts"
    return (Format(name="label", kind="number"), labels, truth) if asked == "amounts" else None


def _classes(
    data: Data, source: str, settings: DataSettings
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The names, then the labels and the true labels as indices among them."""
    given = [_coded(each, source) for each in (data.labels, data.true_labels) if each is not None]
    names = {name for each in given for name in each.names}
    counts = zip(given[0].names, np.bincount(given[0].codes), strict=False)
    apart = told_by_case(
        [name for name, count in counts if count >= FEW and settings.data_version > 1]
    )
    classes = ordered_classes(names, apart) if len(names) <= 3 * MOST_CLASSES else tuple(names)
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
            raise FpinError(
                f"{source} has labels that are not whole numbers or class names. "
                "If they are amounts, set objective to amounts."
            )
        values = values.astype(np.int64)
    return Coded.of(values)


def _write_table(data: Data, folder: Path, source: str, vectors: Mapping[int, np.ndarray]) -> None:
    inputs = data.inputs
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


def _summaries(
    data: Data,
    vectors: Mapping[int, np.ndarray],
    split: Split,
    labels: np.ndarray,
    unlabelled: list[int],
) -> list[ColumnSummary]:
    """A column is judged on one row of each group, as the others are no further evidence."""
    sites, first = None if data.clients is None else Coded.of(data.clients), split.order[:SAMPLE]
    some = data.inputs[first].astype(np.float32)
    judged = (
        np.arange(len(first))
        if split.groups is None
        else np.unique(split.groups[first], return_index=True)[1]
    )
    answers = labels[first][judged]
    judged = judged[~np.isin(answers, unlabelled) & ~np.isnan(answers)]
    tells = leaks(data.held(), some[judged], labels[first][judged])

    def summarise(place: int, held: StoredColumn) -> ColumnSummary:
        values = data.inputs[:, place]
        summary = summarise_column(held, values, some[:, place], vectors.get(place), sites)
        return summary.model_copy(update={"tells": tells[place] * (place != split.drifting)})

    summaries = on_all_cores(lambda job: summarise(*job), enumerate(data.held()))
    ignored = [held for held in data.columns.values() if held.kind == "ignored"]
    return summaries + [ColumnSummary(name=held.name, kind="ignored") for held in ignored]


def _hash(sample: np.ndarray) -> int:
    return int.from_bytes(blake2b(sample.tobytes(), digest_size=8).digest())


def _write_header(file: Any, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def _write_arrays(
    inputs: Any, folder: Path, source: str, bad: BadRows, keys: list[int], floats: bool = False
) -> dict[str, Any]:
    """Copy a chunk at a time, so that memory bounds no data set. `keys` gets each sample's hash."""
    keys.clear()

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
            keys += map(_hash, chunk)
            values = chunk[[row is not None for row in read]].reshape(-1, first.shape[-1]) - origin
            sums += np.einsum("ij->j", values), np.einsum("ij,ij->j", values, values)
        else:
            shift, square = sums / ((count - len(bad)) * first.size / first.shape[-1])
            mean, variance = origin + shift, np.maximum(square - shift**2, 0)
            return {"shape": first.shape, "mean": mean.tolist(), "variance": variance.tolist()}
    # Whole numbers would cut the later samples' decimals off.
    return _write_arrays(inputs, folder, source, bad, keys, floats=True)
