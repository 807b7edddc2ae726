"""The package as users get it: installed in an environment of its own, outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections import Counter
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import released
from processes import commands_in, environment, flower_simulation, free_ports, shell
from support import PROJECT, books


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=PROJECT, text=True).splitlines():
        if (PROJECT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, folder / name)
    commit = "git -c user.name=test -c user.email= commit -qm test"
    subprocess.run(f"git init -q && git add . && {commit}", shell=True, cwd=folder, check=True)
    return folder


def pip(python, *arguments):
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([python, "-m", "pip", arguments[0], *options, *arguments[1:]], check=True)


def required_by(requirements, found):
    """Adds the installed distributions that these need to `found`, with no extra of fpin's."""
    for requirement in requirements:
        if (key := (canonicalize_name(requirement.name), *requirement.extras)) not in found:
            found[key] = distribution(requirement.name)
            extras = [{"extra": extra} for extra in ("", *requirement.extras)]
            more = map(Requirement, found[key].requires or ())
            required_by(
                [r for r in more if not r.marker or any(map(r.marker.evaluate, extras))], found
            )
    return found


def install(folder, source, extras=True):
    """The dependencies are borrowed, as they take gigabytes; the checkout is not on the path."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    scripts, borrowed = folder / "bin", Path(sysconfig.get_path("scripts"))
    packages, ours = next(folder.glob("lib/*/site-packages")), Path(sysconfig.get_path("purelib"))
    if extras:
        (packages / "borrowed.pth").write_text(str(ours))
    else:
        wanted = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
        needed = required_by(map(Requirement, [*wanted, "pip"]), {}).values()
        for name in {file.parts[0] for each in needed for file in each.files} - {".."}:
            (packages / name).symlink_to(ours / name)
    for tool in [*borrowed.glob("flwr*"), *borrowed.glob("flower-*")]:
        (scripts / tool.name).write_text(tool.read_text().replace(str(borrowed), str(scripts)))
        (scripts / tool.name).chmod(0o755)
    pip(scripts / "python", "install", "--ignore-installed", source)
    where = [scripts / "python", "-c", "import fpin; print(fpin.__file__)"]
    assert subprocess.check_output(where, text=True, cwd=folder).startswith(str(folder))
    return scripts


@pytest.fixture(scope="module")
def scripts(tmp_path_factory, repository):
    return install(tmp_path_factory.mktemp("from-git"), f"git+{repository.as_uri()}")


@pytest.fixture
def without_extras(tmp_path, repository):
    pip(sys.executable, "wheel", "--wheel-dir", "dist", repository)
    scripts = install(tmp_path / "from-wheel", next(Path("dist").glob("*.whl")), extras=False)
    there = {path.name for path in scripts.parent.glob("lib/*/site-packages/*")}
    assert not there & {"ray", "pandas", "pyarrow", "matplotlib", "onnx", "transformers"}
    return scripts


@pytest.fixture(autouse=True)
def _examples():
    shutil.copytree(PROJECT / "examples", "examples")


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def accuracy(folder):
    return summary(folder)["accuracy"]


def test_a_new_app_runs_alike_under_fpin_and_flower(scripts):
    """It is moved first, with the task that it brings."""
    options = "--set dataset=data/pictures --set image-size=8 --set task=task:MyTask"
    ours, flowers = Path("ours").absolute(), Path("flowers").absolute()
    with flower_simulation(scripts) as env:
        shell(f"python examples/sample_data.py data; fpin init new --set rounds=5 {options}", env)
        config = shlex.quote(f'out="{flowers}"')
        shell(f"mv new app; cd app; fpin run --out {ours}", env)
        log = shell(f"cd app; flwr run . --stream --run-config {config}", env)
    assert (flowers / "report.html").exists(), log
    assert books(flowers) == books(ours)
    assert accuracy(ours) > 0.8


@pytest.mark.parametrize("reader", ["researcher", "operator", "owner"])
def test_the_tutorials_commands_work_as_written(scripts, reader):
    printed = shell(commands_in(f"docs/tutorial-{reader}.md"), environment(scripts))
    assert "accuracy" in printed
    assert "Traceback" not in printed


def test_the_page_on_paying_works_as_written(scripts):
    assert "Recorded: 2.50 EUR" in shell(commands_in("docs/paying.md"), environment(scripts))
    paid = {
        c["account"] for run in Path("runs").iterdir() for c in summary(run)["clients"] if c["paid"]
    }
    assert len(paid) > 5
    assert {page.stem for page in Path("statements").iterdir()} == paid


def with_free_ports(script, written):
    """So that a test cannot meet a service that it did not start."""
    for port, free in zip(written, free_ports(len(written)), strict=True):
        assert str(port) in script
        script = script.replace(str(port), str(free))
    return script


def test_the_deployment_guide_takes_three_commands_each_to_a_paid_round(without_extras, tmp_path):
    """The test stands in for the terminals, and waits for each file that someone is sent."""
    page = (PROJECT / "docs/deployment.md").read_text().partition("## Afterwards")[0]
    typed = Counter()
    for who, block in re.findall(r"^## (Operator|Owner .):.*?^```sh\n(.*?)^```", page, re.S | re.M):
        typed[who] += len(block.replace("\\\n", "").splitlines())
        assert not re.search("[;|&]", block)
    assert typed == {"Operator": 3, "Owner a": 3, "Owner b": 2, "Owner c": 2}
    script = with_free_ports(commands_in("docs/deployment.md"), (9443, 8000))
    wait = "until test -e {}; do sleep 0.2; done".format
    script = re.sub(
        "^fpin link .*", rf"\g<0> &\n{wait('link/invitation.toml')}", script, flags=re.M
    )
    script = re.sub(r"^fpin node .* (.)\.toml", r"\g<0> &\n" + wait(r"\1.pub"), script, flags=re.M)
    printed = shell(script, environment(without_extras, HOME=os.fspath(tmp_path)), seconds=400)
    assert [each["paid"] > 0 for each in summary("runs/first")["clients"]] == [True] * 3
    for line in (
        "Connected to 127.0.0.1",
        "Round 1: won, and paid ",
        "a.pub agrees to ",
        "appraised at",
        "Verified",
    ):
        assert line in printed
    assert "signed them for this node" in printed
    assert "labels look wrong" in printed
    assert "Traceback" not in printed
    samples = len(np.load("data/owners/test.npz")["y"])
    assert len(Path("guesses.csv").read_text().splitlines()) == 1 + samples
    assert accuracy("runs/first") > 0.8  # one of its nodes lacks two classes


@pytest.mark.parametrize("manual", ["today's", "the released"])
def test_flowers_own_commands_work_as_the_manual_has_them(scripts, tmp_path, releases, manual):
    top = PROJECT if manual == "today's" else releases[released.LATEST]
    script = with_free_ports(commands_in(top / "docs/flower-commands.md"), (9443, 8000, 9101, 9102))
    printed = shell(script, environment(scripts, HOME=os.fspath(tmp_path)))
    assert "signed them for this node" in printed
    assert accuracy("runs/first") > 0.8
