"""Every command and its arguments. Nothing heavy is imported, so `--help` answers at once."""

from argparse import Action, ArgumentParser
from pathlib import Path
from typing import Any

from fpin import __version__
from fpin.figures import FIGURES
from fpin_core.base.errors import unknown

Argument = tuple[str, dict[str, Any]]


def _one(name: str, shown: str | None, help: str, type: type = str, **more: Any) -> Argument:
    return name, {"metavar": shown, "help": help, "type": type, **more}


def _repeated(name: str, shown: str, help: str) -> Argument:
    return _one(name, shown, help, action="append", default=[])


def _switch(name: str, help: str) -> Argument:
    return name, {"action": "store_true", "help": help}


def _set(help: str) -> Argument:
    return _repeated("--set", "KEY=VALUE", help)


def _file(help: str) -> Argument:
    return _one("file", "FILE.toml", help, Path, nargs="?")


def _out(help: str, shown: str = "DIR") -> Argument:
    return _one("--out", shown, help, Path, required=True)


_FORMAT = "--format", {"choices": ["table", "csv", "json"], "default": "table"}
_RUN = _one("folder", "DIR", "a run folder", Path)
_NEW_FOLDER = _one("folder", "DIR", "where to write", Path)
_NODE = _one(
    "folder", "NODE", "its TOML file, state-dir or data; or all in ~/.fpin", Path, nargs="?"
)
_LINK = _one("--link", "NAME", "run through Flower, on this link or its folder; 'local' simulates")
_MODEL = _one("--model", "FILE", "the operator's model.pt, in place of the node's last one", Path)
_SETTINGS = [
    _file("settings; by default those of the app in this folder, or else the demo's"),
    _set("change one setting; may be repeated"),
]
_STUDY = [
    _one("--seeds", "N", "default: 0 1 2", int, nargs="+"),
    _one("--jobs", "N", "runs at once; default: one a core", int),
    _out("for the results; finished runs found here are not run again"),
]
_RUNS = [
    _one("folders", "RUN", "run folders", Path, nargs="+"),
    _one("--currency", "CODE", "such as EUR, for runs whose settings name none", default=""),
]

# Under the file in commands/ and the function that does it: a summary, then the arguments.
COMMANDS: dict[str, list[Any]] = {
    "check:check": [
        "Read the data as a run would, and list every problem.",
        *(*_SETTINGS, _FORMAT),
        _one("--write-reading", "FILE.toml", "write how each column is read", Path, dest="reading"),
    ],
    "runs:run": [
        "Run one federation.",
        *(*_SETTINGS, _out("a folder that holds no run yet"), _LINK),
        _one("--after", "RUN", "go on from this run's model, settings and appraisals", Path),
    ],
    "runs:resume": [
        "Go on from a run's last committed round.",
        *(_RUN, _set("change a setting that leaves the past as it is, such as budget"), _LINK),
    ],
    "runs:report": ["Write a run's report.html again, even while it is going.", _RUN],
    "runs:export": ["Write a run's model as ONNX.", _RUN, _out("the new file", "FILE.onnx")],
    "predict:predict": [
        "Apply a run's model to new files.",
        _one("folder", "DIR", "a run folder, or a node's TOML file or state-dir", Path),
        _one("inputs", "PATH", "images, folders of them, tables or .npz files", Path, nargs="+"),
        _one("--threshold", "P", "of two classes, name the rare one from this probability", float),
        *(_MODEL, _FORMAT),
    ],
    "auction:auction": [
        "Select and price one round from a CSV file of bids.",
        _one("bids", "BIDS.csv", "client, score, bid[, noise]", Path),
        _one("--winners", "K", "how many win", int, required=True),
        _one("--pricing", "RULE", "flexible (the default), critical or bid", default="flexible"),
        _one("--theta", "X", "the flexible step (default 0.5)", float),
        _one("--min-bid", "X", "default 0.01", float),
        _one("--max-bid", "X", "default 10", float),
        _FORMAT,
    ],
    "ledger:ledger": [
        "List a run's payments, or verify them.",
        *(_RUN, _FORMAT, _switch("--verify", "check every signature, price and file")),
        _switch("--first-release", "with --verify: accept a ledger that has no signatures"),
        _one("--account", "NAME", "one account's statement, failed awards included"),
        _one("--out", "FILE.json", "write that statement with proofs, for its owner", Path),
        _one("--data", "PATH", "check that this is the data which the account committed to", Path),
        _one("--salt", "HEX", "for --data: what the owner's commitment-salt.txt holds"),
    ],
    "paying:owed": [
        "Total what runs owe each owner, and write statements.",
        *(*_RUNS, _FORMAT),
        _one("--from", "DATE", "the first day, in UTC", dest="since"),
        _one("--to", "DATE", "the last day, in UTC", dest="until"),
        _one("--statements", "DIR", "also write a page for each owner, in this folder", Path),
        _one("--payer", "NAME", "for statements, in place of the runs' setting", default=""),
    ],
    "paying:settle": [
        "Record that money was sent to an owner, or reverse such a record.",
        *_RUNS,
        _one("--account", "NAME", "who was paid", required=True),
        _one("--amount", "X", "what was sent"),
        _one("--reference", "TEXT", "the transfer's; it can be used once", required=True),
        _switch("--batch", "other accounts may have the same reference"),
        _switch("--reverse", "cancel the account's settlement of this reference"),
        _one("--date", "DATE", "when it was sent; by default today"),
        _one("--signing-key", "FILE", "the operator's key, if it has moved since the run", Path),
    ],
    "studies:compare": [
        "Run policies side by side.",
        *(*_SETTINGS, *_STUDY),
        _one("--policy", "NAME", "those to compare", nargs="+", action="extend"),
        _repeated("--vary", "KEY=A,B,C", "try each value of a setting; several multiply"),
        _one("--target", "ACCURACY", "report the spend that first reaches this (0 to 1)", float),
    ],
    "studies:reproduce": [
        "Draw the papers' figures, and the leaderboard.",
        _one("figures", "FIGURE", f"any of {', '.join(FIGURES)}; all by default", nargs="*"),
        ("--scale", {"choices": ["laptop", "greedy", "paper"], "default": "laptop"}),
        _one("--datasets", "NAME", "default: mnist cifar10", nargs="+"),
        *(_set("change a setting in every run, such as data-dir"), *_STUDY),
    ],
    "studies:audit": [
        "Measure what dishonest behaviours earn.",
        *(*_SETTINGS, *_STUDY),
        _one(
            "--behaviour", "NAME", "such as markup=1.5; by default all", nargs="+", action="extend"
        ),
    ],
    "init:init": [
        "Write a small Flower app for your own data and model.",
        *(_NEW_FOLDER, _set("a setting for the new app, such as dataset=photos")),
    ],
    "operator:link": [
        "Run the operator's SuperLink and proxy, and admit members.",
        _one("home", "DIR", "for the link's keys, its invitation and its members' files", Path),
        _file("a run's settings. Those that say how data is read go into the invitation"),
        _set("one such setting; may be repeated"),
        _one("--address", "HOST", "the name or IP address that nodes will use; needed once"),
        _one("--port", "N", "where nodes connect (9443)", int),
        _one("--link-port", "N", "the private port (8000)", int),
        _switch("--systemd", "print a systemd unit that runs this link, and stop"),
    ],
    "operator:backup": [
        "Copy a link and its runs into one file, even while they are going.",
        _one("home", "LINK", "the link's folder", Path),
        _one("runs", "RUN", "run folders that the link does not know", Path, nargs="*"),
        _out("the new archive", "FILE.tar.gz"),
    ],
    "operator:keys": [
        "Make TLS certificates and node keys for Flower's own commands.",
        _NEW_FOLDER,
        _repeated("--address", "HOST", "make a SuperLink's certificates and proxy, for this host"),
        _one("--port", "N", "where nodes connect (9443)", int, default=9443),
        _one("--link-port", "N", "the private port (8000)", int, default=8000),
        _repeated("--node", "NAME", "make a node's key pair, NAME.key and NAME.pub"),
    ],
    "owner:node": [
        "Run a data owner's node.",
        _one("invitation", "INVITATION", "from the operator", Path),
        _one("file", "NODE.toml", "your data, price and privacy. The operator sees its name", Path),
        _switch("--systemd", "print a systemd unit that runs this node, and stop"),
    ],
    "status:status": [
        "Say how a link or a node stands. For a link, status 1 means that something is down.",
        _one("folder", "LINK|NODE", "a link's folder, or a node's TOML file", Path, nargs="?"),
        _FORMAT,
    ],
    "owner:approve": [
        "Show or approve the code and downloads that a node has refused.",
        *(_NODE, _repeated("--hash", "SHA256", "approve this; without it, show what waits")),
    ],
    "earnings:earnings": [
        "Show a node's receipts, or check the operator's books by them.",
        *(_NODE, _FORMAT),
        _one("--against", "BOOKS", "a run folder or a statement; status 1 if they differ", Path),
    ],
    "labels:labels": [
        "List the labels on a node that are most likely wrong.",
        *(_NODE, _MODEL, _one("--top", "N", "samples on the page (200)", int, default=200)),
        _one("--account", "NAME", "a simulated client; give its run folder in place of a node"),
    ],
}


class _Parser(ArgumentParser):
    def _check_value(self, action: Action, value: str) -> None:
        """argparse suggests nothing before Python 3.14."""
        if action.choices and value not in action.choices:
            self.exit(2, f"fpin: {unknown(action.dest, value, action.choices)}\n")


def parser() -> ArgumentParser:
    top = _Parser(prog="fpin", description="Run a paid federation on Flower.")
    top.add_argument("--version", action="version", version=f"fpin {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for place, (summary, *arguments) in COMMANDS.items():
        file, _, name = place.partition(":")
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(module=f"fpin_cli.commands.{file}")
        for flag, options in arguments:
            command.add_argument(flag, **options)
    return top
