"""Names for classes that no module defines, such as a notebook's. Each is saved as a module."""

import base64
import hashlib
import io
import pickle
import re
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.base.stored_names import module_now


def is_saved(reference: str) -> bool:
    return bool(re.fullmatch("saved_[0-9a-f]{12}", reference.partition(":")[0]))


def in_a_file(given: type) -> bool:
    home = sys.modules.get(given.__module__)
    importable = given.__module__ != "__main__" and getattr(home, "__spec__", None)
    return bool(importable) and getattr(home, given.__qualname__, None) is given


def named(given: str | type, folder: str) -> str:
    """A name by which any process can load `given`. In this one, it is the user's very class."""
    if isinstance(given, str):
        return given
    if in_a_file(given):
        return f"{given.__module__}:{given.__qualname__}"
    if not folder:
        raise FpinError(f"{given.__name__} must be at the top level of a module.")
    try:
        _Pickler(content := io.BytesIO()).dump(given)
    except (TypeError, pickle.PicklingError) as error:
        raise FpinError(
            f"{given.__name__} cannot be saved for other processes, as it refers to something "
            f"that cannot be copied: {error}. Make that inside a method."
        ) from None
    file = Path(folder, f"saved_{hashlib.sha256(content.getvalue()).hexdigest()[:12]}.py")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        loading = f"pickle.loads(base64.b64decode({base64.b64encode(content.getvalue())!r}))"
        write_whole(file, f"import base64, pickle\n{given.__name__} = {loading}\n")
    _register(file, given.__name__, given)
    return f"{file.stem}:{given.__name__}"


def load_saved(file: Path) -> ModuleType:
    """Its pickle is read here, and not by running it, as it may name modules that have moved."""
    if file.stem not in sys.modules:
        if not (found := re.search(r"(\w+) = pickle.loads\(.*b'(.*)'", file.read_text("utf-8"))):
            raise FpinError(f"{file} is damaged: it holds no saved class.")
        _register(file, found[1], _Unpickler(io.BytesIO(base64.b64decode(found[2]))).load())
    return sys.modules[file.stem]


def _register(file: Path, name: str, given: type) -> None:
    spec = spec_from_file_location(file.stem, file)
    assert spec
    sys.modules[file.stem] = module_from_spec(spec)
    setattr(sys.modules[file.stem], name, given)


def let_go() -> None:
    """From now on, each name gives its class as it was saved, whatever the notebook changes."""
    for name in [name for name in sys.modules if is_saved(name)]:
        del sys.modules[name]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module_now(module), name)
        if found is cloudpickle.cloudpickle.subimport:  # it stands for a whole module
            return lambda stored: import_module(module_now(stored))
        return found


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        """Without a class's tracking id, under which loading would overwrite the user's class."""
        reduced = super().reducer_override(obj)
        if not isinstance(obj, type) or reduced is NotImplemented:
            return reduced
        make, arguments, *rest = reduced
        is_id = [isinstance(each, str) and re.fullmatch("[0-9a-f]{32}", each) for each in arguments]
        return make, tuple(None if i else a for a, i in zip(arguments, is_id, strict=True)), *rest
