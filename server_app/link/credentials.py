"""The files that a deployment's TLS, node authentication and proxy need, as text by name."""

import ipaddress
import re
import socket
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import tomli_w
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
)
from cryptography.x509.oid import ExtendedKeyUsageOID

from fpin_core.base.errors import FpinError
from fpin_core.base.files import write_whole
from fpin_core.base.node_keys import new_private_key, public_half
from fpin_core.protocol.invitation import LINK_NAME

VALID_DAYS = 825

_NGINX = """\
# The SuperLink's control API has no login and shares the nodes' port, so the SuperLink stays on
# loopback, and only its fleet routes get through here. Paths are taken from nginx's -p folder.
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
    """The authority's key is thrown away, so that nobody can issue another certificate with it."""
    if port == link_port or not (0 < port < 2**16 and 0 < link_port < 2**16):
        raise FpinError("--port and --link-port must differ, and be from 1 to 65535.")
    hosts = [subject_name(address) for address in dict.fromkeys([*addresses, "127.0.0.1"])]
    authority, key = _new_key(), _new_key()
    signs = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    serves = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    names = x509.SubjectAlternativeName(hosts)
    link = {
        "address": f"127.0.0.1:{link_port}",
        "root-certificates": str(folder.resolve() / "ca.crt"),
    }
    listen = " ".join(f"listen {place}{port} ssl;" for place in _places(addresses))
    return {
        "ca.crt": _certificate(authority, authority, [signs]),
        "link.crt": _certificate(key, authority, [serves, names]),
        "link.key": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        "nginx.conf": _NGINX.format(listen=listen, link_port=link_port).encode(),
        "config.toml": tomli_w.dumps(
            {"superlink": {"default": LINK_NAME, LINK_NAME: link}}
        ).encode(),
    }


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


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def subject_name(address: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", address):
            raise FpinError(
                f"--address {address!r} must be a bare host name or IP address."
            ) from None
        return x509.DNSName(address)


def _certificate(
    key: ec.EllipticCurvePrivateKey,
    authority: ec.EllipticCurvePrivateKey,
    extensions: Sequence[x509.ExtensionType],
) -> bytes:
    issuer, now = x509.Name.from_rfc4514_string("CN=fpin authority"), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=issuer if key is authority else x509.Name.from_rfc4514_string("CN=fpin link"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=VALID_DAYS),
    ).add_extension(x509.BasicConstraints(key is authority, None), critical=True)
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(authority, hashes.SHA384()).public_bytes(Encoding.PEM)
