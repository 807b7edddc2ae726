"""The half of a Task that reads data. The cache needs only this half, which knows no model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fpin_core.config.settings import Settings
from fpin_core.data.data import Coded, Data, Measured, RowNumbers
from fpin_core.data.readers.source import read_source
from fpin_core.data.schema import Schema
from fpin_core.data.unlabelled import read_unlabelled


class Loader:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def load(self, source: str) -> Data:
        """Read `source`: the `dataset` or `test-data` setting, or a node's `data`.

        The result is cached until the source's files or this class's file change.
        """
        data = read_source(source, self.settings)
        packed: dict[str, Any] = {
            name: list(values)
            for name, values in vars(data).items()
            if isinstance(values, Coded | Measured | RowNumbers)
        }
        return replace(data, **packed)

    def load_unlabelled(self, source: str, schema: Schema) -> Data:
        """Read a file for `fpin predict`; its labels are not used. By default, as `load` does."""
        if type(self).load is not Loader.load:
            return self.load(source)
        return read_unlabelled(Path(source), schema, self.settings)
