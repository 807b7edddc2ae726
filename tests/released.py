"""The code of the released commits, run in processes of its own."""

import os
import subprocess
import sys

from support import PROJECT

COMMITS = FIRST, LATEST = "e3a5cb3", "26afbfa"


def unpack(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=PROJECT)
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    (folder / "examples/__init__.py").touch()  # or Opacus's package of that name would hide it
    assert python(folder, "import fpin; print(fpin.__file__)").startswith(str(folder))
    return folder


def python(code, script):
    """The script can import that commit's test helpers too."""
    path = os.pathsep.join(map(str, [code, code / "tests"]))
    command = [sys.executable, "-P", "-c", script]
    return subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}, text=True)
