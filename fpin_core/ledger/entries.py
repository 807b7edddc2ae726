"""The ledger's rows. Amounts are in millionths."""

import json
from typing import Any, NamedTuple

# A bid's standing
AUCTION = "auction"
TRIAL = "trial"  # outside the auction, paid its bid
POSTED = "posted"  # outside the auction, paid its ceiling if its bid accepts that
UNRATED = "unrated"  # the policy cannot score it yet
RESTING = "resting"  # it is not its turn
SUSPENDED = "benched"  # it has failed too often

AFTER = "after"  # the fact that a run has taken over from an earlier one
REOPENED = "reopened at entry"  # a fact: if the books were restored, they part from the lost here

# Measures
APPRAISAL = "appraisal"  # of a first model. It is shown over the best, if a run has no valuations
SHARE = "share of price"  # what a job outside the auction has earned of its posted price


class Fact(NamedTuple):
    """`value` is JSON."""

    name: str
    value: str


class SettingsEntry(NamedTuple):
    number: int
    json: str


class Account(NamedTuple):
    account: str
    label: str


class Admission(NamedTuple):
    """The most rows that count for an account, with its owner's commitment to their file."""

    account: str
    rows: int
    commitment: str
    private: bool


class Rules(NamedTuple):
    """What a policy's class fixes of each auction. The `pricing` setting overrides the first."""

    pricing: str
    bids_count: bool
    fixed_seats: bool
    by_worth: bool = False


class Terms(NamedTuple):
    """The rules of one round's auction. `available` is the budget left, or None for no budget."""

    round: int
    seats: int
    pricing: str
    theta: float
    bids_count: bool
    available: int | None


class Bid(NamedTuple):
    """`standing` says whether the bid enters the auction, gets a trial, or is set aside."""

    round: int
    account: str
    bid: int
    samples: int
    score: float
    ceiling: int
    standing: str


class Absence(NamedTuple):
    """Why a member has no bid in a round. The `cause` is in the server's words, never a node's."""

    round: int
    account: str
    cause: str


class Award(NamedTuple):
    """`reserved` is the most that the award can cost."""

    round: int
    account: str
    bid: int
    reserved: int
    trial: bool


class Payment(NamedTuple):
    """How an award ended: paid, or with a `failure` and an amount of zero."""

    round: int
    account: str
    amount: int
    failure: str | None = None
    weight: float | None = None
    noise_score: float | None = None
    utility: float | None = None


class Estimate(NamedTuple):
    round: int
    account: str
    noise: float


class Measure(NamedTuple):
    """A number that the policy's assessment found in an account's model."""

    round: int
    account: str
    name: str
    value: float


class Valuation(NamedTuple):
    """What an account's data is worth from this round on. `worth` is in good rows."""

    round: int
    account: str
    rows: int
    appraisal: float
    quality: float
    overlap: float
    worth: float


class Round(NamedTuple):
    """A committed round; round 0 is the starting model. `spent` is the total so far.

    Amounts have no `accuracy`, and their `loss` is the RMSE.
    """

    round: int
    model: str
    model_sha256: str
    spent: int
    accuracy: float | None = None
    loss: float | None = None


class Ending(NamedTuple):
    """The run stopped after `round`, and wrote its model and a summary with this digest."""

    round: int
    summary: str


class Settlement(NamedTuple):
    """Money sent to an owner, of which `amount` is for this run.

    `parts` is JSON: the amount for each run that the transfer covers, by its ledger's identity.
    """

    account: str
    reference: str
    date: str
    currency: str
    amount: int
    parts: str

    @property
    def whole(self) -> int:
        return int(sum(json.loads(self.parts).values()))


class Reversal(NamedTuple):
    """From its `date`, the account's settlement of that reference no longer counts."""

    account: str
    reference: str
    date: str


class State(NamedTuple):
    """The hash of the policy's state after that round."""

    round: int
    sha256: str


class Recovery(NamedTuple):
    """Pay from a part of the log that a restore has lost, as its node has proved it.

    `award` and `payment` are the lost entries' leaves, and `evidence` is their proofs, as JSON.
    The `amount` counts against the budget from the auction of round `since`.
    """

    number: int
    account: str
    round: int
    bid: int
    amount: int
    failure: str | None
    award: str
    payment: str
    evidence: str
    since: int

    @property
    def receipt(self) -> "Receipt":
        return Receipt(0, self.round, self.bid, self.amount, self.failure)


class Receipt(NamedTuple):
    """An account's `number`-th settled award, as its node keeps it. A recovered one has 0."""

    number: int
    round: int
    bid: int
    payment: int
    failure: str | None


class Book(NamedTuple):
    """An entry's fields are named as its table's columns are. The first `key` of them find it.

    They are also what is signed, so a new field needs a new book.
    """

    kind: Any
    key: int


BOOKS = {
    "facts": Book(Fact, 1),
    "settings": Book(SettingsEntry, 1),
    "accounts": Book(Account, 1),
    "auctions": Book(Terms, 1),
    "bids": Book(Bid, 2),
    "absences": Book(Absence, 2),
    "awards": Book(Award, 2),
    "payments": Book(Payment, 2),
    "estimates": Book(Estimate, 2),
    "measures": Book(Measure, 3),
    "rounds": Book(Round, 1),
    "endings": Book(Ending, 2),
    "settlements": Book(Settlement, 2),
    "admissions": Book(Admission, 1),
    "valuations": Book(Valuation, 2),
    "reversals": Book(Reversal, 2),
    "states": Book(State, 1),
    "recoveries": Book(Recovery, 1),
}
