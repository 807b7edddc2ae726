"""What `fpin node` lets through to its worker, and what its owner is shown."""

import io
import json
import re
import zipfile
from pathlib import Path

import pytest
from flwr.app import Message

from client_app.faults import Fault
from client_app.node.bundles import Bundle, installed
from client_app.node.gate import Gate
from client_app.node.owner_file import OwnerFile
from client_app.node.presence import only_node_in
from fpin_core.base.errors import FpinError
from fpin_core.config.settings import Settings
from fpin_core.protocol import messages
from fpin_core.protocol.flower_private import become_server
from fpin_core.protocol.messages import Request, pack, request_in
from server_app.link.folder import prepare

MONEY = "fpin_core/base/money.py"


def bundle(**changes):
    files = {**installed(), "pyproject.toml": b"settings", **changes}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return Bundle(content.getvalue())


def gate(more=""):
    Path("a.toml").write_text(f'data = "d.csv"\ncost = 1\nstate-dir = "state"\n{more}')
    invitation = prepare(Path("link"), "127.0.0.1", None, None, {"label-column": "outcome"})
    with only_node_in(Path("state")):
        return Gate(OwnerFile.read(Path("a.toml")), invitation)


def asking(settings="{}", **more):
    become_server("flwr-serverapp")
    fields = {"token": "t", "run": "r", "round": 1, "account": "a", "hold_out": True}
    return Message(pack(Request(**fields, settings=settings, **more)), 2, "train")


def refusal(check, *arguments):
    with pytest.raises(Fault, match="fpin approve .*a.toml") as caught:
        check(*arguments)
    return caught.value.code


def approve_all(fpin):
    shown = fpin("approve", "a.toml")
    for hash in re.findall("--hash ([0-9a-f]{64})", shown):
        assert "Approved" in fpin("approve", "a.toml", "--hash", hash)
    assert "Nothing waits" in fpin("approve", "a.toml")
    return shown


def test_a_changed_line_is_shown_and_only_that_very_change_is_approved(fpin):
    (door := gate()).check_code(bundle())
    changed = installed()[MONEY].replace(b"UNIT = 1_000_000", b"UNIT = 1_000")
    assert refusal(door.check_code, bundle(**{MONEY: changed})) == messages.UNAPPROVED_CODE
    assert f"Waiting for your approval: Code that differs from the installed fpin: {MONEY}" in fpin(
        "status", "a.toml"
    )
    assert list(Path("state").rglob("*.py")) == []
    assert "\n-UNIT = 1_000_000\n+UNIT = 1_000\n" in approve_all(fpin)
    door.check_code(bundle(**{MONEY: changed, "pyproject.toml": b"other settings"}))
    refusal(door.check_code, bundle(**{MONEY: changed, "extra.py": b""}))
    assert "Give all 64" in fpin("approve", "a.toml", "--hash", "abc123", fails=True)


def test_code_cannot_hide_a_line_from_its_reader(fpin):
    sly = "# harmless\rimport os\n\x1b[1A\x1b[2Kx = '\u202e'\n".encode()
    refusal(gate().check_code, bundle(**{"task.py": sly}))
    assert "+import os\n+\\x1b[1A\\x1b[2Kx = '\\u202e'" in fpin("approve", "a.toml")


@pytest.mark.parametrize("name", ["../x.py", "/x.py", "a/../../x.py", "a\\x.py", "a\n.py"])
def test_a_bundle_with_a_path_that_leads_elsewhere_is_refused(name):
    with pytest.raises(FpinError, match="unsafe name"):
        bundle(**{name: b""})


@pytest.mark.parametrize(
    ("settings", "more", "code"),
    [
        ({"task": "antigravity:Task"}, {}, messages.UNAPPROVED_CODE),
        ({" TASK ": "antigravity:Task"}, {}, messages.UNAPPROVED_CODE),
        ({}, {"recipe": "owners_script:main"}, messages.UNAPPROVED_CODE),
        ({"encoder": "org/model", "encoder_revision": "abc"}, {}, messages.UNAPPROVED_ENCODER),
        ({"encoder": "/home/owner/model"}, {}, messages.UNAPPROVED_ENCODER),
    ],
)
def test_the_installed_code_cannot_be_made_to_import_or_download(fpin, settings, more, code):
    door, message = gate(), asking(json.dumps(settings), **more)
    assert refusal(door.check_request, message, bundle()) == code
    approve_all(fpin)
    door.check_request(message, bundle())


def test_another_revision_of_an_encoder_needs_its_own_approval(fpin):
    door, first = gate(), Settings(encoder="org/model", encoder_revision="abc")
    refusal(door.check_encoder, first)
    assert "org/model, at revision abc" in approve_all(fpin)
    refusal(door.check_encoder, first.changed({"encoder-revision": "def"}))
    gate('encoder = "my-copy"').check_encoder(first.changed({"encoder-revision": "def"}))


def test_the_worker_sees_only_the_settings_that_were_checked():
    message = asking('{"task": "antigravity:Task", "task": "", "app-dir": "/home/owner"}')
    gate().check_request(message, bundle())
    assert request_in(message.content).settings == '{"task": ""}'


def test_a_private_node_reads_its_data_only_as_it_was_invited_to(fpin):
    invited, other = (asking(json.dumps({"label-column": c})) for c in ("outcome", "surname"))
    gate().check_request(other, bundle())
    (door := gate("epsilon = 3")).check_request(invited, bundle())
    assert refusal(door.check_request, other, bundle()) == messages.UNAPPROVED_READING
    assert "label-column = 'surname'" in approve_all(fpin)
    door.check_request(other, bundle())


def test_a_setting_that_no_server_sends_cannot_change_how_data_is_read():
    message = asking('{"label-column": "outcome", "True_Label_Column": "surname"}')
    gate("epsilon = 3").check_request(message, bundle())
    assert request_in(message.content).settings == '{"label-column": "outcome"}'
