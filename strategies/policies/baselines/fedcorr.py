"""FedCorr (Xu et al., 2022): find the noisy clients, train on the clean ones, then on all.

Stage 1 sweeps through the clients, as few at a time as the run's length allows, and after each
sweep calls noisy those whose outputs have a high intrinsic dimension. Stage 2 leaves them out.
In stage 3 they come back, relabelled.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from fpin_core.learning.mixture import in_upper_group
from fpin_core.learning.weights import Weights
from strategies.policy import Policy
from strategies.values import CallForBids, Offer, Outcome

STAGES = (500, 500, 450)  # the source's rounds, with 100 clients
SWEEPS, CLEAN_ENOUGH = 5, 0.1


class Schedule(BaseModel):
    seats: int  # in stage 1
    sweep: int  # rounds
    ends: tuple[int, int]  # the last rounds of stages 1 and 2

    def stage(self, round: int) -> int:
        return 1 + sum(round > end for end in self.ends)


def schedule_for(clients: int, rounds: int, fewest: int, most: int) -> Schedule:
    """Each round of stage 1 has from `fewest` to `most` winners. One sweep is always made."""
    room = max(round(rounds * STAGES[0] / sum(STAGES)), 1)
    sweeps = min(max(room // math.ceil(clients / most), 1), SWEEPS)
    seats = min(max(math.ceil(clients / (room // sweeps)), fewest), most)
    sweep = math.ceil(clients / seats)
    first = sweeps * sweep
    second = first + round(max(rounds - first, 0) * STAGES[1] / sum(STAGES[1:]))
    return Schedule(seats=seats, sweep=sweep, ends=(first, second))


class FedCorr(Policy):
    bids_count = False
    needs_classes = True

    class State(BaseModel):
        schedule: Schedule | None = None  # fixed by the first round with bidders
        dimensions: dict[str, list[float]] = {}
        readings: dict[str, float] = {}  # of noise, by the clients that have trained in this sweep
        noise: dict[str, float] = {}

    state: State

    def offer(self, call: CallForBids) -> Offer:
        schedule, luck = self._schedule(call), self.luck(call)
        stage, accounts = schedule.stage(call.round), np.array(call.accounts)
        wanted = np.ones(len(accounts), dtype=bool)
        if stage == 1:
            wanted = ~np.isin(accounts, list(self.state.readings))
        elif stage == 2:
            wanted = np.array([self.state.noise.get(a, 1) <= CLEAN_ENOUGH for a in call.accounts])
        payable = call.bids <= self.settings.max_bid
        scores = (luck + wanted) * payable
        seats = schedule.seats if stage == 1 else self.settings.winners
        seats = min(seats, max((wanted & payable).sum(), self.settings.quorum))
        return Offer(scores, unrated=set(accounts[np.argsort(-scores)[seats:]].tolist()))

    def recipe(self, round: int, account: str) -> str:
        return "fedcorr"

    def notes(self, round: int, account: str) -> Weights:
        stage = self.state.schedule.stage(round) if self.state.schedule else 1
        noise = self.state.noise.get(account, 0.0)
        return {"stage": np.array(stage), "noise": np.array(noise), "dimension": np.array(0.0)}

    def learn(self, call: CallForBids, outcomes: Sequence[Outcome]) -> None:
        if not (call.accounts or self.state.schedule):
            return
        state = self.state
        state.schedule = self._schedule(call)
        if state.schedule.stage(call.round) > 1:
            return
        for update in (outcome.update for outcome in outcomes):
            state.dimensions.setdefault(update.account, []).append(float(update.notes["dimension"]))
            state.readings[update.account] = float(update.notes["noise"].clip(0, 1))
        if call.round % state.schedule.sweep == 0:
            noisy = in_upper_group(np.array([np.mean(state.dimensions[a]) for a in state.readings]))
            for (account, level), flagged in zip(state.readings.items(), noisy, strict=True):
                state.noise[account] = level if flagged else 0.0
            state.readings = {}

    def estimated_noise(self) -> Mapping[str, float]:
        return self.state.noise

    def _schedule(self, call: CallForBids) -> Schedule:
        return self.state.schedule or schedule_for(
            len(call.accounts),
            self.setup.planned_rounds,
            self.settings.quorum,
            self.settings.winners,
        )
