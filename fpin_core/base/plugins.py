"""Users' own tasks, policies, recipes and cost functions, named as `module:object`."""

import ast
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from fpin_core.base.errors import FpinError, look_up, unknown
from fpin_core.base.own_code import PACKAGES
from fpin_core.base.saved_classes import is_saved, load_saved

T = TypeVar("T")


def source_of(reference: str, folder: str = "") -> Path:
    """The file that defines `reference`, found without running it.

    `folder`, and then the working directory, are searched after the installed packages.
    """
    module, _, name = reference.partition(":")
    if not (module and name):
        raise FpinError(f"{reference!r} must have the form module:object.")
    if is_saved(module) and (saved := Path(folder, f"{module}.py")).is_file():
        return saved
    places = [each for each in (folder, str(Path.cwd())) if each and Path(each).is_dir()]
    for place in places:
        if not _origin(module) and place not in sys.path:
            sys.path.append(place)
    if not (origin := _origin(module)):
        raise FpinError(
            f"No module {module!r} for {reference!r}: not installed, nor in {places[0]}."
        )
    return Path(origin)


def _origin(module: str) -> str | None:
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        return None
    return spec.origin if spec else None


def load_object(reference: str, folder: str = "") -> Any:
    module, _, name = reference.partition(":")
    if module.partition(".")[0] in PACKAGES and hasattr(sys.modules.get(module), name):
        return getattr(sys.modules[module], name)  # a search would cost as much as a small job
    source = source_of(reference, folder)
    try:
        loaded = load_saved(source) if is_saved(module) else import_module(module)
    except (ImportError, SyntaxError) as error:
        raise FpinError(f"{source} cannot be imported: {error}.") from None
    if not hasattr(loaded, name):
        names = [each for each in vars(loaded) if not each.startswith("_")]
        raise FpinError(f"{source} defines no such name. {unknown('name', name, names)}")
    return getattr(loaded, name)


def load_class(reference: str, base: type[T], folder: str = "", called: str = "") -> type[T]:
    found = load_object(reference, folder)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise FpinError(f"{reference!r} must be a subclass of {called or base.__name__}.")
    return found


def reference_to(kind: str, name: str, package: str, built_in: Mapping[str, str]) -> str:
    """`name` if it is the user's own `module:object`, or else its place in `package`."""
    return name if ":" in name else f"{package}.{look_up(kind, name, built_in)}"


def own_files(reference: str, folder: str) -> set[Path]:
    """The module in `folder` and the neighbours that it imports. None, if it is installed."""
    top, found, waiting = Path(folder), set[Path](), [source_of(reference, folder)]
    while waiting:
        source = waiting.pop()
        if source in found or not source.is_relative_to(top) or "site-packages" in source.parts:
            continue
        first = top / source.relative_to(top).parts[0]
        found |= (files := set(first.rglob("*.py")) if first.is_dir() else {first})
        for name in {name for file in files for name in _imports(file)}:
            waiting += filter(Path.is_file, (top / f"{name}.py", top / name / "__init__.py"))
    return found


def _imports(file: Path) -> list[str]:
    names = []
    with suppress(SyntaxError):  # importing it will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return [name.partition(".")[0] for name in names]


def code_of(reference: str, folder: str) -> list[bytes]:
    """What `reference` runs, to name results by. A module that is edited counts once reloaded."""
    files = {source_of(reference, folder), *(own_files(reference, folder) if folder else ())}
    specs = [getattr(module, "__spec__", None) for module in list(sys.modules.values())]
    loaded = {spec.origin: vars(spec) for spec in specs if spec}
    return [
        loaded.get(str(file), {}).setdefault("fpin_source", file.read_bytes())
        for file in sorted(files)
    ]
