"""The `fpin` command. A subcommand's module is imported only when it runs."""

import gc
import io
import os
import sqlite3
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from fpin_cli.arguments import parser
from fpin_core.base.errors import FpinError, printable
from fpin_core.base.offline import SWITCHES


def console() -> int:
    """The process's entry. Scanning torch's objects for garbage would cost a short run a second."""
    if sys.getfilesystemencoding() == "ascii":  # it could not even name a file with an accent
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.update(SWITCHES)  # Flower reads some of them as it is imported
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin on the workers' cores
    args = parser().parse_args(argv)
    try:
        return int(getattr(import_module(args.module), args.command)(args) or 0)
    except FpinError as error:
        return _fail(str(error), error, 2)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (OSError, sqlite3.DatabaseError) as error:
        return _fail(f"{error}.", error, 2)
    except KeyboardInterrupt as error:
        return _fail("Interrupted.", error, 130)
    except Exception as error:
        if damage := _damage(args):
            return _fail(damage, error, 2)
        raise


def _damage(args: Namespace) -> str | None:
    """Books are not verified each time they are read, but a failure may be theirs."""
    from fpin_core.ledger.ledger import Ledger
    from fpin_core.ledger.verify import first_difference

    given = vars(args)
    for folder in filter(
        None, [given.get("folder"), given.get("against"), *given.get("folders", ())]
    ):
        with suppress(FpinError, sqlite3.DatabaseError), Ledger.snapshot(folder) as ledger:
            if difference := first_difference(ledger):
                return f"The run in {folder} is wrong at {difference}."
    return None


def _fail(message: str, error: BaseException, status: int) -> int:
    print("fpin:", printable(message), *getattr(error, "__notes__", ()), file=sys.stderr)
    return status
