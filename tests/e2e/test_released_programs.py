"""Programs that were written against the released commit give what they gave."""

import re
import shutil
import tomllib
from pathlib import Path

import released
from support import PROJECT, books, flags, run

PINNED = {
    "fpin": {},
    "fedavg": {"partition": "dirichlet", "budget": 30},
    "oort": {"noise": "hybrid"},
    "fedcorr": {"noise": "pair"},
    "divfl": {"behaviour": "markup", "pricing": "critical"},
}
SMOOTHED = """
from steady import Steady

class Smoothed(Steady):
    def recipe(self, round, account):
        return "manual:Smooth"
"""
COMMANDS = """
run {small} --out run
resume run --set rounds=5
ledger run --format csv
ledger run --account client-01 --format json
ledger run --verify
report run
labels run --account client-01 --top 3
earnings run/nodes --format csv
auction bids.csv --winners 1 --pricing flexible --theta 2 --min-bid 1 --max-bid 9 --format json
run {small} --set task=manual:Words --set dataset=words.txt --set policy=manual:Smoothed --out own
ledger own --format csv
predict own words.txt --format csv
compare {small} --policy fpin --vary winners=2,3 --target 0.2 --seeds 0 --jobs 1 --out study
audit {small} --behaviour markup=1.5 --seeds 0 --jobs 1 --out audit
reproduce fig2 --scale laptop --datasets digits {tiny} --seeds 0 --out figures
init app --set clients=5
keys keys --address 127.0.0.1 --port 9443 --link-port 8000 --node a
"""
PROGRAM = """
import contextlib, sys
from fpin_cli.main import main
for number, line in enumerate(open(sys.argv[1])):
    with open(f"printed-{number}.txt", "w") as out, contextlib.redirect_stdout(out):
        assert main(line.split()) == 0, line
"""


def test_seeded_runs_give_the_released_books_and_models(code):
    script = f"import support\nfor n, c in {PINNED!r}.items(): support.run(n, policy=n, **c)"
    released.python(code, "-c", script)
    for name, changes in PINNED.items():
        run("now", policy=name, **changes)
        assert books("now") == books(name), name
        shutil.rmtree("now")


def test_every_released_name_flag_and_setting_is_as_it_was(code):
    old, new = (
        set(released.python(each, "-P", PROJECT / "tests" / "surface.py").splitlines())
        for each in (code, PROJECT)
    )
    assert len(old) > 300
    assert old - new == set()
    known = {fact.partition("(")[0] for fact in old}
    assert [f for f in new - old if f.endswith("<required>") and f.partition("(")[0] in known] == []
    old, new = (
        tomllib.loads((each / "pyproject.toml").read_text())["tool"]["flwr"]["app"]
        for each in (code, PROJECT)
    )
    assert old["config"].keys() <= new["config"].keys()
    assert old["components"] == new["components"]


def test_the_released_manuals_examples_and_every_command_give_the_same_output(code, monkeypatch):
    blocks = re.findall(
        r"^```python\n((?!>>>).*?)^```", (code / "docs/api.md").read_text(), re.S | re.M
    )
    tiny = "--set rounds=2 --set samples-per-client=8"
    commands = (
        COMMANDS.format(small=" ".join(flags(alternatives=None)), tiny=tiny).strip().splitlines()
    )
    top = Path.cwd()
    for name, each in (("old", code), ("new", PROJECT)):
        (top / name).mkdir()
        monkeypatch.chdir(top / name)
        shutil.copy(code / "examples/steady.py", ".")
        Path("manual.py").write_text("\n".join([*blocks, SMOOTHED]))
        Path("words.txt").write_text("aaa e\tone\nooo u\tother\naa\tone\nuu o\tother\n" * 90)
        Path("bids.csv").write_text("client,score,bid\na,4,2\nb,3,3\n")
        same_deviators = "audit --set deviators=random " if name == "new" else "audit "
        Path("commands").write_text("\n".join(commands).replace("\naudit ", f"\n{same_deviators}"))
        released.python(each, "-c", PROGRAM, "commands")
    monkeypatch.chdir(top)
    printed = [f"printed-{n}.txt" for n, line in enumerate(commands) if "--format" in line]
    for name in [*printed, "study/compare.csv", "audit/audit.csv", "figures/fig2.csv"]:
        old, new = (Path(side, name).read_text().splitlines() for side in ("old", "new"))
        assert len(old) == len(new) > 0, name
        assert all(after.startswith(before) for before, after in zip(old, new, strict=True)), name
