"""A run's reading: how each column is read, decided once and kept in a file to correct."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError

from fpin_core.base.errors import FpinError, listed
from fpin_core.config.groups import DataSettings
from fpin_core.config.settings_file import read_toml
from fpin_core.data.findings import Finding, problem
from fpin_core.data.schema import FEATURES, Format, Kind, Schema
from fpin_core.data.spelling import column_places

_HELP = """\
# How this run reads its tables. To correct that, edit this file and run again with reading = FILE.
# fpin predict follows a change to decimal ("." or ","), order ("day first", "month first") or unit.
"""


class Entry(Format):
    categories: tuple[str, ...] = ()


class Reading(BaseModel):
    """What it does not say is decided from the data."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    classes: tuple[str, ...] = ()
    columns: tuple[Entry, ...] = ()

    @classmethod
    def of(cls, schema: Schema) -> Self:
        columns = [
            c.model_dump(include={*Entry.model_fields}) for c in schema.columns or schema.used
        ]
        columns += (
            [schema.amount.model_dump(include={*Format.model_fields})] if schema.amount else []
        )
        return cls.model_validate({"classes": schema.classes, "columns": columns})

    @classmethod
    def given(cls, settings: DataSettings) -> Self:
        """A run holds the file's content, and a node never takes the setting for a path."""
        return cls.model_validate_json(settings.reading or "{}")

    @classmethod
    def read(cls, path: Path) -> Self:
        values = read_toml(path)
        try:
            columns = [{"name": name, **own} for name, own in values.get("columns", {}).items()]
            return cls.model_validate({**values, "columns": columns})
        except ValidationError as error:
            place, fault = (error.errors()[0][key] for key in ("loc", "msg"))
            words = [columns[word]["name"] if isinstance(word, int) else word for word in place[:3]]
            raise FpinError(f"{path}: {'.'.join(words)}: {fault}.") from None
        except (AttributeError, TypeError):
            raise FpinError(
                f"{path} needs a table such as [columns.age] for each column."
            ) from None

    def to_toml(self) -> str:
        columns = {
            each.name: each.model_dump(exclude={"name"}, exclude_defaults=True)
            for each in self.columns
        }
        return _HELP + tomli_w.dumps({"version": 1, "classes": self.classes, "columns": columns})

    def entries_for(self, names: Sequence[str]) -> list[Entry | None]:
        places = column_places(names, [each.name for each in self.columns])
        return [self.columns[place] if place >= 0 else None for place in places]


def corrected(schema: Schema, file: Path) -> Schema:
    """With the spellings in a run's file. Anything else there is built into the model."""
    if not (file.exists() and schema.columns):
        return schema
    entries = (reading := Reading.read(file)).entries_for([each.name for each in schema.columns])
    changed, columns = ["the classes"] * (reading.classes != schema.classes), []
    for column, entry in zip(schema.columns, entries, strict=True):
        if not entry or (entry.kind, entry.categories) != (column.kind, column.categories):
            changed.append(column.name)
        columns.append(column.model_copy(update=entry.spelling if entry else {}))
    if changed:
        raise FpinError(
            f"{file} reads {changed[0]} otherwise than the model was trained. Undo that, or make a "
            "new run with the setting reading."
        )
    return schema.model_copy(update={"columns": tuple(columns)})


def agreed_format(holders: Sequence[Format], name: str) -> Format:
    """What most holders make of a column. A tie goes to the kind that can hold the other."""
    votes = Counter(each.kind for each in holders)
    if votes["number"]:
        votes["number"] += votes.pop("true/false", 0)
    order = ("category", "date", "second label", "identifier")
    rank = {kind: place for place, kind in enumerate(order, 1)}
    kind = max(+votes, key=lambda k: (k != "empty", k != "unread", votes[k], rank.get(k, 0)))
    spellings = Counter(item for each in holders for item in each.spelling.items())
    spelling: dict[str, Any] = dict(item for item, _ in reversed(spellings.most_common()))
    return Format(name=name, kind=kind, **spelling)


def same_kind(own: Kind, agreed: Kind) -> bool:
    return own in (agreed, "empty") or {own, agreed} == {"number", "true/false"}


def other_units(holders: Mapping[str, Format], agreed: Format) -> Iterator[Finding]:
    units = {
        holder: each.unit for holder, each in holders.items() if each.unit not in ("", "fraction")
    }
    if len(kinds := {unit: holder for holder, unit in units.items()}) > 1:
        told = listed([f"{unit} in {holder}" for unit, holder in kinds.items()])
        yield problem(f"{agreed.name} is in {told}. Give it in one unit.")


def to_read_again(own: Sequence[Format], agreed: Iterable[Format], settings: DataSettings) -> Any:
    """The settings under which a holder's file has the agreed kinds, or None if it has them.

    The holder keeps any spelling that its own file has shown. Its words among numbers are blanks.
    """
    used = [each for each in agreed if each.kind in FEATURES]
    places = column_places([each.name for each in used], [each.name for each in own])
    entries = [
        Entry.model_validate(
            {"name": own[at].name, "kind": each.kind} | each.spelling | own[at].spelling
        )
        for each, at in zip(used, places, strict=True)
        if at >= 0 and not same_kind(own[at].kind, each.kind)
    ]
    if not entries:
        return None
    names = {each.name for each in entries}
    others = [each for each in Reading.given(settings).columns if each.name not in names]
    reading = Reading(columns=(*others, *entries)).model_dump_json()
    numbers = ",".join([settings.number_columns, *(e.name for e in entries if e.kind == "number")])
    return settings.model_copy(update={"reading": reading, "number_columns": numbers})
