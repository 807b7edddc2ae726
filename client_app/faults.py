"""Why a node cannot answer, as a code that the server may be told."""

from collections.abc import Iterator
from contextlib import contextmanager

from fpin_core.base.errors import FpinError

EXPECTED = FpinError, OSError  # these need no traceback


class Fault(FpinError):
    """Its message stays on the node."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def blamed_on(code: int) -> Iterator[None]:
    try:
        yield
    except Fault:
        raise
    except EXPECTED as error:
        raise Fault(code, str(error)) from error
