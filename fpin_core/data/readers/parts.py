"""Several files or folders as one data set: a train and a test table, or one entry per client."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from fpin_core.base.errors import FpinError, listed
from fpin_core.base.files import visible
from fpin_core.data.agreement import agreed_kind
from fpin_core.data.data import Coded, Data, StoredColumn
from fpin_core.data.findings import Finding, noting, problem, refuse_problems
from fpin_core.data.layout import converter, unread_values
from fpin_core.data.readers.formats import DATA_FILES, TEST_NAMES, WORKBOOKS
from fpin_core.data.readers.images import Images
from fpin_core.data.readers.rows import MissingColumn
from fpin_core.data.schema import ENCODED, FEATURES, NUMERIC, Column, feature_order
from fpin_core.data.spelling import heading, value_key


class _Chain:
    """Several sequences as one, without loading any."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts, self.starts = parts, [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: int) -> Any:
        part = bisect_right(self.starts, index) - 1
        return self.parts[part][index - self.starts[part]]


def data_files(folder: Path) -> list[Path]:
    """Of one table that was saved in several formats, only one counts."""
    files = [entry for entry in visible(folder) if entry.suffix.lower() in DATA_FILES]
    files.sort(key=lambda file: DATA_FILES.index(file.suffix.lower()), reverse=True)
    return sorted({file.stem: file for file in files}.values())


def read_silos(folder: Path, read: Callable[[Path], Data]) -> Data:
    """An entry named `test` is no client: it is the test set."""
    entries = sorted([*data_files(folder), *filter(Path.is_dir, visible(folder))])
    if not entries:
        raise FpinError(f"{folder} holds no folder, table or .npz file per client.")

    def read_site(entry: Path) -> Data | None:
        try:
            data = read(entry)
        except MissingColumn:
            if entry.suffix.lower() in WORKBOOKS and {e.suffix for e in entries} != {entry.suffix}:
                return None  # a codebook beside the sites' files
            raise
        name = entry.name if entry.is_dir() else entry.stem
        return replace(data, clients=Coded([name], np.zeros(len(data.labels), np.intp)))

    parts = read_each(entries, read_site)
    tests = [
        entry
        for entry in parts
        if (entry.name if entry.is_dir() else entry.stem).lower() in TEST_NAMES
    ]
    return with_skipped(joined(parts, tests), folder, set(visible(folder)) - set(parts))


def with_skipped(data: Data, folder: Path, skipped: Collection[Path]) -> Data:
    notice = Finding(f"{folder}: skipped {listed(sorted(entry.name for entry in skipped))}.")
    return replace(data, findings=[*data.findings, *[notice] * bool(skipped)])


def read_each(entries: Sequence[Path], read: Callable[[Path], Data | None]) -> dict[Path, Data]:
    """One that cannot be read does not hide the others' problems."""
    parts, problems = {}, list[Finding]()
    for entry in entries:
        with noting(problems):
            if data := read(entry):
                parts[entry] = data
    if problems:
        refuse_problems([*problems, *(f for part in parts.values() for f in part.findings)])
    return parts


def joined(parts: Mapping[Path, Data], tests: Sequence[Path]) -> Data:
    each, ids, held_out = list(parts.values()), list[str](), []
    for entry, part in parts.items():
        count = len(part.labels)
        own = np.zeros(count, bool) if part.held_out is None else np.asarray(part.held_out)
        held_out.append(own | (entry in tests))
        ids += (f"sample {row + 1}" for row in range(count)) if part.ids is None else part.ids
    held, findings = np.concatenate(held_out), [f for part in each for f in part.findings]
    data = Data(None, _joined_labels([p.labels for p in each]), held if held.any() else None, ids)
    if any(part.true_labels is not None for part in each):
        truths = [part.labels if part.true_labels is None else part.true_labels for part in each]
        data = replace(data, true_labels=_joined_labels(truths))
    if all(part.clients is not None for entry, part in parts.items() if entry not in tests):
        clients = [["test"] * len(p.labels) if p.clients is None else p.clients for p in each]
        data = replace(data, clients=Coded.joined([Coded.of(names) for names in clients]))
    if all(part.is_table for part in each):
        inputs, columns = _joined_columns(parts, tests, findings)
        features = [key for key, held in columns.items() if held.kind != "ignored"]
        return replace(data, inputs=inputs, features=features, columns=columns, findings=findings)
    if tables := [entry for entry, part in parts.items() if part.is_table]:
        raise FpinError(f"{tables[0]} is a table, and some of its neighbours are not.")
    return replace(data, inputs=_joined_arrays(parts), features=each[0].features, findings=findings)


def _joined_labels(labels: Sequence[Any]) -> Any:
    if all(isinstance(each, Coded) for each in labels):
        return Coded.joined(labels)
    return np.concatenate([list(each) if isinstance(each, Coded) else each for each in labels])


def _joined_arrays(parts: Mapping[Path, Data]) -> Any:
    first, *_ = each = list(parts.values())
    if all(isinstance(part.inputs, Images) for part in each):
        return Images([file for part in each for file in part.inputs.files], first.inputs.shape)
    inputs = []
    for entry, part in parts.items():
        order = feature_order(part.features, first.features, entry)
        inputs.append(np.asarray(part.inputs)[..., order] if order else part.inputs)
    return _Chain(inputs)


def _joined_columns(
    parts: Mapping[Path, Data], tests: Sequence[Path], findings: list[Finding]
) -> tuple[np.ndarray, dict[str, StoredColumn]]:
    """Each column that most parts have, as most of the training parts have it."""
    holders: dict[str, dict[Path, tuple[StoredColumn, np.ndarray]]] = {}
    for entry, part in parts.items():
        for held, values in zip(part.held(), np.asarray(part.inputs).T, strict=True):
            holders.setdefault(heading(held.name), {})[entry] = held, values
    stacked, columns = [], {}
    for key, found in holders.items():
        voters = [held for entry, (held, _) in found.items() if entry not in tests]
        first, *_ = kinds = voters or [held for held, _ in found.values()]
        kind, lacking = agreed_kind(held.kind for held in kinds), parts.keys() - found.keys()
        if lacking and kind in FEATURES:
            stops = 2 * len(found) > len(parts)
            result = "which the others have" if stops else "so it is left out"
            findings.append(
                Finding(f"{min(lacking)} lacks the column {first.name!r}, {result}.", stops)
            )
        if not lacking:
            values, levels = _joined_column(found, Column(name=first.name, kind=kind), findings)
            stacked.append(values)
            columns[key] = StoredColumn(first.name, kind, levels)
    if not stacked:
        refuse_problems([*findings, problem(f"The tables in {min(parts).parent} share no column.")])
    for part in parts.values():
        columns |= {key: held for key, held in part.columns.items() if held.kind == "ignored"}
    return np.array(stacked, np.float32).T, columns


def _joined_column(
    found: Mapping[Path, tuple[StoredColumn, np.ndarray]], column: Column, findings: list[Finding]
) -> tuple[np.ndarray, Any]:
    each = list(found.values())
    if column.kind in ENCODED:
        starts = np.cumsum([0, *(len(held.levels) for held, _ in each)])
        codes = np.concatenate([values + at for (_, values), at in zip(each, starts, strict=False)])
        if column.kind == "text":
            return codes, [text for held, _ in each for text in held.levels]
        files = [file for held, _ in each for file in held.levels.files]
        return codes, Images(files, each[0][0].levels.shape)
    words = {value_key(name): name for held, _ in reversed(each) for name in held.levels or ()}
    levels = None if column.kind in NUMERIC or not words else list(words.values())
    column = column.model_copy(update={"categories": tuple(levels or ())})
    if column.kind not in FEATURES and not levels:
        return np.concatenate([values for _, values in each]), None
    converted = []
    for entry, (held, values) in found.items():
        converted.append(after := converter(held, column)(values))
        if column.kind in FEATURES:
            findings += unread_values(str(entry), held, column, values, after)
    return np.concatenate(converted), levels
