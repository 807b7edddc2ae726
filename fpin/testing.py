"""What every policy must do, as tests that its author can run. The built-in ones pass the same."""

import math
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, ClassVar

from fpin.api.given import settled
from fpin.engines.local import LocalGrid, own_threads, run_locally
from fpin_core.base.money import UNIT
from fpin_core.config.settings import Settings
from fpin_core.ledger.ledger import Ledger
from fpin_core.ledger.verify import first_difference
from server_app import federation_run
from server_app.simulation.roster import SimulatedRoster
from strategies import Policy

_SMALL = {"clients": 8, "winners": 3, "rounds": 8, "samples_per_client": 30, "workers": 1}


class _Stop(Exception):
    """Ends a run after a round, as a crash would."""


class PolicyTests:
    """Subclass it under a name that starts with Test, set `policy`, and run pytest.

    `settings` are any that the policy needs, as keywords of `fpin.run`.
    """

    policy: str | type[Policy]
    settings: ClassVar[dict[str, Any]] = {}

    def test_it_learns_digits_and_pays_by_the_rules(self, tmp_path: Path) -> None:
        full = {name: Settings.model_fields[name].default for name in _SMALL if name != "workers"}
        run_locally(self._settings(tmp_path, **full | self.settings), tmp_path, report=False)
        with Ledger.snapshot(tmp_path) as ledger:
            accuracy = ledger.last_round().accuracy or 0
            assert accuracy > 0.6, f"It reached an accuracy of only {accuracy:.1%}."
            bids = {(award.round, award.account): award.bid for award in ledger.awards()}
            for each in (payment for payment in ledger.payments() if not payment.failure):
                assert bids[each.round, each.account] <= each.amount, each
            # This also holds each price within max-bid, unless the policy pays by worth.
            assert (difference := first_difference(ledger)) is None, difference

    def test_it_resumes_to_the_same_books(self, tmp_path: Path) -> None:
        def stop(entry: Any) -> None:
            if entry.round in (1, 3, 6):
                raise _Stop

        settings, whole, parts = self._settings(tmp_path), tmp_path / "whole", tmp_path / "parts"
        run_locally(settings, whole, report=False)
        for attempt in range(4):
            with suppress(_Stop):
                run_locally(settings, parts, resume=attempt > 0, report=False, on_round=stop)
        assert _books(parts) == _books(whole), (
            "A resumed run differs. Keep what must last in self.state or self.arrays, and take "
            "random draws from self.luck."
        )

    def test_it_keeps_within_a_budget(self, tmp_path: Path) -> None:
        run_locally(self._settings(tmp_path, rounds=60, budget=70), tmp_path, report=False)
        with Ledger.snapshot(tmp_path) as ledger:
            last = ledger.last_round()
        assert 0 < last.spent <= 70 * UNIT and last.round < 60, last  # noqa: PT018

    def test_it_takes_one_winner_or_everyone(self, tmp_path: Path) -> None:
        for winners in (1, self._settings(tmp_path).clients):
            out = tmp_path / str(winners)
            run_locally(
                self._settings(out, winners=winners, rounds=5, budget=math.inf), out, report=False
            )
            with Ledger.snapshot(out) as ledger:
                assert ledger.last_round().round == 5, f"It stopped early with {winners} winners."
                assert sum(not award.trial for award in ledger.awards(5)) <= winners
                assert (difference := first_difference(ledger)) is None, difference

    def test_it_goes_on_while_clients_come_and_go(self, tmp_path: Path) -> None:
        settings = self._settings(tmp_path, rounds=8, budget=math.inf)
        with (
            own_threads(),
            closing(LocalGrid()) as grid,
            federation_run(grid, settings, tmp_path, report=False) as strategy,
        ):
            roster = strategy.federation.roster
            assert isinstance(roster, SimulatedRoster)
            first, *_, last = roster.accounts
            for round, away in ((2, {last}), (4, {first}), (8, set())):
                roster.away = away
                strategy.start(grid, num_rounds=round)
            assert strategy.ledger.last_round().round == 8, "It stopped early."
            assert (difference := first_difference(strategy.ledger)) is None, difference

    def _settings(self, out: Path, **changes: Any) -> Settings:
        given = {**_SMALL, "patience": 0, **self.settings, **changes, "policy": self.policy}
        return Settings.parse(settled(given, out))


def _books(folder: Path) -> list[object]:
    with Ledger.snapshot(folder) as ledger:
        bids = [ledger.bids(entry.round) for entry in ledger.rounds()]
        return [bids, ledger.payments(), ledger.measures(), ledger.rounds()]
