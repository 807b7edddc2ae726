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
from fpin_core.config.groups import DataSettings
from fpin_core.data.data import Coded, Data, Measured, StoredColumn
from fpin_core.data.findings import Finding, noting, problem, refuse_problems
from fpin_core.data.labels import agreed_objective
from fpin_core.data.layout import by_level
from fpin_core.data.readers.formats import DATA_FILES, TEST_NAMES, WORKBOOKS
from fpin_core.data.readers.images import Images
from fpin_core.data.readers.rows import MissingColumn
from fpin_core.data.reading import agreed_format, other_units, to_read_again
from fpin_core.data.schema import ENCODED, FEATURES, feature_order
from fpin_core.data.spelling import answer_key, column_places, heading, keys_of, united

Read = Callable[[Path, Any], Data]  # with the settings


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


def read_silos(folder: Path, read: Read, settings: DataSettings) -> Data:
    """An entry named `test` is no client: it is the test set."""
    entries = sorted([*data_files(folder), *filter(Path.is_dir, visible(folder))])
    if not entries:
        raise FpinError(f"{folder} holds no folder, table or .npz file per client.")

    def read_site(entry: Path, settings: DataSettings) -> Data | None:
        try:
            data = read(entry, settings)
        except MissingColumn:
            if entry.suffix.lower() in WORKBOOKS and {e.suffix for e in entries} != {entry.suffix}:
                return None  # a codebook beside the sites' files
            raise
        name = entry.name if entry.is_dir() else entry.stem
        return replace(data, clients=Coded([name], np.zeros(len(data.labels), np.intp)))

    tests = [e for e in entries if (e.name if e.is_dir() else e.stem).lower() in TEST_NAMES]
    parts = read_each(entries, tests, read_site, settings)
    return with_skipped(joined(parts, tests), folder, set(visible(folder)) - set(parts))


def with_skipped(data: Data, folder: Path, skipped: Collection[Path]) -> Data:
    notice = Finding(f"{folder}: skipped {listed(sorted(entry.name for entry in skipped))}.")
    return replace(data, findings=[*data.findings, *[notice] * bool(skipped)])


def read_each(
    entries: Sequence[Path],
    tests: Sequence[Path],
    read: Callable[[Path, Any], Data | None],
    settings: DataSettings,
) -> dict[Path, Data]:
    """Each column as most of the training parts have it. One bad part hides no other's problems."""
    parts, problems = {}, list[Finding]()
    for entry in entries:
        with noting(problems):
            if data := read(entry, settings):
                parts[entry] = data
    if problems:
        refuse_problems([*problems, *(f for part in parts.values() for f in part.findings)])
    found = {entry: isinstance(part.labels, Measured) for entry, part in parts.items()}
    if len({*found.values()}) > 1:
        votes = [(found[entry], len(part.labels)) for entry, part in parts.items()]
        settings = settings.model_copy(update={"objective": agreed_objective(votes)})
        parts = {entry: read(entry, settings) or part for entry, part in parts.items()}
    own = {
        entry: [held.format for held in part.held()]
        for entry, part in parts.items()
        if part.is_table
    }
    voters = [formats for entry, formats in own.items() if entry not in tests]
    names, places = united(([each.name for each in formats] for formats in voters), heading)
    pairs = [pair for each in zip(places, voters, strict=True) for pair in zip(*each, strict=True)]
    agreed = [
        agreed_format([f for at, f in pairs if at == n], name) for n, name in enumerate(names)
    ]
    for entry, formats in own.items():
        if again := to_read_again(formats, agreed, settings):
            parts[entry] = read(entry, again) or parts[entry]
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
    if isinstance(data.labels, Measured):
        units = {
            str(e): p.labels.format for e, p in parts.items() if isinstance(p.labels, Measured)
        }
        findings += other_units(units, data.labels.format)
    if any(part.true_labels is not None for part in each):
        truths = [part.labels if part.true_labels is None else part.true_labels for part in each]
        data = replace(data, true_labels=_joined_labels(truths))
    if all(part.clients is not None for entry, part in parts.items() if entry not in tests):
        clients = [["test"] * len(p.labels) if p.clients is None else p.clients for p in each]
        data = replace(data, clients=Coded.joined([Coded.of(names) for names in clients]))
    if all(part.is_table for part in each):
        inputs, columns = _joined_columns(parts, tests, findings)
        for name in ("groups", "times"):
            if any(getattr(part, name) is not None for part in each):
                none = np.uint64 if name == "groups" else float
                keys = [
                    np.zeros(len(p.labels), none) if (v := getattr(p, name)) is None else v
                    for p in each
                ]
                data = replace(data, **dict[str, Any]({name: np.concatenate(keys)}))
        features = [key for key, held in columns.items() if held.kind != "ignored"]
        return replace(data, inputs=inputs, features=features, columns=columns, findings=findings)
    if tables := [entry for entry, part in parts.items() if part.is_table]:
        raise FpinError(f"{tables[0]} is a table, and some of its neighbours are not.")
    return replace(data, inputs=_joined_arrays(parts), features=each[0].features, findings=findings)


def _joined_labels(labels: Sequence[Any]) -> Any:
    if all(isinstance(each, Measured) for each in labels):
        format = agreed_format([each.format for each in labels], labels[0].format.name)
        return Measured(np.concatenate([each.values for each in labels]), format)
    if all(isinstance(each, Coded) for each in labels):
        names, places = united((each.names for each in labels), answer_key)
        return Coded(
            names,
            np.concatenate(
                [np.take(at, each.codes) for at, each in zip(places, labels, strict=True)]
            ),
        )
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
    """Each column that all parts have."""
    names, _ = united(([held.name for held in part.held()] for part in parts.values()), heading)
    places = {
        entry: column_places(names, [h.name for h in part.held()]) for entry, part in parts.items()
    }
    stacked, columns, formats = [], [], {entry: part.held() for entry, part in parts.items()}
    for n, name in enumerate(names):
        found = {entry: formats[entry][at[n]] for entry, at in places.items() if at[n] >= 0}
        agreed = agreed_format(
            [h.format for e, h in found.items() if e not in tests]
            or [h.format for h in found.values()],
            name,
        )
        if (lacking := parts.keys() - found.keys()) and agreed.kind in FEATURES:
            stops = 2 * len(found) > len(parts)
            result = "which the others have" if stops else "so it is left out"
            findings.append(Finding(f"{min(lacking)} lacks the column {name!r}, {result}.", stops))
        if not lacking:
            findings += other_units(
                {str(entry): held.format for entry, held in found.items()}, agreed
            )
            values = [np.asarray(parts[entry].inputs)[:, places[entry][n]] for entry in found]
            values, levels = _joined_levels(agreed.kind, values, [h.levels for h in found.values()])
            stacked.append(np.concatenate(values))
            columns.append(StoredColumn(name, agreed.kind, levels, agreed.spelling))
    if not stacked:
        refuse_problems([*findings, problem(f"The tables in {min(parts).parent} share no column.")])
    ignored = {
        f"({h.name})": h for p in parts.values() for h in p.columns.values() if h.kind == "ignored"
    }
    keys = keys_of([each.name for each in columns])
    return np.array(stacked, np.float32).T, dict(zip(keys, columns, strict=True)) | ignored


def _joined_levels(kind: str, values: list[np.ndarray], levels: list[Any]) -> tuple[Any, Any]:
    if kind in ENCODED:
        items = [each.files if kind == "picture" else each for each in levels]
        names = sorted({item for each in items for item in each})
        index = {item: place for place, item in enumerate(names)}
        places = [[index[item] for item in each] for each in items]
    elif kind == "category":
        names, places = united((each or () for each in levels), answer_key)
    else:
        return values, None
    codes = [by_level(np.array([*at, np.nan]), own) for at, own in zip(places, values, strict=True)]
    return codes, Images(names, levels[0].shape) if kind == "picture" else names
