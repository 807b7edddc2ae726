"""The error that a user can put right."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")


class FpinError(Exception):
    """Its message names the cause; commands print it alone and exit with status 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> FpinError:
    """An error that suggests the nearest known name, or lists them if they are few."""
    names = {each.lower(): each for each in known if each}
    if close := get_close_matches(name.lower(), names, n=1):
        hint = f" Did you mean {names[close[0]]!r}?"
    else:
        hint = f" Choose from: {', '.join(names.values())}." if len(names) <= 20 else ""
    return FpinError(f"Unknown {kind} {name!r}.{hint}")


def look_up(kind: str, name: str, registry: Mapping[str, T]) -> T:
    if name not in registry:
        raise unknown(kind, name, registry)
    return registry[name]


def listed(names: Sequence[str], most: int = 12) -> str:
    """A list for a message, which says so if it is cut short."""
    shown = ", ".join(name if len(name) <= 120 else name[:119] + "…" for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def printable(text: str) -> str:
    """Names come from files and nodes, and must not steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
