"""The operator's folder: made at the first `fpin link`, and read at every later one."""

import json
import re
from pathlib import Path
from typing import Any

from cryptography import x509

from fpin_core.base.errors import FpinError
from fpin_core.base.files import refuse_file, write_whole
from fpin_core.config.settings import READING, Settings, canonical
from fpin_core.config.settings_file import read_toml
from fpin_core.data.sources import pinned
from fpin_core.ledger.signing import KEY_NAME, Signer
from fpin_core.protocol.invitation import FILE_NAME, LINK_NAME, Invitation
from fpin_core.protocol.member_file import MEMBERS
from server_app.link.credentials import link_files, subject_name, write_files

PORT, LINK_PORT = 9443, 8000


def prepare(
    folder: Path, host: str | None, port: int | None, link_port: int | None, values: dict[str, Any]
) -> Invitation:
    """`values` are a run's settings. With none, the invitation keeps those that it has."""
    refuse_file(folder)
    old = Invitation.read(folder / FILE_NAME) if (folder / FILE_NAME).exists() else None
    if not (host := host or (old.host if old else "")):
        raise FpinError(f"{folder} has no link yet. Give --address, the name that nodes will use.")
    settings, port = pinned(Settings.parse(values)), port or (old.port if old else PORT)
    if not (folder / "config.toml").exists():  # which is written last
        write_files(folder, link_files(folder, [host], port, link_port or LINK_PORT))
    _check_unchanged(folder, host, port, link_port)
    key = Path(settings.signing_key or folder / KEY_NAME)
    authority = (folder / "ca.crt").read_text()
    if old and not values:
        invitation = old.model_copy(update={"host": host, "port": port, "certificate": authority})
    else:
        signer = Signer.from_file("", key, may_create=not (old or settings.signing_key))
        invitation = Invitation(
            host=host,
            port=port,
            operator_key=signer.key,
            certificate=authority,
            data=_data_settings(settings) if values else {},
        )
    (folder / MEMBERS).mkdir(exist_ok=True)
    write_whole(folder / FILE_NAME, invitation.to_toml())
    return invitation


def private_address(folder: Path) -> str:
    try:
        return str(read_toml(folder / "config.toml")["superlink"][LINK_NAME]["address"])
    except KeyError:
        raise FpinError(f"{folder} is another Flower home. Give the link a new folder.") from None


def _data_settings(settings: Settings) -> dict[str, Any]:
    sent = json.loads(settings.for_real_nodes())
    return {key: sent[key] for key in map(canonical, READING) if sent.get(key)}


def _check_unchanged(folder: Path, host: str, port: int, link_port: int | None) -> None:
    private = private_address(folder)
    certificate = x509.load_pem_x509_certificate((folder / "link.crt").read_bytes())
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    fits = {
        f"--address {host}": subject_name(host) in list(names),
        f"--port {port}": re.search(rf"\b{port} ssl", (folder / "nginx.conf").read_text()),
        f"--link-port {link_port}": not link_port or private.endswith(f":{link_port}"),
    }
    if unfit := [flag for flag, fit in fits.items() if not fit]:
        raise FpinError(
            f"The link in {folder} was not made for {unfit[0]}. To make its certificates anew, "
            "which needs a new invitation for every owner, delete its config.toml."
        )
