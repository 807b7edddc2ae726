"""A folder of runs, made on all cores, that is added to and never redone."""

import hashlib
import re
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from matplotlib.figure import Figure

from fpin.data.outside import outside_store
from fpin.data.sources import open_store
from fpin.errors import FpinError
from fpin.files import refuse_file, write_whole
from fpin.ledger.entries import Round
from fpin.machine import cores
from fpin.plugins import source_of
from fpin.progress import progress_bar
from fpin.report.plots import figure
from fpin.run_folder import SETTINGS, SUMMARY
from fpin.settings import Settings
from fpin.sheets import to_csv
from fpin_cli.bundle import PACKAGES
from fpin_cli.engine import run_locally
from fpin_cli.output import Row, table
from fpin_cli.studies.result import SECONDS, Result
from fpin_cli.workers import start_pool, stop_pool
from strategies.policies import policy_class

K = TypeVar("K")
_NO_EFFECT = {"workers", "data_dir", "app_dir", "bid_deadline", "train_deadline"}


@dataclass(frozen=True)
class Study:
    out: Path
    seeds: Sequence[int]
    jobs: int

    @classmethod
    def of(cls, args: Namespace, seed: Any = None) -> Self:
        """`seed` is the one given with --set, if any."""
        if args.jobs is not None and args.jobs < 1:
            raise FpinError("--jobs must be 1 or more.")
        refuse_file(args.out)
        seeds = args.seeds or ([0, 1, 2] if seed is None else [Settings.parse({"seed": seed}).seed])
        return cls(args.out, list(dict.fromkeys(seeds)), args.jobs or cores())

    def run(self, cases: Mapping[K, Mapping[str, Any]]) -> dict[K, list[Result]]:
        """Each case's results, one per seed."""
        wanted = {
            key: [Settings.parse({**values, "seed": seed, "workers": 1}) for seed in self.seeds]
            for key, values in cases.items()
        }
        folders = {each: self.folder(each) for group in wanted.values() for each in group}
        self._finish(
            {path: each for each, path in folders.items() if not (path / SUMMARY).exists()}
        )
        return {
            key: [Result(each, folders[each]) for each in group] for key, group in wanted.items()
        }

    def folder(self, settings: Settings) -> Path:
        """Named for all that decides the result, the data and the code included."""
        policy_class(settings)
        parts: list[object] = [sorted(settings.model_dump(exclude=_NO_EFFECT).items()), _code()]
        parts.append(open_store(settings.dataset, settings, silos=settings.real_silos).folder.name)
        if settings.test_data:
            parts.append(open_store(settings.test_data, settings).folder.name)
        if settings.outside_data:
            parts.append(outside_store(settings).folder.name)
        if settings.app_dir and ":" in settings.policy:
            parts.append(source_of(settings.policy, settings.app_dir).read_bytes())
        parts += [Path(file).read_bytes() for file in (settings.costs, settings.weights) if file]
        name = re.sub(r"\W", "-", settings.policy.rpartition(":")[2])
        digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
        return self.out / "runs" / f"{name}-seed{settings.seed}-{digest}"

    def write_table(self, name: str, header: Sequence[str], rows: Iterable[Row]) -> None:
        listed = [list(row) for row in rows]
        self.write_csv(name, header, listed)
        print(f"\n{self.out / name}.csv\n{table(header, listed)}")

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
        pool, failures = start_pool(min(self.jobs, len(pending))), []
        try:
            futures = {pool.submit(_run_one, each, path): each for path, each in pending.items()}
            with progress_bar() as bar:
                task = bar.add_task("Runs", total=len(futures))
                bar.refresh()
                for future in as_completed(futures):
                    try:
                        future.result()
                    except FpinError as error:
                        failed = futures[future]
                        failures.append(f"{failed.policy}, seed {failed.seed}: {error}")
                    bar.update(task, advance=1, refresh=True)
        except BrokenExecutor:
            raise FpinError(
                "A run was killed, perhaps for memory. Go on with fewer --jobs."
            ) from None
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("The same command goes on where this stopped.")
            raise
        finally:
            stop_pool(pool)
        if failures:
            raise FpinError(f"{len(failures)} of {len(pending)} runs failed. {min(failures)}")


@cache
def _code() -> str:
    """A hash of fpin's own source. The studies hold policies of their own, so they count too."""
    top = Path(__file__).parents[2]
    files = sorted(file for name in (*PACKAGES, "fpin_cli") for file in (top / name).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def _run_one(settings: Settings, folder: Path) -> None:
    since = time.process_time()

    def note_time(entry: Round) -> None:
        nonlocal since
        with (folder / SECONDS).open("a") as file:
            file.write(f"{entry.round},{time.process_time() - since:.4f}\n")
        since = time.process_time()

    resume = (folder / SETTINGS).exists()
    run_locally(settings, folder, resume=resume, report=False, on_round=note_time)
