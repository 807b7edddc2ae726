"""The ledger's rows. Amounts are in millionths."""

from typing import NamedTuple

# A bid's standing
AUCTION = "auction"
TRIAL = "trial"  # outside the auction, paid its bid
POSTED = "posted"  # outside the auction, paid its ceiling if its bid accepts that
UNRATED = "unrated"  # the policy cannot score it yet
BENCHED = "benched"  # it has failed too often

APPRAISAL = "appraisal"  # the measure that the summary and the report show for each client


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


class Round(NamedTuple):
    """A committed round; round 0 is the starting model. `spent` is the total so far."""

    round: int
    model: str
    model_sha256: str
    spent: int
    accuracy: float | None = None
    loss: float | None = None


class Receipt(NamedTuple):
    """An account's `number`-th settled award, as its node keeps it."""

    number: int
    round: int
    bid: int
    payment: int
    failure: str | None
