"""One run: making it, opening it, and using its model. Only a data frame waits for pandas."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fpin.api.given import Place, out_folder, settled
from fpin.api.launch import launch
from fpin_core.base.extras import require
from fpin_core.base.machine import NO_GPU
from fpin_core.config.settings import Settings, known_settings
from fpin_core.data.overview import DataSummary
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.run_folder import refuse_used, settings_to_resume
from server_app.earlier import settings_after
from server_app.report.alternatives import read_alternatives
from server_app.report.summary import NO_BETTER, Summary, summary_of

if TYPE_CHECKING:
    from pandas import DataFrame

OnData = Callable[[DataSummary], None]


def warn_of_notices(data: DataSummary) -> None:
    for notice in [*data.notices, *[data.device] * (NO_GPU in data.device)]:
        warnings.warn(notice, stacklevel=1)


def run(
    *,
    out: Place | None = None,
    link: str | None = None,
    on_data: OnData = warn_of_notices,
    **settings: Any,
) -> "Run":
    """Run one federation into the folder `out`, by default a new one under `runs`.

    Any setting is a keyword. `dataset` and `test_data` may also be a data frame or a pair (x, y),
    and `policy` and `task` a class. With `after`, it goes on from that run, and takes its settings.
    `on_data` is told what was read, before the first round.
    """
    refuse_used(folder := out_folder(out))
    if isinstance(after := settings.get("after"), Run):
        settings["after"] = after.folder
    if after and settings.get("label_column", settings.get("label-column")) is None:
        settings["label_column"] = open_run(settings["after"]).settings.label_column  # for a frame
    values = settings_after(settled(settings, folder))
    if link:
        from fpin.engines.flower import Link

        values = Link.of(link).with_its_settings(values)
    launch(Settings.parse(values), folder, link, on_data, resume=False)
    return _judged(Run(folder), on_data)


def _judged(run: "Run", on_data: OnData) -> "Run":
    """Whoever hears of the data in its own way says this in its own way too."""
    if on_data is warn_of_notices and run.summary.beats_guessing is False:
        warnings.warn(NO_BETTER, stacklevel=3)
    return run


def open_run(folder: Place) -> "Run":
    """The run in `folder`, which may be unfinished or still going."""
    with Ledger.of(path := Path(folder).expanduser()):
        return Run(path)


class Run:
    """Each attribute reads the folder afresh, and gives the last committed round."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    def __repr__(self) -> str:
        return f"fpin.open_run({str(self.folder)!r})"

    @property
    def settings(self) -> Settings:
        return settings_to_resume(self.folder, {})

    @property
    def summary(self) -> Summary:
        """What summary.json holds."""
        return summary_of(self.folder)

    @property
    def metrics(self) -> dict[str, Any]:
        return self.summary.metrics.model_dump()

    @property
    def clients(self) -> "DataFrame":
        from fpin.api import frames

        return frames.clients(self.summary)

    @property
    def rounds(self) -> "DataFrame":
        from fpin.api import frames

        with Ledger.snapshot(self.folder) as ledger:
            return frames.rounds(ledger)

    @property
    def payments(self) -> "DataFrame":
        """One row for each settled award, the failed ones included."""
        from fpin.api import frames

        with Ledger.snapshot(self.folder) as ledger:
            return frames.payments(ledger)

    @property
    def alternatives(self) -> "DataFrame":
        """What the same data gave without a federation, as in the report."""
        from fpin.api import frames

        found = read_alternatives(self.folder, (summary := self.summary).rounds)
        return frames.alternatives(found, summary.metrics.titles)

    def predict(self, rows: Any, threshold: float | None = None) -> "DataFrame":
        """For a data frame, a list of dictionaries, an array, or files as `fpin predict` takes."""
        from fpin.api import frames
        from fpin.api.predictions import chosen_threshold
        from fpin.engines.trained import trained_model

        trained = trained_model(self.folder)
        chosen = chosen_threshold(trained.learner.schema, trained.threshold, threshold)
        return frames.predictions(trained.learner, rows, chosen)

    def export(self, file: Place) -> dict[str, Any]:
        """Write the model as ONNX, and return the description that the file holds."""
        require("export")
        from fpin.export.graph import export

        return export(self.folder, Path(file).expanduser())

    def resume(
        self, *, link: str | None = None, on_data: OnData = warn_of_notices, **changes: Any
    ) -> Self:
        """Go on from the last committed round, perhaps with more `rounds` or `budget`."""
        defaults = Settings().model_dump()
        given = {k: defaults[k] if v is None else v for k, v in known_settings(changes).items()}
        given.setdefault(
            "label-column", self.settings.label_column
        )  # for data that is passed again
        settings = settings_to_resume(self.folder, settled(given, self.folder))
        launch(settings, self.folder, link, on_data, resume=True)
        _judged(self, on_data)
        return self
