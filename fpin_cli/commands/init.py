import json
import os
import re
import shlex
from argparse import Namespace
from importlib.metadata import PackageNotFoundError, distribution

from fpin import __version__
from fpin.engines.bundle import app_document
from fpin_cli.given import assignments
from fpin_core.base.errors import FpinError, look_up
from fpin_core.base.files import refuse_file
from fpin_core.config.settings import BUILT_IN_DATA, Settings
from strategies import POLICIES

_TASK = '''"""Your own model, or your own way to read data. Set task = "task:MyTask" to use it."""

import math

from torch import nn

from fpin import Schema, Task


class MyTask(Task):
    # For files that fpin does not read, also write `load(self, source)`, returning `fpin.Data`.

    def build_model(self, schema: Schema) -> nn.Module:
        return nn.Sequential(
            nn.Flatten(),
            nn.Linear(math.prod(schema.shape), 128),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(128, schema.outputs),
        )
'''


def init(args: Namespace) -> None:
    folder, given = args.folder.resolve(), assignments(args.set)
    refuse_file(args.folder)
    if str(given.get("task", "")).startswith("task:"):
        given["app-dir"] = str(folder)
    settings = Settings.parse(given)
    if ":" not in settings.policy:
        look_up("policy", settings.policy, POLICIES)
    if settings.dataset.lower() not in BUILT_IN_DATA and not os.path.exists(settings.dataset):
        raise FpinError(f"{settings.dataset} does not exist.")
    if settings.app_dir == str(folder):
        settings = settings.changed({"app-dir": ""})  # so that the app can be moved
    if "image-size" not in given:
        settings = settings.model_copy(update={"image_size": 0})  # an encoder may be added later
    name = "app-" + re.sub("[^a-z0-9]+", "-", folder.name.lower()).strip("-")[:24]
    files = {
        "pyproject.toml": app_document(name.rstrip("-"), settings, [_requirement()], ["**/*.py"]),
        "task.py": _TASK,
        ".gitignore": "runs/\n.venv/\n__pycache__/\n",
    }
    if taken := [name for name in files if (folder / name).exists()]:
        raise FpinError(f"{args.folder} already holds {taken[0]}. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    print(f"Wrote {', '.join(files)} in {args.folder}. The settings are in pyproject.toml.")
    print(f"Next: cd {shlex.quote(str(args.folder))} && fpin run --out runs/first")


def _requirement() -> str:
    """This very copy of fpin: the bare name could mean someone else's package on an index."""
    try:
        origin = json.loads(distribution("fpin").read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        origin = {}
    if vcs := origin.get("vcs_info"):
        return f"fpin @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"fpin @ {origin['url']}" if origin else f"fpin=={__version__}"
