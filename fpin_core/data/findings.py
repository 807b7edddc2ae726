"""What a user should know about their data. All of it is gathered before any of it is raised."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fpin_core.base.errors import FpinError

MOST_IN_A_MESSAGE = 20


class Finding(NamedTuple):
    """A notice, or a problem that `stops` a run.

    An `unsettled` problem is a spelling that the file leaves open, and the run may settle.
    """

    text: str
    stops: bool = False
    unsettled: bool = False


class Problems(FpinError):
    """One message for all of them."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(dict.fromkeys(findings))
        texts = [finding.text for finding in self.findings if finding.stops]
        shown = " ".join(f"({n}) {text}" for n, text in enumerate(texts[:MOST_IN_A_MESSAGE], 1))
        more = " fpin check lists the rest." * (len(texts) > MOST_IN_A_MESSAGE)
        super().__init__(texts[0] if len(texts) == 1 else f"{len(texts)} problems: {shown}{more}")

    def __reduce__(self) -> tuple[type, tuple[list[Finding]]]:
        return Problems, (self.findings,)


def problem(text: object) -> Finding:
    return Finding(str(text), stops=True)


def refuse_problems(findings: Iterable[Finding]) -> None:
    findings = list(findings)
    if any(finding.stops for finding in findings):
        raise Problems(findings)


@contextmanager
def noting(findings: list[Finding]) -> Iterator[None]:
    """A user's mistake ends the block, and is added to `findings` instead of being raised."""
    try:
        yield
    except FpinError as error:
        findings += error.findings if isinstance(error, Problems) else [problem(error)]
