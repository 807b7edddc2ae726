"""The files of `fpin link` and `fpin node`. tests/e2e/test_node.py runs the two."""

import shlex
import sys
from pathlib import Path

import pytest

from client_app.node.owner_file import OwnerFile
from client_app.node_config import NodeConfig
from fpin_core.base.errors import FpinError
from fpin_core.protocol.invitation import Invitation
from fpin_core.protocol.member_file import comment_of, read_member_file
from server_app.link.folder import prepare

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


def node(text='data = "t.csv"\ncost = 1'):
    prepare(LINK, "127.0.0.1", None, None, {"label-column": "outcome"})
    Path("a.toml").write_text(text)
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


def test_moving_the_data_does_not_quietly_begin_a_new_account_and_budget():
    node()
    key = OwnerFile.read(Path("a.toml")).private_key()
    assert OwnerFile.read(Path("a.toml")).private_key().public_key() == key.public_key()
    node('data = "renamed.csv"\ncost = 1')
    with pytest.raises(FpinError, match="set state-dir to the node's old folder"):
        OwnerFile.read(Path("a.toml")).private_key()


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
    (owner := OwnerFile.read(Path("a.toml"))).private_key()
    assert read_member_file(Path("a.pub")).admission is None
    renewed = [owner.state_rows(comment_of(rows, "ab", False)) for rows in (100, 100, 250)]
    assert renewed == [False, False, True]
    assert read_member_file(Path("a.pub")).admission[1:] == (250, "ab", False)
