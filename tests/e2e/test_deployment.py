"""docker-compose.yml's own commands, as real processes with TLS and node authentication."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from client_app.receipts import ReceiptBook
from deploy.federation import Services
from fpin.engines.flower import Link
from fpin.engines.link import name_offline_nodes
from fpin_core.base.errors import FpinError
from fpin_core.ledger.verify import first_difference

from processes import descendant, environment, free_ports, shell
from support import PROJECT, ledger

PORTS = ("FPIN_PORT", "FPIN_LINK_PORT")
RUN = "runs/demo"


def test_a_real_parser_accepts_the_compose_files_and_no_port_is_published():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    files = ["-f", "docker-compose.yml", "-f", "docker-compose.gpu.yml"]
    services = yaml.safe_load(subprocess.check_output([*compose, *files, "config"], cwd=PROJECT))[
        "services"
    ]
    assert not any("ports" in service for service in services.values())
    for name in ("link", "node-a", "node-b", "node-c", "node-d"):
        assert services[name]["restart"] == "unless-stopped"
        assert services[name]["healthcheck"]["test"]
    assert "gpu" in str(services["node-a"]["deploy"])


@pytest.fixture
def services():
    ports = dict(zip(PORTS, map(str, free_ports(len(PORTS))), strict=True))
    with Services(Path.cwd(), ports) as running:
        yield running
        for log in Path("logs").iterdir():  # pytest shows these if the test fails
            print(log, log.read_text()[-1500:], sep="\n")


def open_awards(after):
    """The awards of a round past `after` that has been auctioned and not yet paid."""
    with suppress(FpinError), ledger(RUN) as books:
        if (last := books.last_round().round) >= after:
            return books.awards(last + 1)
    return []


def status_at(port, path):
    curl = [
        "curl",
        "-s",
        "-o",
        os.devnull,
        "-w",
        "%{http_code}",
        "--noproxy",
        "127.0.0.1",
        "--path-as-is",
    ]
    return subprocess.check_output(
        [*curl, "--cacert", "link/ca.crt", f"https://127.0.0.1:{port}{path}"], text=True
    )


def finish_operator(services):
    assert services.supervise(lambda: services.processes["operator"].poll() is not None, 900)
    return services.processes["operator"].returncode


def test_strangers_and_operator_commands_are_refused_at_the_nodes_address(
    services, monkeypatch, capsys
):
    services.up("link")
    services.wait_for("link", "service_healthy")
    port, private = services.variables["FPIN_PORT"], services.variables["FPIN_LINK_PORT"]
    shell("fpin keys stranger --node s")
    node = f"--superlink 127.0.0.1:{port} --port {free_ports(1)[0]} --root-certificates link/ca.crt"
    refusal = shell(
        f"flower-supernode {node} --auth-supernode-private-key stranger/s.key", seconds=60, status=1
    )
    assert re.search("activate|not found|regist", refusal, re.I)

    Path("stranger/config.toml").write_text(
        Path("link/config.toml").read_text().replace(private, port)
    )
    register = "flwr supernode register stranger/s.pub fpin"
    assert "404" in shell(
        register, environment(FLWR_HOME=str(Path("stranger").absolute())), status=1
    )
    shell(register, environment(FLWR_HOME=str(Path("link").absolute())))
    monkeypatch.setenv("FLWR_HOME", str(Path("link").absolute()))
    name_offline_nodes(Link.of("fpin"))
    assert "not connected: owner-a, owner-b, owner-c, owner-d." in capsys.readouterr().err
    assert status_at(private, "/health") == "200"
    os.kill(services.processes["link"].pid, signal.SIGSTOP)  # so that it cannot heal it yet
    os.killpg(descendant(services.processes["link"], "nginx: master"), signal.SIGKILL)
    assert not services.healthy("link")
    os.kill(services.processes["link"].pid, signal.SIGCONT)
    services.wait_for("link", "service_healthy")
    for path in ("/health", "/v1/fleet/../../health", "/v1/fleet/%2e%2e/%2e%2e/health"):
        assert status_at(port, path) == "404"


def test_a_federation_loses_no_money_when_a_node_and_the_link_are_killed(services, fpin):
    services.up("operator")
    assert services.supervise(lambda: open_awards(after=1), 400)
    victim = open_awards(after=1)[0]
    name = ledger(RUN).labels()[victim.account].replace("owner", "node")
    services.signal(name, signal.SIGKILL)

    assert services.supervise(lambda: open_awards(after=4), 600)
    interrupted = open_awards(after=4)
    services.signal("link", signal.SIGKILL)
    assert finish_operator(services) == 0

    books = ledger(RUN)
    assert first_difference(books) is None
    assert books.last_round().round == 8
    assert books.last_round().accuracy > 0.85
    assert set(interrupted) <= set(books.awards())
    assert sorted(books.labels().values()) == [f"owner-{each}" for each in "abcd"]
    assert victim.account in {bid.account for bid in books.bids(8)}
    assert victim.account in {each.account for each in books.payments(victim.round)}
    for account, label in books.labels().items():
        kept = ReceiptBook(Path(label.replace("owner", "node"), "state")).everything()
        assert [receipt for _, _, receipt in kept] == books.receipts(account)
        state = Path(label.replace("owner", "node"), "state")
        assert "signed them for this node" in fpin("earnings", state, "--against", RUN)
    assert not any("refuses" in each.cause for each in books.absences())
    assert Path(RUN, "report.html").exists()
