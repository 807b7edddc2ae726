"""fpin-appraised: pay by what the server sees. docs/appraised.md has the rules and their reasons.

Each client's first model is trained from the untrained start, when there is nothing yet to copy.
Its appraisal on the server's samples sets the client's score, ceiling and weight for the run.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from fpin_core.learning.weights import Share, Weights
from fpin_core.ledger.entries import APPRAISAL
from mechanism import appraisal, mistakes
from mechanism.arrays import Floats
from mechanism.labels import best_sharpness
from mechanism.quality import QUALITY_POWER, take_turns
from strategies.aggregators import ClippedMean
from strategies.policies.appraised.checks import (
    DUPLICATE,
    OVERSIZED,
    REPLAYED,
    UNTRAINED,
    Delivery,
    Inspector,
)
from strategies.policies.appraised.models import Models, has_stalled
from strategies.policies.momentum import WithMomentum
from strategies.values import Assessment, CallForBids, Offer, Outcome, Setup, Update

OPENING_SHARE = 0.5  # of max-bid, for a first job: as far from free as from the most it is worth
PRICE_STEPS = 4  # rounds in which a declined price rises to max-bid. Fewer would reward holding out
FIRST_JOBS_SHARE = 0.5  # of the budget, so that appraising everyone leaves money for training
_CONFUSIONS = "confusions"
_SAY_NOTHING = UNTRAINED, REPLAYED, OVERSIZED


class FpinAppraised(WithMomentum):
    pricing = "critical"
    fixed_seats = True
    validation_samples = 200
    hidden_validation = True
    aggregator = ClippedMean(1.5)

    class State(BaseModel):
        appraisals: dict[str, float] = {}
        declined: dict[str, int] = {}  # rounds in which an account bid above its first job's price
        turns: dict[str, float] = {}  # in the average, the older counting less
        merits: list[float] = []  # of each new model, on the validation samples
        lowest_loss: float | None = None
        sharpness: float = 1.0  # that calibrates the working model
        latecomers: list[str] = []  # appraised in this round, after the model had moved on

    state: State

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.inspector = Inspector(setup)
        self.models.check_room()

    @property
    def models(self) -> Models:
        return Models(self.arrays, self.inspector)

    def offer(self, call: CallForBids) -> Offer:
        """Whoever held out for a dearer first job is taken at its word, and scores less."""
        qualities, luck = self._qualities(call.accounts), self.luck(call)
        dearness = np.array([self._first_price(each) for each in call.accounts]) / self._opening
        scores = qualities**QUALITY_POWER / dearness / -np.log(luck)
        prices = self._first_jobs(call, luck)
        waiting = set(call.accounts) - self.state.appraisals.keys() - prices.keys()
        ceilings = qualities / max(qualities.max(), 1e-9)
        for place, account in enumerate(call.accounts):
            if account in waiting:  # it enters no auction, but its owner is told the price
                ceilings[place] = self._first_price(account) / self.settings.max_bid
        return Offer(scores, ceilings, prices, prices, waiting)

    def recipe(self, round: int, account: str) -> str:
        return "guided-repair" if account in self.state.appraisals else "first-job"

    def notes(self, round: int, account: str) -> Weights:
        if account not in self.state.appraisals or self._of_amounts:
            return {}
        usual = mistakes.mistaken_for(self.arrays[_CONFUSIONS])
        return {"sharpness": np.array(self.state.sharpness), "mistaken_for": usual}

    def working_model(self, committed: Weights) -> Weights:
        """The committed model may have been fitted to the samples that judge."""
        return self.models.get("working") or self.models.get("untrained") or committed

    def start_model_for(self, account: str) -> Weights | None:
        return None if account in self.state.appraisals else self.models.get("untrained")

    def assess_round(
        self, round: int, start: Weights, updates: Sequence[Update]
    ) -> Mapping[str, Assessment]:
        inspector, appraised = self.inspector, self.state.appraisals
        self.models.keep("untrained", untrained := self.models.get("untrained") or start)
        inspector.publish(start, self.arrays)
        later = [inspector.look_at(each, start) for each in updates if each.account in appraised]
        first = [inspector.look_at(u, untrained) for u in updates if u.account not in appraised]
        self.state.latecomers = [each.account for each in first if self.state.merits]
        return inspector.later_jobs(later, start, self.arrays) | self._appraise(first, untrained)

    def weigh(self, round: int, start: Weights, updates: Sequence[Update]) -> Sequence[Share]:
        accounts = [update.account for update in updates]
        # Later, the auction favours the clean. In the first round only the weights can.
        worth = self._qualities(accounts) ** (1 if self.state.merits else QUALITY_POWER)
        worth *= [account not in self.state.latecomers for account in accounts]
        return list(map(float, worth / take_turns(self.state.turns, accounts)))

    def refine(self, start: Weights, average: Weights, updates: Sequence[Update]) -> Weights:
        weights, state = super().refine(start, average, updates), self.state
        if not self._of_amounts:
            state.sharpness = best_sharpness(self.inspector.logits(weights), self.inspector.labels)
        lowest = np.inf if state.lowest_loss is None else state.lowest_loss
        loss, merit = self.models.advance(weights, lowest)
        state.lowest_loss, state.merits = min(loss, lowest), [*state.merits, merit]
        return weights

    def published_model(self, weights: Weights) -> Weights:
        return self.models.get("best") or weights

    def learn(self, call: CallForBids, outcomes: Sequence[Outcome]) -> None:
        for account, bid in zip(call.accounts, call.bids.tolist(), strict=True):
            if account not in self.state.appraisals and bid > self._first_price(account):
                self.state.declined[account] = self.state.declined.get(account, 0) + 1

    def reason_to_stop(self) -> str | None:
        if not has_stalled(self.state.merits, patience := self.settings.patience):
            return None
        return f"The model stopped improving, and patience is {patience}."

    @property
    def _of_amounts(self) -> bool:
        return self.setup.learner.schema.amount is not None

    @property
    def _opening(self) -> float:
        most = self.settings.max_bid
        return min(self.settings.trial_price or OPENING_SHARE * most, most)

    def _first_price(self, account: str) -> float:
        """It rises while it is declined, so that no bid within `max-bid` is locked out."""
        risen = min(self.state.declined.get(account, 0) / PRICE_STEPS, 1)
        return round((1 - risen) * self._opening + risen * self.settings.max_bid, 6)

    def _first_jobs(self, call: CallForBids, luck: Floats) -> dict[str, float]:
        """Those who accept, in an order that no bid enters, for at most half of the budget."""
        prices, appraised = dict[str, float](), self.state.appraisals
        spent = sum(map(self._first_price, appraised))
        for place in np.argsort(luck).tolist():
            price = self._first_price(account := call.accounts[place])
            too_few = len(appraised) + len(prices) < self.settings.winners
            affordable = too_few or spent + price <= FIRST_JOBS_SHARE * self.settings.budget
            if account not in appraised and call.bids[place] <= price and affordable:
                prices[account] = price
                spent += price
        return prices

    def _appraise(self, jobs: Sequence[Delivery], untrained: Weights) -> dict[str, Assessment]:
        """A refusal that says nothing of the client's data leaves it another try."""
        if not jobs:
            return {}
        before, labels = self.inspector.logits(untrained), self.inspector.labels
        found = self.inspector.first_jobs(jobs, before, self.arrays)
        jobs = [each for each in jobs if found[each.account].refusal not in _SAY_NOTHING]
        for each in jobs:
            refusal, measures = found[each.account].refusal, found[each.account].measures
            value = 0.0 if refusal == DUPLICATE else measures["correlation"]
            if (kept := self.inspector.objective.fidelity(each.logits, labels)) < 1:
                value *= kept if value > 0 else 1 - kept
            self.state.appraisals[each.account] = value
            found[each.account] = Assessment(refusal, {**measures, APPRAISAL: value})
        if self._of_amounts:
            return found
        for each, quality in zip(jobs, self._qualities([j.account for j in jobs]), strict=True):
            seen = mistakes.confusion(appraisal.votes_of(each.logits - before), labels)
            doubt = 0 if found[each.account].refusal else 1.1 - quality
            self.arrays[_CONFUSIONS] = self.arrays.get(_CONFUSIONS, 0) + doubt * seen
        return found

    def _qualities(self, accounts: Sequence[str]) -> Floats:
        values = np.array([self.state.appraisals.get(account, 0.0) for account in accounts])
        return np.asarray(values.clip(0) / max([1e-9, *self.state.appraisals.values()]))
