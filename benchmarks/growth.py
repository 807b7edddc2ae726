"""How much each process that a benchmark has started grows in a long run."""

from contextlib import suppress

import psutil

from fpin_cli.output import print_rows

EARLY, LATE = 20, 200
ROUNDS = LATE + 1  # the ServerApp ends with the last
_NAMES = {  # by a word of the command
    "superlink.py": "SuperLink",
    "superexec": "SuperExec",
    "serverapp": "ServerApp",
    "node_host": "many nodes",
    "serve.py": "a worker",
    **{word: word for word in ("nginx", "fpin link", "fpin node", "fpin run")},
}


class Growth:
    def __init__(self) -> None:
        self._sizes: dict[int, dict[tuple[str, int], int]] = {}

    def look(self, round: int) -> None:
        for each in psutil.Process().children(recursive=True) if round in (EARLY, LATE) else ():
            with suppress(psutil.Error, StopIteration):
                name = next(_NAMES[word] for word in _NAMES if word in " ".join(each.cmdline()))
                self._sizes.setdefault(round, {})[name, each.pid] = each.memory_info().rss

    def show(self) -> None:
        """Of each kind, the one that has grown most."""
        before, after = self._sizes[EARLY], self._sizes[LATE]
        ratios = {key: after[key] / before[key] for key in before.keys() & after.keys()}
        worst = {key[0]: key for key in sorted(ratios, key=ratios.get)}
        rows = [[n, before[k] >> 20, after[k] >> 20, ratios[k]] for n, k in sorted(worst.items())]
        print_rows(["process", f"MiB in round {EARLY}", f"in round {LATE}", "ratio"], rows)
