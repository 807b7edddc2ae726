"""What happens without the extras. tests/e2e/test_installed.py runs a real node without them."""

import re
import sys
import tomllib
from pathlib import Path

import polars as pl
import pytest

import fpin as api
from fpin import FpinError
from fpin_core.base.extras import EXTRAS

from support import PROJECT, flags


@pytest.fixture
def _bare(monkeypatch):
    for name in [name for name in sys.modules if re.match(r"fpin\.(studies|api\.frames)", name)]:
        monkeypatch.delitem(sys.modules, name)
        parent, _, child = name.rpartition(".")
        if parent in ("fpin", "fpin.api"):
            monkeypatch.delattr(sys.modules[parent], child)
    monkeypatch.delitem(sys.modules, "fpin_cli.commands.studies", raising=False)
    for name in [name for name in sys.modules if name.startswith("fpin.figures.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr("fpin_core.base.extras.find_spec", lambda _: None)


@pytest.mark.usefixtures("_bare")
def test_a_run_needs_no_extra_and_each_feature_that_does_names_it(fpin):
    fpin("run", "--out", "run", *flags())
    page = Path("run/report.html").read_text()
    assert ("fpin[plots]" in page, "<img" in page, "client-07" in page) == (True, False, True)
    for extra, words in [
        ("export", "export run --out m.onnx"),
        ("plots", "compare --out study"),
        ("plots", "audit --out study"),
        ("plots", "reproduce fig2 --out study"),
        ("simulation", "run --out flower --link local"),
        ("encoders", "run --out encoded --set encoder=facebook/dinov2-small"),
    ]:
        assert f"pip install 'fpin[{extra}]'" in fpin(*words.split(), fails=True)
    for use in (lambda: api.open_run("run").payments, lambda: api.run(dataset=pl.DataFrame())):
        with pytest.raises(FpinError, match=r"fpin\[frames\]"):
            use()


def test_the_messages_name_the_extras_that_the_package_has():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["all"] == [f"fpin[{','.join(EXTRAS)}]"]
    assert EXTRAS.keys() < project["optional-dependencies"].keys()
