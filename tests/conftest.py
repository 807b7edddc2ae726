import gc
import logging
import os

from fpin_core.base.offline import SWITCHES

os.environ.setdefault("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.update(SWITCHES, OPENBLAS_NUM_THREADS="1", SE_OFFLINE="true", SE_AVOID_STATS="true")

import pytest
import torch
from hypothesis import settings

torch.set_num_threads(1)  # tests run side by side, and idle threads spin
gc.set_threshold(50_000)  # as the command does: scanning torch's objects is slow
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["FPIN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Every test works in an empty folder, which is its home too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("FLWR_HOME", raising=False)


@pytest.fixture
def fpin(capsys):
    """Run a command in this process; return its output, or its message if `fails`."""
    from fpin_cli.main import main

    def call(*arguments, fails=False, status=None):
        capsys.readouterr()
        ended = main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert ended == (status or 2 * fails), err
        if fails:
            assert len(err.splitlines()) == 1
        return err if ended else out

    return call


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    """The files of each commit whose stored runs must still open."""
    import released

    return {name: released.unpack(name, tmp_path_factory.mktemp(name)) for name in released.COMMITS}


@pytest.fixture(autouse=True)
def _own_log_handlers(monkeypatch):
    """`fpin node` replaces them."""
    logger = logging.getLogger("flwr")
    monkeypatch.setattr(logger, "handlers", logger.handlers)
