"""What can be wrong with data that reads well enough: its classes, its columns and its test set."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from fpin_core.base.errors import listed
from fpin_core.config.settings import Settings, names_in
from fpin_core.data.evidence import summaries_of
from fpin_core.data.findings import Finding, problem
from fpin_core.data.labels import asked_objective
from fpin_core.data.readers.rows import suggestion
from fpin_core.data.reading import same_kind
from fpin_core.data.schema import FEW, Manifest, Schema
from fpin_core.data.sides import fingerprints
from fpin_core.data.spelling import BLANK_NUMBERS, class_places, fold, heading, matched
from fpin_core.data.store import Samples

SMALLEST_FOR_AN_ENCODER = 64  # pixels
FEW_NUMBERED = 20  # classes
_LEFT_OUT = {
    "identifier": "they only tell rows apart. To use one, list it in trust-columns",
    "free text": "their values hardly recur. To use one, set encoder and list it in text-columns",
    "second label": "they repeat the label. To use one, list it in trust-columns",
    "empty": f"they hold no values, or fewer than {FEW} at each node",
    "category": f"no value of theirs is in {FEW} rows of one site",
}


def unknown_classes(
    holder: str, manifest: Manifest, schema: Schema, stop: bool
) -> Iterator[Finding]:
    """Their samples are left out. With `stop`, that may happen only to a few."""
    if schema.amount:
        return
    places = class_places(manifest.classes, schema.classes)
    counts = np.add(*manifest.counts(True)).tolist()
    lost = {
        n: count for n, at, count in zip(manifest.classes, places, counts, strict=True) if at < 0
    }
    marks = [name for name in lost if manifest.columns and fold(name) in BLANK_NUMBERS]
    if marks:
        yield Finding(
            f"{holder}: {sum(map(lost.pop, marks))} rows have no label ({listed(marks)}), and are "
            "left out. If that is a class, list all the classes in classes."
        )
    if lost:
        text = (
            f"{holder} has the unknown class {listed([repr(name) for name in lost])}. "
            f"The classes are: {listed(schema.classes, 30)}."
        )
        stops = stop and max(lost.values()) >= FEW
        result = "To use those samples" if stops else "Those samples are left out. To use them"
        yield Finding(f"{text} {result}, list all the classes in classes.", stops)
    if (unnamed := manifest.samples - sum(counts)) > 0:
        yield Finding(
            f"{holder} keeps the classes of {unnamed} of its rows to itself, as they are rare. "
            "Those rows are used if their class is among the classes, and else left out."
        )


def numbered_classes(schema: Schema, settings: Settings) -> Iterator[Finding]:
    whole = all(name.lstrip("-").isdecimal() for name in schema.classes)
    if whole and len(schema.classes) > FEW_NUMBERED and not asked_objective(settings):
        yield Finding(
            f"The label, with {len(schema.classes)} different values, may be a measurement. Each "
            "value is taken as a class. To say which it is, set objective to classes or amounts."
        )


def class_sizes(schema: Schema, splits: Mapping[str, Sequence[int]]) -> Iterator[Finding]:
    totals = dict(zip(schema.classes, np.sum(list(splits.values()), axis=0).tolist(), strict=True))
    large = [name for name, count in totals.items() if count >= FEW]
    small = []
    for name in sorted(totals.keys() - set(large))[:100]:
        near = get_close_matches(name, large[:1000], n=1, cutoff=0.7)
        small.append(f"{name!r} ({totals[name]}{f', a slip for {near[0]!r}?' if near else ''})")
    if small:
        yield Finding(f"These classes have fewer than {FEW} samples: {listed(small)}.")
    untested = [name for name, count in zip(totals, splits["test"], strict=True) if not count]
    if untested := [name for name in untested if name in large]:
        yield Finding(
            f"The test samples have none of {listed(untested)}, so no metric covers that."
        )


def untrained_classes(
    manifests: Sequence[Manifest], schema: Schema, tested: Sequence[int], settings: Settings
) -> Iterator[Finding]:
    """A notice only, if the user lists the classes or a node may hold one too rare to name."""
    trained, unnamed = np.zeros(len(schema.classes) + 1), 0
    for each in manifests:
        np.add.at(trained, class_places(each.classes, schema.classes), each.counts(False)[0])
        unnamed += each.samples - sum(each.kept) - sum(each.held_out)
    counts = zip(schema.classes, trained, tested, strict=False)
    if untrained := [repr(name) for name, train, test in counts if not train and test >= FEW]:
        yield Finding(
            f"The test samples have the class {listed(untrained)}, which no training sample has. "
            "Spell the classes alike or, if it is really so, list them all in classes.",
            not (settings.classes or unnamed),
        )


def thin_validation(schema: Schema, splits: Mapping[str, Sequence[int]]) -> Iterator[Finding]:
    """Beside a dominant class, a few samples of a rare one decide every client's appraisal."""
    fewest = 10 if schema.uneven else 1
    counts = zip(schema.classes, splits["validation"], strict=True)
    if thin := [f"{name!r} ({count})" for name, count in counts if count < fewest]:
        yield Finding(
            f"The validation samples have too few of {listed(thin)} for a fair appraisal. "
            "Raise validation-samples, or add test samples."
        )


def separate_vocabularies(sites: Mapping[str, Sequence[int]], schema: Schema) -> Iterator[Finding]:
    """Sites that write `ill` and `well` beside others that write 0 and 1."""
    groups: list[tuple[list[str], set[int]]] = []
    for site, counts in sites.items():
        names, classes = [site], set(np.flatnonzero(counts).tolist())
        for linked in [group for group in groups if group[1] & classes]:
            groups.remove(linked)
            names, classes = linked[0] + names, linked[1] | classes
        groups.append((names, classes))
    if len(groups := [group for group in groups if len(group[1]) > 1]) > 1:
        told = [
            f"{listed(n, 4)} ({listed([schema.classes[c] for c in sorted(own)], 4)})"
            for n, own in groups
        ]
        yield Finding(
            f"These sites share no class: {'; '.join(told[:5])}. If they mean the same classes, "
            "the result is worthless until they spell them alike."
        )


def columns_left_out(schema: Schema) -> Iterator[Finding]:
    for kind, reason in _LEFT_OUT.items():
        if names := [each.name for each in schema.columns if each.kind == kind and not each.width]:
            yield Finding(f"These columns are left out, as {reason}: {listed(names, 20)}.")
    if unread := [each.name for each in schema.columns if each.kind == "unread"]:
        yield problem(
            f"No file shows how to read the numbers or dates in {listed(unread)}. "
            "Give the decimal or the order in a reading, or list it in ignore-columns."
        )
    constant = [column.name for column in schema.used if column.constant and column.width == 1]
    if len(constant) == len(schema.used) > 0:
        yield problem("Every feature is the same in every row, so there is nothing to learn.")
    elif constant:
        yield Finding(f"These columns are constant, and teach nothing: {listed(constant, 20)}.")


def misnamed_columns(manifests: Sequence[Manifest], settings: Settings) -> Iterator[Finding]:
    """A slip in ignore-columns would let in the very column that was to stay out."""
    present = [*{each.name: None for manifest in manifests for each in manifest.columns}]
    roles = [settings.label_column, settings.client_column, settings.true_label_column]
    lists = ("ignore-columns", "number-columns", "category-columns", "trust-columns")
    named = {name: key for key in lists for name in names_in(settings.model_dump()[key])}
    named |= {
        name: key for key in ("group-column", "time-column") if (name := settings.model_dump()[key])
    }
    others = [name for name in present if matched([name], [*named], heading) == [-1]]
    for name, key in named.items() if not settings.task else ():  # only its features are known
        if heading(name) not in map(heading, [*present, *roles]) and (present or key not in lists):
            hint = suggestion(name, others)
            yield Finding(
                f"{key} names {name!r}, but no table has that column.{hint}",
                bool(hint) or key not in lists,
            )


def unlike_the_others(holders: Mapping[str, Manifest], schema: Schema) -> Iterator[Finding]:
    """Why a node will fail or fit badly. It sits out, and the others go on."""
    for holder, manifest in holders.items():
        held = summaries_of(manifest, schema)
        if not schema.used and manifest.shape != schema.shape:
            yield Finding(f"{holder} cannot train: its samples are not of shape {schema.shape}.")
        if lacking := [each.name for each in schema.used if each.name not in held]:
            yield Finding(f"{holder} cannot train: it lacks the column {listed(lacking)}.")
        extra = [each.name for each in manifest.columns if each not in held.values()]
        if extra and schema.columns:
            yield Finding(f"{holder}: left out, as other holders lack it: {listed(extra)}.")
        for column in schema.used:
            own = held.get(column.name)
            if own and own.kind != "unread" and not same_kind(own.kind, column.kind):
                yield Finding(
                    f"{holder} holds {column.name} as {own.kind}, but the others hold it as "
                    f"{column.kind}. "
                    "What does not fit counts as blank, and if that is most of the column, it "
                    "cannot train."
                )


def pictures(
    manifests: Sequence[Manifest], schema: Schema, settings: Settings
) -> Iterator[Finding]:
    if manifests and not schema.used and not any(any(manifest.variance) for manifest in manifests):
        yield problem("Every sample is the same, so there is nothing to learn.")
    encodes = any(column.kind == "picture" for column in schema.used)
    if encodes and settings.image_size < SMALLEST_FOR_AN_ENCODER:
        yield Finding(f"image-size = {settings.image_size} is small for an encoder; 0 chooses one.")


def trained_on(train: Samples, test: Samples) -> Iterator[Finding]:
    """Coarse data repeats by chance, as often within the training samples as between the two."""
    if not (len(train) and len(test)):
        return
    seen, counts = np.unique(fingerprints(train), return_counts=True)
    share = np.isin(fingerprints(test), seen).mean()
    by_chance = counts[counts > 1].sum() / len(train)
    if share > by_chance + max(0.05, 3 * np.sqrt(by_chance * (1 - by_chance) / len(test))):
        yield Finding(
            f"{share:.0%} of the test samples are also trained on, so the metrics will be too good."
        )
