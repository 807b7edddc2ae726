"""fpin as a notebook uses it."""

import importlib
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from pydantic import BaseModel

import fpin as api
from fpin import FpinError
from strategies import POLICIES, Offer, Policy

from support import OWN_DATA, SMALL, blobs, books, flags, ledger, points

OWN = SMALL | OWN_DATA


@pytest.fixture
def table():
    frame = pd.DataFrame(points(240), columns=["x", "y", "churn"], index=range(500, 260, -1))
    frame.loc[frame.index[::9], "y"] = np.nan
    return frame.assign(plan=pd.Categorical(["basic", "pro", None] * 80))


def test_a_run_from_python_has_the_commands_books_as_data_frames(fpin):
    fpin("run", "--out", "shell", *flags())
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    run = api.run(out="run", policy=POLICIES["fpin"], **SMALL | {"rounds": np.int64(4)})
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)
    assert (books(), run.settings.policy) == (books("shell"), "fpin")
    assert run.metrics == json.loads(Path("shell/summary.json").read_text())["metrics"]
    assert run.rounds["round"].tolist() == [1, 2, 3, 4]
    listed = pd.DataFrame(json.loads(fpin("ledger", "run", "--format", "json")))
    assert run.payments[listed.columns].equals(listed)
    totals = run.payments.groupby("account")["payment"].sum()
    assert np.allclose(totals, api.open_run("run").clients["paid"])
    assert run.resume(rounds=5).rounds["spent"].iloc[-1] > totals.sum()


def test_a_run_without_a_round_gives_empty_frames():
    run = api.run(**SMALL, budget=0)
    assert run.rounds.empty
    assert run.payments.empty
    assert run.alternatives.empty


def test_a_data_frame_gives_what_its_file_gives_and_predictions_line_up_with_it(table):
    table.to_csv("t.csv", index=False)
    api.run(dataset=Path("t.csv"), label_column="churn", out="file", **OWN)
    forms = [pl.from_pandas(table), (table.drop(columns="churn"), table["churn"].to_numpy()), table]
    for number, form in enumerate(forms):
        run = api.run(dataset=form, label_column="churn", out=str(number), **OWN)
        assert books(str(number)) == books("file")
    answers = run.predict(table[["plan", "y", "x"]])
    assert (answers["prediction"] == table["churn"]).mean() > 0.95
    assert np.allclose(answers[["p(0)", "p(1)"]], run.predict("t.csv")[["p(0)", "p(1)"]])
    assert run.predict([{"x": 4, "y": None, "plan": "Pro"}])["prediction"].tolist() == [1]
    with pytest.raises(FpinError, match="^The data has no column 'y'"):
        run.predict(table[["x", "plan"]])


def test_arrays_with_named_labels_and_a_test_set_of_their_own():
    x, y = blobs(200)
    names = np.array(["cat", "dog"], object)[y]
    run = api.run(dataset=(x[:150], names[:150]), test_data=(x[150:], names[150:]), **OWN)
    assert (run.summary.data.train, run.summary.data.test, run.summary.data.validation) == (
        150,
        25,
        25,
    )
    assert run.predict(x)["prediction"].tolist() == names.tolist()


def test_lists_are_settings_and_notices_are_warnings(table):
    table = table.assign(patient_id=range(240))
    with pytest.warns(UserWarning, match="left out.*patient_id"):
        run = api.run(dataset=table, label_column="churn", ignore_columns=["y", "plan"], **OWN)
    assert run.summary.data.features == ["x"]


def test_classes_that_no_file_defines_run_on_workers_and_are_kept_with_the_run(table):
    class Backwards(api.Recipe):
        def targets(self):
            return 1 - self.samples.labels

    class Mine(Policy):
        class State(BaseModel):
            rounds: int = 0

        def offer(self, call):
            return Offer(self.luck(call))

        def recipe(self, round, account):
            return Backwards

        def learn(self, call, outcomes):
            self.state.rounds += 1

    class Narrow(api.Task):
        def build_model(self, schema):
            return torch.nn.Linear(schema.shape[0], 2)

    settings = OWN | {"workers": 2, "learning_rate": 0.2, "dataset": table, "label_column": "churn"}
    assert api.run(policy=Mine, task=Narrow, out="run", **settings).metrics["accuracy"] < 0.1
    shutil.move("run", "moved")
    moved = api.open_run("moved").resume(rounds=9, workers=1)
    assert Mine.read(ledger("moved").policy_state())[0].rounds == 9
    assert (moved.predict(table)["prediction"] != table["churn"]).mean() > 0.9


def test_a_run_keeps_its_class_as_it_was_and_the_users_own_is_the_one_that_runs(table):
    sign, built = [1], []

    class Signed(api.Task):
        def prepare(self, inputs, schema):
            built.append(None)
            return sign[0] * super().prepare(inputs, schema)

    runs = []
    for sign[0] in (1, -1):
        runs.append(api.run(task=Signed, dataset=table, label_column="churn", **OWN))
    assert built
    for run in (*runs, runs[0]):
        assert (run.predict(table)["prediction"] == table["churn"]).mean() > 0.9


def test_numbered_categories_stay_categories():
    codes = np.arange(360) % 12
    frame = pd.DataFrame({"postcode": pd.Categorical(codes), "label": pd.Categorical(codes % 2)})
    assert (
        api.run(dataset=frame, learning_rate=0.2, trust_columns="postcode", **OWN).metrics[
            "accuracy"
        ]
        == 1
    )


def test_an_edited_helper_counts_once_it_is_reloaded_and_its_folder_is_recorded(monkeypatch):
    Path("lib").mkdir()
    Path("lib/own_power.py").write_text("POWER = 1\n")
    Path("lib/own_policy.py").write_text(
        "import own_power\nfrom strategies import Offer, Policy\nclass Own(Policy):\n"
        "    def offer(self, call): return Offer(self.luck(call) ** own_power.POWER)\n"
    )
    monkeypatch.syspath_prepend("lib")
    policy = importlib.import_module("own_policy").Own

    def result():
        return api.compare([policy], seeds=[0], out="race", **SMALL).runs.iloc[0]

    first = result()
    assert api.open_run(first["folder"]).settings.app_dir == str(Path("lib").resolve())
    Path("lib/own_power.py").write_text("POWER = -10\n")
    assert result()["folder"] == first["folder"]
    importlib.reload(importlib.import_module("own_power"))
    assert result()["spend"] != first["spend"]


def test_a_race_gives_numbers_and_runs_again_only_a_class_that_has_changed():
    def policy(power):
        class Big(Policy):
            def offer(self, call):
                return Offer(self.luck(call) ** power)

        return Big

    options = {"seeds": range(2), "vary": {"max_bid": [3, 10]}, "out": "race", **SMALL}
    race = api.compare(["fedavg", first := policy(1)], **options)
    assert race.table[["max_bid", "policy"]].values.tolist() == [
        [bid, name] for bid in (3, 10) for name in ("fedavg", "Big")
    ]
    runs = [api.open_run(folder) for folder in race.runs["folder"][:2]]
    assert race.table["accuracy"][0] == np.mean([run.metrics["accuracy"] for run in runs])
    assert len(race.rounds) == 8 * 4
    api.compare(["fedavg", first], **options)
    assert len(list(Path("race/runs").iterdir())) == 8
    api.compare(["fedavg", policy(9)], **options)
    assert len(list(Path("race/runs").iterdir())) == 12
    with pytest.raises(FpinError, match="Two of the classes are called Big"):
        api.compare([policy(1), policy(2)], **options)


def test_an_audit_gives_each_behaviours_profit():
    table = api.audit(["free-ride"], seed=0, behaviour_share=0.5, policy="fpin", **SMALL).table
    assert table["behaviour"].tolist() == ["free-ride"]
    assert table["profit_whole_run"][0] > table["profit_honest"][0]


def locked(lock=threading.Lock()):  # noqa: B008
    class Locked(Policy):
        def offer(self, call):
            return Offer([lock.locked()])

    return Locked


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"round": 3}, "Did you mean 'rounds'"),
        ({"policy": int}, "subclass of Policy"),
        ({"policy": print}, "a name or a class"),
        ({"policy": locked()}, "Locked cannot be saved"),
        ({"policy": locked(None), "link": "local"}, "put the class in a file"),
        ({"dataset": np.zeros((9, 2))}, r"a pair \(x, y\)"),
        ({"dataset": (np.zeros((9, 2)), [0, 1])}, "2 labels but 9 inputs"),
        ({"dataset": (np.zeros((2, 2)), ["a", None])}, "blanks or mixed types"),
        ({"dataset": pd.DataFrame([[1, 2]], columns=["a", "a"])}, "two columns named 'a'"),
        ({"dataset": pd.DataFrame({"a": [1]})}, "no column 'label'"),
        ({"dataset": (pd.DataFrame([1, 2]), pd.Series([0, 1], [1, 0]))}, "different indexes"),
        ({"ignore_columns": ["a,b"]}, "has a comma"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_folder_free(keywords, message):
    with pytest.raises(FpinError, match=message):
        api.run(out="run", **keywords)
    assert not Path("run/settings.toml").exists()


def test_the_policy_tests_catch_what_a_resume_would_lose(tmp_path):
    class Forgetful(Policy):
        calls = 0

        def offer(self, call):
            self.calls += 1
            return Offer(self.luck(call) + self.calls)

    suite = api.PolicyTests()
    suite.policy = Forgetful
    with pytest.raises(AssertionError, match="Keep what must last in self.state"):
        suite.test_it_resumes_to_the_same_books(tmp_path)
