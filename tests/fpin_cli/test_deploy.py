"""The files of `fpin link` and `fpin node`. tests/e2e/test_node.py runs the two."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography import x509

from client_app.node.keys import LinkKey
from client_app.node.owner_file import OwnerFile
from client_app.node_config import NodeConfig
from client_app.receipts import ReceiptBook
from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.protocol.invitation import Invitation
from fpin_core.protocol.member_file import comment_of, read_member_file
from server_app.link import credentials, logs
from server_app.link.folder import prepare, with_link_settings

from support import points, write

LINK, INVITATION = Path("link"), Path("link/invitation.toml")


def test_an_invitation_has_the_data_settings_and_nothing_of_the_servers():
    values = {"label-column": "outcome", "budget": 77777, "test-data": "/srv/secret.csv"}
    first = prepare(LINK, "fed.example.org", 4433, None, values)
    assert Invitation.read(INVITATION) == first == prepare(LINK, None, None, None, {})
    assert (first.address, first.settings.label_column) == ("fed.example.org:4433", "outcome")
    assert not any(word in INVITATION.read_text() for word in ("77777", "secret", "PRIVATE"))
    second = prepare(LINK, None, None, None, {"label-column": "y"})
    assert second == first.model_copy(update={"data": first.data | {"label-column": "y"}})


@pytest.mark.parametrize("flag", ["--address=other.org", "--port=1234", "--link-port=1234"])
def test_a_link_is_not_quietly_started_for_another_address(fpin, flag):
    assert "Give --address" in fpin("link", LINK, fails=True)
    fpin("keys", LINK, "--address", "127.0.0.1")
    before = prepare(LINK, "127.0.0.1", None, None, {})
    assert f"was not made for {flag.replace('=', ' ')}" in fpin("link", LINK, flag, fails=True)
    assert Invitation.read(INVITATION) == before


@pytest.mark.parametrize(
    ("address", "listens"),
    [("127.0.0.1", []), ("::1", ["[::1]:9443"]), ("2001:db8::7", ["[::]:9443"])],
)
def test_nginx_listens_on_ipv6_for_an_ipv6_address(fpin, address, listens):
    fpin("keys", LINK, "--address", address)
    assert [word for word in (LINK / "nginx.conf").read_text().split() if "::" in word] == listens


def node(text='data = "t.csv"\ncost = 1', epsilon='epsilon = "None"\n'):
    prepare(LINK, "127.0.0.1", None, None, {"label-column": "outcome"})
    Path("a.toml").write_text(epsilon * ("epsilon" not in text) + text)
    return "node", INVITATION, "a.toml"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('data = "t.csv"', "needs either cost"),
        ('data = "t.csv"\ncost = 1\nepsillon = 3', "Did you mean 'epsilon'"),
        ("data = 3\ncost = 1", "data must be a path"),
        ("data = t.csv", "not valid TOML"),
        ('data = "gone.csv"\ncost = 1', "gone.csv does not exist"),
        ('data = "t.csv"\ncost = 1', "outcome"),
        ('data = "t.csv"\ncost = 1\nkey = "k"\nepsilon = 3', "set state-dir too"),
    ],
)
def test_a_node_with_wrong_settings_or_data_stops_before_it_connects(fpin, text, message):
    write("t.csv", "x,y,label", points(40))
    assert message in fpin(*node(text), fails=True)
    assert not Path("a.pub").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("lambda rounds: 1", r"price\(round=1, samples=9\) raised TypeError"),
        ("dict", "must be from"),
    ],
)
def test_a_faulty_cost_function_gets_a_message(code, message):
    (file := Path(f"price{len(code)}.py").absolute()).write_text(f"price = {code}")
    with pytest.raises(FpinError, match=message):
        NodeConfig.parse({"data": "t.csv", "cost-function": f"{file}:price"}).bid(1, 9)


def test_the_two_files_in_the_wrong_order_get_a_message(fpin):
    _, invitation, own = node()
    assert "a.toml is not an invitation" in fpin("node", own, invitation, fails=True)


def test_a_new_node_must_choose_what_may_leak(fpin):
    lines = fpin(*node(epsilon=""), status=2).splitlines()
    assert [line.split()[:3] for line in lines[1:]] == [
        ["epsilon", "=", n] for n in ("3", '"none"')
    ]
    ReceiptBook(OwnerFile.read(Path("a.toml")).config.folder).keep("run", "account", [])
    assert "t.csv does not exist" in fpin(*node(epsilon=""), fails=True)  # it has bid before


def key_for(invitation):
    key = LinkKey(OwnerFile.read(Path("a.toml")), invitation)
    key.bind()
    return key.private.public_key()


def test_moving_the_data_does_not_quietly_begin_a_new_account_and_budget():
    node()
    assert key_for(invitation := Invitation.read(INVITATION)) == key_for(invitation)
    node('data = "renamed.csv"\ncost = 1')
    with pytest.raises(FpinError, match="set state-dir to the node's old folder"):
        key_for(invitation)


def test_a_key_is_for_one_link():
    node()
    ours, other = Invitation.read(INVITATION), prepare(Path("other"), "127.0.0.1", None, None, {})
    first, sent = key_for(ours), Path("a.pub").read_text()
    posing = other.model_copy(update={"operator_key": ours.operator_key})
    assert key_for(posing) == key_for(other) != first
    assert Path("a.pub").read_text() != sent
    (LINK / "config.toml").unlink()  # the same operator's new certificates
    moved = prepare(LINK, "new.example.org", None, None, {})
    assert moved.certificate != ours.certificate
    assert (key_for(moved), Path("a.pub").read_text()) == (first, sent)


def test_a_key_that_was_made_by_hand_or_by_an_earlier_release_stays_with_its_link(fpin):
    node('data = "t.csv"\ncost = 1\nstate-dir = "state"')
    ours, other = Invitation.read(INVITATION), prepare(Path("other"), "127.0.0.1", None, None, {})
    first = key_for(ours)
    next(Path("state").glob("*.link")).unlink()
    assert key_for(other) != first == key_for(ours)
    fpin("keys", "own", "--node", "k")
    node('data = "t.csv"\ncost = 1\nkey = "own/k.key"')
    key_for(ours)
    node('data = "elsewhere.csv"\ncost = 1\nkey = "own/k.key"')
    with pytest.raises(FpinError, match="is the key for another link"):
        key_for(other)


def test_a_certificate_is_renewed_under_the_same_invitation(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(credentials, "VALID_DAYS", 5)
        patch.setattr(credentials, "RENEWED_WITH", 0)
        first = prepare(LINK, "fed.example.org", None, None, {})
    old = credentials.certificate_in(LINK)
    assert credentials.days_left(LINK) < 5
    assert prepare(LINK, None, None, None, {}) == first
    assert credentials.days_left(LINK) > 800
    new = credentials.certificate_in(LINK)
    new.verify_directly_issued_by(x509.load_pem_x509_certificate(first.certificate.encode()))
    assert (new.public_key(), [*new.extensions]) == (old.public_key(), [*old.extensions])


def test_a_run_takes_the_links_data_settings_unless_it_has_its_own():
    prepare(LINK, "127.0.0.1", None, None, {"label-column": "y", "test-data": "/t.csv", "seed": 5})
    values = with_link_settings(LINK, {"classes": "a,b"})
    assert {"label-column": "y", "test-data": "/t.csv", "classes": "a,b"}.items() <= values.items()
    assert "seed" not in values
    assert with_link_settings(LINK, {"label-column": "z"})["label-column"] == "z"


def test_the_log_stays_within_its_size(monkeypatch):
    monkeypatch.setattr(logs, "LARGEST", 1000)
    with logs.rotating_log(file := Path("link.log")) as log:
        for number in range(500):
            log.info("\x1b[91mERROR \x1b[0m: %d" if number % 2 else "%d", number)
    assert sum(each.stat().st_size for each in Path().glob("link.log*")) <= 4000
    assert [line[20:] for line in logs.last_lines(file, 2, "ERROR")] == [
        "ERROR : 497",
        "ERROR : 499",
    ]


def test_a_node_needs_no_module_that_only_unix_has():
    block = "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'pwd', 'grp', 'resource']))"
    code = f"import subprocess, asyncio, multiprocessing; {block}; import fpin_cli.commands.owner"
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)


def test_on_macos_a_write_is_synced_past_the_drives_cache(monkeypatch):
    calls = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda descriptor, call: calls.append(call))
    write_whole(Path("file"), "text")
    assert calls == [51, 51]  # the file, and its folder


def test_the_systemd_unit_keeps_odd_names_whole(fpin):
    node()
    Path("a.toml").rename(odd := Path('100% "$HOME" é.toml').absolute())
    unit = dict(
        line.partition("=")[::2] for line in fpin("node", INVITATION, odd, "--systemd").split("\n")
    )
    python, *_, invitation, own = shlex.split(unit["ExecStart"])
    assert (python, invitation) == (sys.executable, str(INVITATION.absolute()))
    assert own == str(odd).replace("%", "%%").replace("$", "$$")
    assert unit["Restart"] == "always"


def test_a_nodes_pub_file_states_its_rows_and_is_renewed_when_they_change():
    Path("a.toml").write_text('data = "a.npz"\ncost = 1\nstate-dir = "state"')
    LinkKey(owner := OwnerFile.read(Path("a.toml")), prepare(LINK, "::1", None, None, {}))
    assert read_member_file(Path("a.pub")).admission is None
    renewed = [owner.state_rows(comment_of(rows, "ab", False)) for rows in (100, 100, 250)]
    assert renewed == [False, False, True]
    assert read_member_file(Path("a.pub")).admission[1:] == (250, "ab", False)
