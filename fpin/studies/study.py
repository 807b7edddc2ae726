"""A folder of runs, made on all cores, that is added to and never redone."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from matplotlib.figure import Figure

from fpin.api.given import Place, out_folder, plain
from fpin.engines.local import run_locally
from fpin.engines.workers import KILLED, worker_pool
from fpin.studies.result import SECONDS, Result
from fpin_core.base.errors import FpinError
from fpin_core.base.files import refuse_file, write_whole
from fpin_core.base.machine import cores
from fpin_core.base.offline import SWITCHES
from fpin_core.base.own_code import source_files
from fpin_core.base.plugins import code_of
from fpin_core.base.progress import progress
from fpin_core.base.saved_classes import let_go
from fpin_core.config.settings import Settings
from fpin_core.data.agreement import agree
from fpin_core.data.outside import outside_store
from fpin_core.data.readers.sheets import to_csv
from fpin_core.data.sources import looking_once, open_as_it_is, open_store, pinned
from fpin_core.data.store import Store
from fpin_core.ledger.entries import Round
from fpin_core.ledger.run_folder import SETTINGS, SUMMARY
from server_app.report.plots import figure
from strategies.policies import policy_class

K = TypeVar("K")
Row = Sequence[object]
_NO_EFFECT = {"workers", "data_dir", "app_dir", "bid_deadline", "train_deadline", "alternatives"}


@dataclass(frozen=True)
class Study:
    """`tables` has those written so far, for a command to show."""

    out: Path
    seeds: Sequence[int]
    jobs: int
    tables: list[tuple[Path, Sequence[str], list[Row]]] = field(default_factory=list)

    @classmethod
    def of(
        cls, out: Place | None, seeds: Iterable[int] | None, jobs: int | None, seed: Any
    ) -> Self:
        """`seed` is the one among the settings, if any."""
        os.environ.update(SWITCHES)
        if jobs is not None and jobs < 1:
            raise FpinError("jobs must be 1 or more.")
        refuse_file(folder := out_folder(out))
        if isinstance(seeds, int):
            raise FpinError(f"seeds is a list, such as [{seeds}] or range({seeds}).")
        given = [*(() if seeds is None else seeds)] or ([0, 1, 2] if seed is None else [seed])
        distinct = {Settings.parse(plain({"seed": each}, folder)).seed: None for each in given}
        return cls(folder, list(distinct), jobs or cores())

    def run(self, cases: Mapping[K, Mapping[str, Any]]) -> dict[K, list[Result]]:
        """Each case's results, one per seed."""
        wanted = {
            key: [
                pinned(Settings.parse({**values, "seed": seed, "workers": 1}))
                for seed in self.seeds
            ]
            for key, values in cases.items()
        }
        with looking_once():
            folders = {each: self.folder(each) for group in wanted.values() for each in group}
            self._finish(
                {path: each for each, path in folders.items() if not (path / SUMMARY).exists()}
            )
        let_go()
        return {key: [Result(folders[each]) for each in group] for key, group in wanted.items()}

    def folder(self, settings: Settings) -> Path:
        """Named for all that decides the result, the data and the code included."""
        policy_class(settings)
        values = sorted(settings.model_dump(exclude=_NO_EFFECT).items())
        parts: list[object] = [values, _code(), *(each.folder.name for each in _stores(settings))]
        if settings.app_dir and ":" in settings.policy:
            parts.append(code_of(settings.policy, settings.app_dir))
        parts += [Path(file).read_bytes() for file in (settings.costs, settings.weights) if file]
        name = re.sub(r"\W", "-", settings.policy.rpartition(":")[2])
        digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
        return self.out / "runs" / f"{name}-seed{settings.seed}-{digest}"

    def write_table(self, name: str, header: Sequence[str], rows: Iterable[Row]) -> None:
        self.write_csv(name, header, listed := list(rows))
        self.tables.append((self.out / f"{name}.csv", header, listed))

    def write_csv(self, name: str, header: Sequence[str], rows: Iterable[Row]) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        write_whole(self.out / f"{name}.csv", to_csv(header, rows))

    @contextmanager
    def plot(self, name: str, width: float, height: float) -> Iterator[Figure]:
        self.out.mkdir(parents=True, exist_ok=True)
        with figure(width, height) as drawing:
            yield drawing
            drawing.savefig(self.out / f"{name}.png", dpi=110, metadata={"Software": None})

    def _finish(self, pending: Mapping[Path, Settings]) -> None:
        """One run's failure does not stop the others."""
        if not pending:
            return
        failures = []
        try:
            with worker_pool(min(self.jobs, len(pending))) as pool:
                futures = {pool.schedule(_run_one, [s, path]): s for path, s in pending.items()}
                for future in progress("Runs", len(futures), as_completed(futures)):
                    try:
                        future.result()
                    except FpinError as error:
                        failed = futures[future]
                        failures.append(f"{failed.policy}, seed {failed.seed}: {error}")
        except KILLED:
            raise FpinError(
                "A run was killed, perhaps for memory. Go on with fewer --jobs."
            ) from None
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("The same command goes on where this stopped.")
            raise
        if failures:
            raise FpinError(f"{len(failures)} of {len(pending)} runs failed. {min(failures)}")


def _stores(settings: Settings) -> Iterator[Store]:
    """All that a run will read, as its forked worker cannot."""
    yield (dataset := open_store(settings.dataset, settings, silos=settings.real_silos))
    if settings.test_data:
        yield (test := open_as_it_is(settings.test_data, settings))
        if test.held:
            test.everything(agree([dataset.manifest], settings))
    if settings.outside_data:
        yield outside_store(settings)


@cache
def _code() -> str:
    """A hash of fpin's own source."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, source_files()))).hexdigest()


def _run_one(settings: Settings, folder: Path) -> None:
    since = time.process_time()

    def note_time(entry: Round) -> None:
        nonlocal since
        with (folder / SECONDS).open("a") as file:
            file.write(f"{entry.round},{time.process_time() - since:.4f}\n")
        since = time.process_time()

    resume = (folder / SETTINGS).exists()
    run_locally(settings, folder, resume=resume, report=False, on_round=note_time)
