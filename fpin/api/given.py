"""Python's values as settings. Data becomes a file, and a class a name, that any process finds."""

import hashlib
import io
import os
import sys
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from fpin_core.base.errors import FpinError
from fpin_core.base.extras import require
from fpin_core.base.files import cache_dir, write_whole
from fpin_core.base.own_code import PACKAGES
from fpin_core.base.saved_classes import in_a_file, is_saved, named
from fpin_core.config.settings import DATA_SETS, anchored, known_settings, names_in
from fpin_core.data.spelling import heading
from fpin_core.ledger.run_folder import CLASSES

Place = str | os.PathLike[str]


def out_folder(out: Place | None) -> Path:
    if out is None:
        return Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{uuid4().hex[:4]}")
    return Path(out).expanduser()


def plain(keywords: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """Text and numbers alone. None stands for a setting's default."""
    values = {key: value for key, value in known_settings(keywords).items() if value is not None}
    values |= {
        k: _heading(v) for k, v in values.items() if k.endswith("column") and isinstance(v, tuple)
    }
    homes = [_home(value) for value in values.values() if isinstance(value, type)]
    if home := next(filter(None, homes), None):
        values.setdefault("app-dir", home)
    classes = os.fspath(values.get("app-dir") or out.absolute() / CLASSES)
    numbered: list[str] = []
    for key, value in list(values.items()):
        if isinstance(value, str | os.PathLike):
            values[key] = os.fspath(value)
        elif key in ("policy", "task"):
            values[key] = name_of(key, value, classes)
            if is_saved(values[key]):
                values["app-dir"] = classes
        elif key.replace("-", "_") in DATA_SETS:
            values[key] = _kept(key, *as_file(value, values.get("label-column", "label")))
            numbered += _numbered_categories(value)
            if key == "dataset" and values.get("picture-column"):
                values.setdefault("data-dir", ".")  # a file's pictures would lie beside it
        elif isinstance(value, np.generic):
            values[key] = value.item()
        elif key.endswith(("columns", "classes")) and hasattr(value, "__iter__"):
            if odd := [name for name in map(str, value) if "," in name]:
                raise FpinError(f"{key} cannot list {odd[0]!r}, which has a comma. Rename it.")
            values[key] = ",".join(map(_heading, value))
    roles = ("label-column", "true-label-column", "client-column", "number-columns")
    taken = {heading(name) for key in roles for name in names_in(str(values.get(key, "")))}
    if more := [name for name in numbered if heading(name) not in {*taken, "label"}]:
        listed = [*names_in(values.get("category-columns", "")), *more]
        values["category-columns"] = ",".join(dict.fromkeys(listed))
    return values


def _home(given: type) -> str | None:
    """The folder from which the user's own module was imported, so that others can find it."""
    file = Path(getattr(sys.modules.get(given.__module__), "__file__", None) or "site-packages")
    ours = given.__module__.partition(".")[0] in PACKAGES
    if ours or not in_a_file(given) or "site-packages" in file.parts:
        return None
    return str(file.parents[given.__module__.count(".") + (file.stem == "__init__")])


def _numbered_categories(data: Any) -> list[str]:
    """Columns such as postcodes, which pandas knows to be categories, and a file would not."""
    kinds = getattr(data[0] if isinstance(data, tuple) and data else data, "dtypes", None)
    return [
        _heading(name)
        for name, kind in (kinds.items() if hasattr(kinds, "items") else ())  # type: ignore[union-attr]
        if hasattr(kind, "categories") and kind.categories.dtype.kind in "iuf"
    ]


def settled(keywords: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """As `plain`, with paths that mean the same anywhere."""
    return anchored(plain(keywords, out), Path.cwd())


def name_of(kind: str, given: object, folder: str) -> str:
    from strategies import POLICIES

    if not isinstance(given, type):
        raise FpinError(f"{kind} takes a name or a class, not a {type(given).__name__} object.")
    if given.__module__.startswith("strategies.policies."):
        for name, built_in in POLICIES.items():
            if built_in is given:
                return name
    return named(given, folder)


def as_file(data: Any, label: str) -> tuple[str, bytes]:
    """The suffix and the content of a file that holds a data frame, `(x, y)` or named arrays."""
    file = io.BytesIO()
    x, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    if hasattr(x, "write_parquet") or hasattr(x, "to_parquet"):
        require("frames")
        _tidy(x if hasattr(x, "to_parquet") else x.to_pandas(), label, y).to_parquet(file)
        return ".parquet", file.getvalue()
    if y is None and not isinstance(data, Mapping):
        raise FpinError(
            f"Data is a path, a data frame or a pair (x, y), not a {type(data).__name__} object."
        )
    arrays: dict[str, Any] = {}
    for name, given in (data if y is None else {"x": x, "y": y}).items():
        try:
            arrays[name] = array = np.asarray(given)
        except ValueError:
            raise FpinError(f"The rows of {name} differ in shape.") from None
        if array.dtype.kind == "O":
            if not all(isinstance(each, str) for each in array.flat):
                raise FpinError(f"{name} holds blanks or mixed types. Pass a data frame instead.")
            arrays[name] = array.astype(str)
    np.savez(file, **arrays)
    return ".npz", file.getvalue()


def _tidy(frame: Any, label: str, y: Any) -> Any:
    """Without its index, and with text in place of whatever Parquet has no plain column for."""
    import pandas as pd

    names = [*map(_heading, frame.columns), *[label] * (y is not None)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise FpinError(f"The data has two columns named {twice[0]!r}.")
    columns = [frame.iloc[:, place] for place in range(frame.shape[1])]
    if y is not None:
        if np.shape(y) != (len(frame),):
            raise FpinError(f"x has {len(frame)} rows, but y has the shape {np.shape(y)}.")
        if isinstance(y, pd.Series) and not y.index.equals(frame.index):
            raise FpinError("x and y have different indexes. Put their rows in the same order.")
        columns.append(pd.Series(y))
    columns = [c.sparse.to_dense() if isinstance(c.dtype, pd.SparseDtype) else c for c in columns]
    cells = (
        each
        if each.dtype.kind in "biufMm"
        else each.astype(object).map(str, na_action="ignore").astype("string")
        for each in (column.reset_index(drop=True) for column in columns)
    )
    return pd.DataFrame(dict(zip(names, cells, strict=True)))


def _heading(name: object) -> str:
    """Several levels of headings become one."""
    return " ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _kept(name: str, suffix: str, content: bytes) -> str:
    """By content, so that the same data is decoded once, and a study knows its runs again."""
    file = cache_dir() / "given" / hashlib.sha256(content).hexdigest()[:16] / f"{name}{suffix}"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, content)
    return str(file)
