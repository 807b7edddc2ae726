"""A run's books and its answers as pandas data frames. Amounts are in whole units, as floats."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fpin.api.given import as_file
from fpin.api.predictions import Predictions, columns_of, predictions_for
from fpin_core.base.errors import FpinError
from fpin_core.base.extras import require
from fpin_core.base.money import UNIT
from fpin_core.data.schema import Schema
from fpin_core.data.unlabelled import array_columns
from fpin_core.learning.learner import Learner
from fpin_core.ledger.entries import Award, Measure, Payment, Recovery, Round
from fpin_core.ledger.ledger import Ledger
from server_app.report.alternatives import Alternatives
from server_app.report.diagnostics import Threshold
from server_app.report.summary import Client, Summary, data_of

require("frames")
import pandas as pd  # noqa: E402


def clients(summary: Summary) -> pd.DataFrame:
    frame = pd.DataFrame(
        [each.model_dump() for each in summary.clients], columns=[*Client.model_fields]
    )
    optional = (
        "noise_score",
        "estimated_noise",
        "true_noise",
        "appraisal",
        "quality",
        "overlap",
        "worth",
    )
    return frame.astype(dict.fromkeys(optional, float))


def rounds(ledger: Ledger) -> pd.DataFrame:
    frame = pd.DataFrame(ledger.rounds()[1:], columns=Round._fields).drop(columns="model")
    frame = frame.astype({"accuracy": float, "loss": float})
    if data_of(ledger).amount:
        frame = frame.drop(columns="accuracy")
    frame = frame.rename(columns={"loss": "log_loss" if "accuracy" in frame else "rmse"})
    return frame.assign(spent=frame["spent"] / UNIT)


def payments(ledger: Ledger) -> pd.DataFrame:
    """With a column for each of the policy's measures."""
    keys = ["round", "account"]
    awards = pd.DataFrame(ledger.awards(), columns=Award._fields)[[*keys, "bid", "trial"]]
    frame = awards.merge(pd.DataFrame(ledger.payments(), columns=Payment._fields), on=keys)
    if lost := ledger.recoveries():
        more = pd.DataFrame(lost, columns=Recovery._fields)[[*keys, "bid", "amount", "failure"]]
        frame = pd.concat([frame, more.assign(trial=False)], ignore_index=True)
    frame = frame.rename(columns={"amount": "payment"})
    frame[["bid", "payment"]] /= UNIT
    frame = frame.astype({"trial": bool, "weight": float, "noise_score": float, "utility": float})
    if not (measures := ledger.measures()):
        return frame
    wide = pd.DataFrame(measures, columns=Measure._fields).pivot(index=keys, columns="name")
    own = wide.droplevel(0, axis=1).rename(columns={name: f"{name} (measure)" for name in frame})
    return frame.merge(own.reset_index(), "left", keys)


def alternatives(found: Alternatives | None, titles: Iterable[str]) -> pd.DataFrame:
    rows = [
        [row.kind, row.name, row.samples, *(getattr(row.metrics, name) for name in titles)]
        for row in (found.ranked() if found else ())
    ]
    return pd.DataFrame(rows, columns=["kind", "name", "samples", *titles])


def predictions(learner: Learner, given: Any, threshold: Threshold | None) -> pd.DataFrame:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(paths, list) and paths and all(isinstance(p, str | os.PathLike) for p in paths):
        parts = [predictions_for(learner, Path(each), _warn) for each in paths]
        return _answers(parts, learner.schema, threshold)
    given = [given] if isinstance(given, Mapping | pd.Series) else given
    if isinstance(given, list) and all(isinstance(row, Mapping | pd.Series) for row in given):
        given = pd.DataFrame(given)
    if learner.schema.columns and not (hasattr(given, "columns") or learner.settings.encoder):
        rows = np.asarray(given, object)
        given = pd.DataFrame(
            rows, columns=array_columns(learner.schema, rows.shape, "The array")
        ).infer_objects()
    if learner.settings.picture_column and not learner.settings.data_dir:  # as a table's own folder
        learner.task.settings = learner.settings.changed({"data-dir": str(Path.cwd())})
    suffix, content = as_file(given if hasattr(given, "columns") else {"x": given}, "")
    with TemporaryDirectory() as folder:
        (file := Path(folder, f"rows{suffix}")).write_bytes(content)
        try:
            found = predictions_for(
                learner, file, lambda text: _warn(text.replace(str(file), "The data"))
            )
        except FpinError as error:
            raise FpinError(str(error).replace(str(file), "The data")) from None
    frame = _answers([found], learner.schema, threshold).drop(columns="sample")
    return frame.set_axis(given.index[: len(frame)]) if isinstance(given, pd.DataFrame) else frame


def _answers(parts: list[Predictions], schema: Schema, threshold: Threshold | None) -> pd.DataFrame:
    chances, classes = np.concatenate([part.values for part in parts]), schema.classes
    columns = {f"p({name})": chances[:, place] for place, name in enumerate(classes)}
    return pd.DataFrame({**columns_of(parts, schema, threshold, _as_values(classes)), **columns})


def _as_values(classes: Sequence[str]) -> list[object]:
    """Labels that were numbers or truths come back so, and compare equal to the user's own."""
    if {name.lower() for name in classes} == {"true", "false"}:
        return [name.lower() == "true" for name in classes]
    numbers = pd.to_numeric(pd.Series(classes), errors="coerce").tolist()
    return numbers if [*map(str, numbers)] == [*classes] else [*classes]


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=1)
