"""The files that a deployment's TLS, node authentication and proxy need, as text by name."""

import ipaddress
import re
import socket
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import tomli_w
import trustme
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.base.node_keys import new_private_key, public_half
from fpin_core.protocol.invitation import LINK_NAME

VALID_DAYS, RENEWED_WITH = 825, 90  # the latter are the days that are then left

_NGINX = """\
# The SuperLink stays on loopback, and only its fleet routes get through here.
# Paths are taken from nginx's -p folder.
daemon off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    server_tokens off;
    # Nothing is buffered on disk, but nginx makes these folders, by default where only root can.
    client_body_temp_path nginx-temp;
    proxy_temp_path nginx-temp;
    fastcgi_temp_path nginx-temp;
    uwsgi_temp_path nginx-temp;
    scgi_temp_path nginx-temp;
    upstream superlink {{
        server 127.0.0.1:{link_port};
        keepalive 32;
        keepalive_timeout 3s;  # the SuperLink closes an idle connection after 5
    }}
    server {{
        {listen}
        ssl_certificate link.crt;
        ssl_certificate_key link.key;
        ssl_protocols TLSv1.2 TLSv1.3;
        client_max_body_size 16m;  # Flower sends a model in pieces of 5 MiB
        location /v1/fleet/ {{
            # Naming the path makes nginx pass on the one it checked, with any ".." resolved.
            proxy_pass https://superlink/v1/fleet/;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_request_buffering off;
            proxy_buffering off;
        }}
        location / {{ return 404; }}
    }}
}}
"""


def node_files(name: str) -> dict[str, bytes]:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise FpinError(f"--node {name!r} must be up to 64 letters, digits, '.', '-' or '_'.")
    private = new_private_key()
    return {f"{name}.key": private, f"{name}.pub": public_half(private)}


def link_files(
    folder: Path, addresses: Sequence[str], port: int, link_port: int
) -> dict[str, bytes]:
    """Nodes trust the authority for this link alone. Its key is kept, to `renew` with."""
    if port == link_port or not (0 < port < 2**16 and 0 < link_port < 2**16):
        raise FpinError("--port and --link-port must differ, and be from 1 to 65535.")
    hosts = [str(subject_name(each).value) for each in dict.fromkeys([*addresses, "127.0.0.1"])]
    authority = trustme.CA(
        path_length=0, organization_name="fpin", organization_unit_name="Authority"
    )
    issued = authority.issue_cert(
        *hosts,
        organization_name="fpin",
        organization_unit_name="Link",
        not_before=datetime.now(UTC) - timedelta(days=1),
        not_after=datetime.now(UTC) + timedelta(days=VALID_DAYS),
    )
    listen = " ".join(f"listen {place}{port} ssl;" for place in _places(addresses))
    return {
        "ca.crt": authority.cert_pem.bytes(),
        "ca.key": authority.private_key_pem.bytes(),
        "link.crt": issued.cert_chain_pems[0].bytes(),
        "link.key": issued.private_key_pem.bytes(),
        "nginx.conf": _NGINX.format(listen=listen, link_port=link_port).encode(),
        "config.toml": flower_config(folder, link_port).encode(),
    }


def flower_config(folder: Path, link_port: int) -> str:
    link = {
        "address": f"127.0.0.1:{link_port}",
        "root-certificates": str(folder.resolve() / "ca.crt"),
    }
    return tomli_w.dumps({"superlink": {"default": LINK_NAME, LINK_NAME: link}})


def certificate_in(folder: Path) -> x509.Certificate:
    return x509.load_pem_x509_certificate((folder / "link.crt").read_bytes())


def days_left(folder: Path) -> float:
    return (certificate_in(folder).not_valid_after_utc - datetime.now(UTC)) / timedelta(days=1)


def is_due(folder: Path) -> bool:
    return (folder / "ca.key").exists() and days_left(folder) < RENEWED_WITH


def renew(folder: Path) -> None:
    """The same key and names for a new term, so only one file changes."""
    old, now = certificate_in(folder), datetime.now(UTC)
    term = now - timedelta(days=1), now + timedelta(days=VALID_DAYS)
    names, serial = (old.issuer, old.subject), x509.random_serial_number()
    builder = x509.CertificateBuilder(*names, old.public_key(), serial, *term, [*old.extensions])
    key: Any = load_pem_private_key((folder / "ca.key").read_bytes(), None)
    write_files(folder, {"link.crt": builder.sign(key, SHA256()).public_bytes(Encoding.PEM)})


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, content in files.items():
        write_whole(folder / name, content, mode=0o600 if name.endswith(".key") else 0o644)


def _places(addresses: Sequence[str]) -> list[str]:
    """Where nginx listens. It would not start with IPv6 on a machine that has none."""
    six = [ipaddress.ip_address(address) for address in addresses if ":" in address]
    others = {address for address in addresses if ":" not in address}
    if others <= {"127.0.0.1", "localhost"} and all(each.is_loopback for each in six):
        return ["127.0.0.1:", *["[::1]:"] * bool(six)]
    return ["", *["[::]:"] * (bool(six) or socket.has_dualstack_ipv6())]


def subject_name(address: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", address):
            raise FpinError(
                f"--address {address!r} must be a bare host name or IP address."
            ) from None
        return x509.DNSName(address)
