"""What the server and a node say to each other: one JSON body, a model and a recipe's notes."""

from collections import Counter
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, RecordDict
from pydantic import BaseModel, ConfigDict, Field

from fpin_core.base.money import LARGEST_BID, to_millionths
from fpin_core.data.schema import Manifest, Schema
from fpin_core.ledger.entries import Receipt
from fpin_core.ledger.log import Proof
from fpin_core.ledger.recovery import Claim
from fpin_core.ledger.signing import Checkpoint
from mechanism.amounts import Errors
from mechanism.metrics import STEPS, Tally

DESCRIBE = "query.describe"
BID = "query.bid"
SETTLE = "query.settle"
REPAIR = "query.repair"
TRAIN = "train"
EVALUATE = "evaluate"

# Error codes of our own, above Flower's.
NODE_FAILED = 100  # the cause stays in the node's log
SIMULATION_FAILED = 101  # a simulated node is the user's own process, so it gives the cause
UNREADABLE_DATA = 103
WRONG_NODE_SETTINGS = 104
DISTRUSTED = 105  # the operator's key or books are not those that the node has seen
OVERDUE = 106  # the server had stopped waiting before the node could start
UNAPPROVED_CODE = 107
UNAPPROVED_ENCODER = 108
UNAPPROVED_READING = 109  # a private node reads its data only as its owner has agreed
PRIVACY_SPENT = 110
NO_ENCODER = 111  # the operator's is a folder, and the owner has named no copy
NO_PRIVATE_TRAINING = 112  # DP-SGD cannot take the run's model

# The causes of a `Loss`
OVER_LIMIT, OVER_PRICE, OUTBID, NO_BUDGET = "over-limit", "over-price", "outbid", "no-budget"
NOT_RATED, SAT_OUT, NO_TURN = "unrated", "benched", "no-turn"

LARGEST_MEAN_LOSS = 1e4  # chance among 10,000 classes gives 9, so this is diverged or false
MOST_RANKED = 500  # classes; with more, a node's scores for AUC would not fit in a reply

Count = Annotated[int, Field(ge=0, le=10**9)]
Hash = Annotated[str, Field(pattern="^([0-9a-f]{64})?$")]
Sum = Annotated[float, Field(ge=0)]


class SimulatedClient(BaseModel):
    """Which simulated client a message is for. Any simulated node can play any client."""

    client: int
    run_folder: str
    store: str = ""  # the server's folder of decoded data, which spares a look at every file


class Restoration(BaseModel):
    """The log has lost the node's checkpoint with the root `lost`, and still has that of `kept`.

    The `reopening` is the first after those entries.
    """

    lost: str
    kept: int
    reopening: Proof | None


class Proofs(BaseModel):
    """The `entries` are the node's own awards, payments and recoveries.

    `growth` has a proof of consistency from each size at which the node may have last seen the log.
    """

    checkpoint: Checkpoint
    growth: dict[int, list[str]]
    entries: list[Proof]
    restoration: Restoration | None = None


class Loss(BaseModel):
    """Why a bid won nothing. `limit` is the most that the node could have bid in that round."""

    round: int
    bid: int
    limit: int
    cause: str


class Request(BaseModel):
    protocol: Literal[2] = 2
    token: str
    run: str
    round: int
    account: str
    settings: str
    hold_out: bool
    simulated_client: SimulatedClient | None = None
    receipts: list[Receipt] = []
    data_schema: Schema | None = None
    recipe: str = "plain"
    survey: bool = False
    details: bool = False  # with an evaluation: also send the `Details`
    alone: bool = False  # with an evaluation: also train alone, if the owner has offered to
    classes: tuple[str, ...] = ()  # for a bid: the samples of other classes do not count
    commit: bool = False  # for a bid: the node is not admitted yet, so it is to commit to its file
    proofs: Proofs | None = None
    due: float | None = None  # Unix time, after which no answer is taken
    roots: dict[int, str] = {}  # for a repair: of every checkpoint in the books, by its size
    rounds_run: int | None = None
    losses: list[Loss] = []
    appraisal: float | None = None  # over the best member's
    next_bid: bool = False  # with an order: also bid for the next round


class Reply(BaseModel):
    """Every reply echoes the token that was sent to its node alone."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

    token: str
    round: int


class Description(Reply):
    """A private node has no `manifest` to give."""

    manifest: Manifest | None
    trains_alone: bool = False


class Acknowledgement(Reply):
    """How many of its receipts the node now holds without a gap; None if it has not looked.

    If it was sent proofs, `log_size` and `log_root` are of the last checkpoint that it accepted.
    """

    receipts_held: Count | None
    log_size: Count | None = None
    log_root: Hash = ""


class Claims(Reply):
    """Of the node's checkpoints, the size of the last that the books have `kept`, and of the next.

    The `claims` are for all that it holds under the later ones.
    """

    kept: Count
    first_lost: Count
    claims: list[Claim]


class BidReply(Acknowledgement):
    """`bid` is in millionths, or None to sit the round out. If it `stands`, it is for later too."""

    bid: Annotated[int, Field(ge=0, le=to_millionths(LARGEST_BID))] | None
    samples: Count
    privacy_spent: bool = False
    commitment: Hash = ""
    private: bool = False
    stands: bool = False


class TrainReply(Reply):
    """|D|, Σ loss and |D|·√(mean loss²), under the returned model and the stored labels."""

    samples: Count
    loss_sum: Sum
    importance: Sum
    next_bid: BidReply | None = None


class Survey(BaseModel):
    """The global model's view of a node's training labels.

    `noise_rate` is the share estimated to be wrong, and `disagreements` the number that are not
    the model's first choice.
    """

    model_config = Reply.model_config

    samples: Annotated[int, Field(ge=1, le=10**9)]
    noise_rate: Annotated[float, Field(ge=0, le=1)]
    disagreements: Count


class Details(BaseModel):
    """A coarse `Tally`: (true, predicted, count), and for each class (score, of it, of others)."""

    model_config = Reply.model_config

    confusion: list[tuple[Count, Count, Count]]
    ranks: list[list[tuple[Annotated[int, Field(ge=-STEPS, le=STEPS)], Count, Count]]]

    @classmethod
    def of(cls, tally: Tally) -> Self:
        ranks = tally.ranks if len(tally.ranks) <= MOST_RANKED else ()
        return cls(
            confusion=[(*pair, count) for pair, count in sorted(tally.confusion.items())],
            ranks=[[(a, b, c) for a, b, c in each.T.astype(int).tolist()] for each in ranks],
        )


class EvaluateReply(Reply):
    """The global model on the node's held-out samples, and the survey if one was asked for.

    For amounts it has `errors` in place of `details`, and none are `correct`.
    `alone` is the same for a model that the node has trained by itself, and does not send.
    """

    samples: Count
    correct: Count
    loss_sum: Sum
    survey: Survey | None
    details: Details | None = None
    errors: Errors | None = None
    alone: "EvaluateReply | None" = None

    @property
    def counted(self) -> Tally | Errors | None:
        return self.tally() if self.details else self.errors

    def tally(self) -> Tally:
        assert self.details
        confusion = Counter({(true, guess): count for true, guess, count in self.details.confusion})
        ranks = [np.reshape(each, (-1, 3)).T.astype(float) for each in self.details.ranks]
        return Tally(self.loss_sum, confusion, ranks)


R = TypeVar("R", bound=Reply)


def pack(
    body: BaseModel, model: ArrayRecord | None = None, notes: ArrayRecord | None = None
) -> RecordDict:
    content = RecordDict({"body": ConfigRecord({"json": body.model_dump_json()})})
    if model is not None:
        content["model"] = model
    if notes:
        content["notes"] = notes
    return content


def request_in(content: RecordDict) -> Request:
    return Request.model_validate_json(str(content.config_records["body"]["json"]))
