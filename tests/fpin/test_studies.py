import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from examples.sample_data import digits
from fpin.studies import study
from fpin.studies.study import Study
from fpin_core.base import own_code
from fpin_core.data.sources import looking_once, open_store
from fpin_core.ledger.run_folder import SUMMARY

from support import PROJECT, books, csv_rows, flags, points, run, small, write, write_mnist


def test_a_comparison_skips_finished_runs_and_goes_on_with_unfinished_ones(fpin):
    command = [
        "compare",
        "--policy",
        "fpin",
        "fedavg",
        "--vary",
        "winners=2,3",
        *flags(),
        "--seeds",
        0,
        1,
        "--out",
        "c",
    ]
    fpin(*command)
    table, listed = Path("c/compare.csv").read_text(), csv_rows("c/runs.csv")
    assert (len(listed), len(csv_rows("c/compare.csv"))) == (8, 4)
    assert Path("c/compare.png").stat().st_size > 10_000
    broken, *finished = (Path("c", row["folder"]) for row in listed)
    whole, stamps = books(broken), [(folder / SUMMARY).stat().st_mtime_ns for folder in finished]
    broken.rename("aside")

    def interrupt(entry):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(broken, winners=2, on_round=interrupt)
    fpin(*command)
    assert books(broken) == whole
    assert [line.split(",")[0] for line in (broken / "seconds.csv").read_text().split()] == [
        "2",
        "3",
        "4",
    ]
    assert [(folder / SUMMARY).stat().st_mtime_ns for folder in finished] == stamps
    assert Path("c/compare.csv").read_text() == table
    assert books(finished[1])["rounds"][0] == whole["rounds"][0]  # one starting model per seed


def test_an_edited_policy_is_run_again(fpin):
    for comment in ("# first", "# second"):
        Path("edited.py").write_text(
            f"from strategies.policies.baselines.mcp import Mcp  {comment}\n"
        )
        sys.modules.pop("edited", None)  # as in a new process
        fpin("compare", "--policy", "edited:Mcp", *flags(rounds=1), "--seeds", 0, "--out", "c")
    assert len(list(Path("c/runs").iterdir())) == 2


@pytest.mark.parametrize("setting", ["test-data", "outside-data"])
def test_edited_test_or_outside_data_is_run_again(fpin, setting):
    images, labels = digits()
    for count in (100, 100, 200):
        if not Path("more.npz").exists() or count == 200:
            np.savez("more.npz", x=images[:count], y=labels[:count])
        options = [*flags(rounds=1), f"--set={setting}=more.npz", "--seeds", 0]
        fpin("compare", "--policy", "mcp", *options, "--out", "c")
    assert len(list(Path("c/runs").iterdir())) == 2


@pytest.mark.parametrize("setting", ["dataset", "test-data", "outside-data"])
def test_another_or_an_edited_copy_of_a_named_data_set_gets_a_run_of_its_own(setting):
    def folder(data_dir):
        settings = small(**{setting: "mnist", "data-dir": str(Path(data_dir).absolute())})
        return Study(Path("c"), [0], 1).folder(settings)

    write_mnist("a", 6)
    write_mnist("b", 8)
    first = folder("a")
    assert first == folder("a") != folder("b")
    write_mnist("a", 10)
    assert folder("a") != first


def test_a_change_to_fpins_own_code_gets_a_run_of_its_own(monkeypatch):
    shutil.copytree(PROJECT / "mechanism", "copy/mechanism")
    monkeypatch.setattr(own_code, "TOP", Path("copy").absolute())
    monkeypatch.setattr(study, "_code", study._code.__wrapped__)  # a process hashes it once
    names = []
    for edit in ("", "", "# edited"):
        with open("copy/mechanism/pricing.py", "a") as file:
            file.write(edit)
        names.append(Study(Path("c"), [0], 1).folder(small()))
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["compare", "--policy", "fpin", "ort"], "Did you mean 'oort'"),
        (["compare", "--vary", "winners=2,99"], "exceeds clients"),
        (["compare", "--target", "80"], "from 0 to 1"),
        (["audit", "--behaviour", "cheat"], "Unknown behaviour"),
        (["reproduce", "fig3"], "Unknown figure"),
    ],
)
def test_a_mistake_is_found_before_any_run(fpin, options, message):
    assert message in fpin(*options, "--out", "c", fails=True)
    assert not Path("c").exists()


def test_the_audit_finds_overbidding_to_pay_under_fpin_and_not_under_fpin_plus(fpin):
    gains = {}
    for policy in ("fpin", "fpin-plus"):
        options = [
            *flags(policy=policy, rounds=8, behaviour_share=0.5),
            "--seeds",
            0,
            "--out",
            policy,
        ]
        fpin("audit", "--behaviour", "markup=1.2", "free-ride", *options)
        gains[policy] = [
            float(row["one round"]) - float(row["profit if honest"])
            for row in csv_rows(f"{policy}/audit.csv")[1:]
        ]
        assert Path(policy, "audit.png").exists()
    assert min(gains["fpin"]) > 0 >= max(gains["fpin-plus"])


def test_a_study_looks_at_its_data_once_for_each_way_of_reading_it():
    def rows(**changes):
        return len(open_store("t.csv", small(**changes)).array("inputs"))

    write("t.csv", "x,y,label", points(40))
    with looking_once():
        assert rows() == 40
        write("t.csv", "x,y,label", points(60))
        assert (rows(seed=1), rows(ignore_columns="y")) == (40, 60)
    assert rows() == 60
