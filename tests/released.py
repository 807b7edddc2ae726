"""The code of the released commit, run in processes of its own."""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager

from support import PROJECT

COMMIT = "e3a5cb3"
_NODE = """
import pickle, sys
from flwr.app import Context, RecordDict
import client_app
while sys.stdin.buffer.peek(1):
    message, config = pickle.load(sys.stdin.buffer)
    pickle.dump(client_app.app(message, Context(1, 1, config, RecordDict(), {})), sys.stdout.buffer)
    sys.stdout.flush()
"""


def unpack(folder):
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=PROJECT)
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    (folder / "examples/__init__.py").touch()  # or Opacus's package of that name would hide it
    return folder


def environment(code):
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [code, code / "tests"]))}


def python(code, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=environment(code), text=True)


@contextmanager
def client_app_of(code):
    """A stand-in for `client_app.app` that hands each message to the ClientApp in `code`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _NODE], env=environment(code), **pipes) as node:

        def app(message, context):
            pickle.dump((message, dict(context.node_config)), node.stdin)
            node.stdin.flush()
            return pickle.load(node.stdout)

        yield app
