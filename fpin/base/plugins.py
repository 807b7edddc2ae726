"""Users' own tasks, policies, recipes and cost functions, named as `module:object`."""

import base64
import hashlib
import pickle
import sys
from collections.abc import Mapping
from importlib import import_module, invalidate_caches
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, TypeVar

from fpin.base.errors import FpinError, look_up
from fpin.base.files import write_whole

T = TypeVar("T")
SAVED = "saved_"  # how the name of a module starts that holds a class from a notebook


def source_of(reference: str, folder: str = "") -> Path:
    """The file that defines `reference`, found without running it.

    `folder`, and then the working directory, are searched after the installed packages.
    """
    module, _, name = reference.partition(":")
    if not (module and name):
        raise FpinError(f"{reference!r} must have the form module:object.")
    if module.startswith(SAVED) and (saved := Path(folder, f"{module}.py")).is_file():
        sys.path += [folder] * (folder not in sys.path)
        invalidate_caches()  # another process may have written it a moment ago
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
    source = source_of(reference, folder)
    module, _, name = reference.partition(":")
    try:
        loaded = import_module(module)
    except (ImportError, SyntaxError) as error:
        raise FpinError(f"{source} cannot be imported: {error}.") from None
    if not hasattr(loaded, name):
        raise FpinError(f"{source} defines no {name!r}.")
    return getattr(loaded, name)


def load_class(reference: str, base: type[T], folder: str = "", called: str = "") -> type[T]:
    found = load_object(reference, folder)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise FpinError(f"{reference!r} must be a subclass of {called or base.__name__}.")
    return found


def reference_to(kind: str, name: str, package: str, built_in: Mapping[str, str]) -> str:
    """`name` if it is the user's own `module:object`, or else its place in `package`."""
    return name if ":" in name else f"{package}.{look_up(kind, name, built_in)}"


def named(given: str | type, folder: str) -> str:
    """A name by which any process can load `given`.

    A class from a notebook, a script or a function has none, so it is saved as a module in
    `folder`, with all that it refers to.
    """
    if isinstance(given, str):
        return given
    home = sys.modules.get(given.__module__)
    in_a_file = given.__module__ != "__main__" and _origin(given.__module__)
    if in_a_file and getattr(home, given.__qualname__, None) is given:
        return f"{given.__module__}:{given.__qualname__}"
    import cloudpickle

    try:
        content = cloudpickle.dumps(given)
    except (TypeError, pickle.PicklingError) as error:
        raise FpinError(
            f"{given.__name__} cannot be saved for other processes, as it refers to something "
            f"that cannot be copied: {error}. Make that inside a method."
        ) from None
    if not folder:
        raise FpinError(f"{given.__name__} must be at the top level of a module.")
    file = Path(folder, f"{SAVED}{hashlib.sha256(content).hexdigest()[:12]}.py")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        loading = f"pickle.loads(base64.b64decode({base64.b64encode(content)!r}))"
        write_whole(file, f"import base64, pickle\n{given.__name__} = {loading}\n")
    # Loading it here would replace the user's methods by copies that no longer see their globals.
    spec = spec_from_file_location(file.stem, file)
    assert spec
    sys.modules[file.stem] = module_from_spec(spec)
    setattr(sys.modules[file.stem], given.__name__, given)
    return f"{file.stem}:{given.__name__}"
