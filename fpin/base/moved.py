"""The names that modules had in fpin 0.1. Plug-ins import from them, and studies stored some."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_MOVES = [
    ("fpin", "fpin.base", "errors files machine money offline plugins seeds"),
    ("fpin", "fpin.config", "settings settings_file"),
    ("fpin", "fpin.data", "schema"),
    ("fpin", "fpin.data.readers", "sheets"),
    ("fpin", "fpin.learning", "weights"),
    ("fpin", "fpin.ledger", "run_folder"),
    ("fpin", "fpin.protocol", "messages records"),
    ("fpin", "fpin.report", "summary"),
    ("strategies", "strategies.policies", "momentum"),
]
MOVED = {f"{old}.{n}": f"{new}.{n}" for old, new, names in _MOVES for n in names.split()} | {
    "fpin_cli.engine": "fpin_lab.engines.local",
    "fpin_cli.studies": "fpin_lab.figures",
    "fpin_cli.studies.leaderboard": "fpin_lab.figures.leaderboard",
    "fpin_cli.studies.plus_figures": "fpin_lab.figures.plus",
}


class _OldNames:
    """An old name gives the very same module, so that classes stay identical."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        new = find_spec(MOVED[name]) if name in MOVED else None
        return new and ModuleSpec(name, self, origin=new.origin)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


def keep_old_names() -> None:
    sys.meta_path.insert(0, _OldNames())
