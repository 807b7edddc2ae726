"""The operator's folder: made at the first `fpin link`, and read at every later one."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from cryptography import x509
from filelock import FileLock

from fpin_core.base.errors import FpinError
from fpin_core.base.files import refuse_file, write_whole
from fpin_core.config.settings import A_FOLDER, READING, Settings, canonical
from fpin_core.config.settings_file import read_toml
from fpin_core.data.sources import pinned
from fpin_core.ledger.signing import KEY_NAME, Signer
from fpin_core.protocol.invitation import FILE_NAME, LINK_NAME, Invitation
from fpin_core.protocol.member_file import MEMBERS
from server_app.link import credentials
from server_app.link.credentials import flower_config, link_files, subject_name, write_files

PORT, LINK_PORT = 9443, 8000
PATHS, RUNS = "paths.toml", "runs.json"
_OWN_PATHS = "test-data", "data-dir", "app-dir", "encoder"  # which no invitation may show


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
    if credentials.is_due(folder):
        credentials.renew(folder)
    if not _has_its_own_path(folder):
        write_whole(folder / "config.toml", flower_config(folder, private_port(folder)))
    key = Path(settings.signing_key or folder / KEY_NAME)
    where = {"host": host, "port": port, "certificate": (folder / "ca.crt").read_text()}
    if old and not values:
        invitation = old.model_copy(update=where)
    else:
        signer = Signer.from_file("", key, may_create=not (old or settings.signing_key))
        data, given = _data_settings(settings) if values else {}, settings.model_dump()
        invitation = Invitation.model_validate({**where, "operator_key": signer.key, "data": data})
        paths = {name: given[name] for name in _OWN_PATHS if given[name]}
        write_whole(folder / PATHS, tomli_w.dumps({"version": 1, "paths": paths}))
    if key.exists():
        invitation = invitation.signed_by(Signer.from_file("", key, may_create=False))
    (folder / MEMBERS).mkdir(exist_ok=True)
    if invitation != old:
        write_whole(folder / FILE_NAME, invitation.to_toml())
    return invitation


def private_port(folder: Path) -> int:
    return int(_entry(folder)["address"].rpartition(":")[2])


def with_link_settings(folder: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """A run's `values`, over the data settings that the link was started with."""
    own = dict(Invitation.read(folder / FILE_NAME).data)
    own |= read_toml(folder / PATHS)["paths"] if (folder / PATHS).exists() else {}
    if values.get("encoder", own.get("encoder")) != own.get("encoder"):  # these followed from it
        own = {key: own[key] for key in own if not key.startswith(("encoder", "image-size"))}
    if (own | dict(values)).get("encoder", "").startswith(A_FOLDER):
        raise FpinError(f"{folder} does not know where its encoder's folder is. Set encoder.")
    return own | dict(values)


def runs_in(folder: Path) -> list[Path]:
    """The folders of the runs that this link has carried out, the latest last."""
    file = folder / RUNS
    names = json.loads(file.read_bytes())["runs"] if file.exists() else []
    return [(folder / name).resolve() for name in names]


def note_run(folder: Path, run: Path) -> None:
    with FileLock(folder / f".{RUNS}.lock"):
        runs = [*(each for each in runs_in(folder) if each != run), run]
        write_whole(
            folder / RUNS, listing([os.path.relpath(each, folder.resolve()) for each in runs])
        )


def listing(runs: list[str]) -> str:
    """The paths are from the link's folder, so that it can be moved with its runs."""
    return json.dumps({"version": 1, "runs": runs}, indent=1) + "\n"


def _entry(folder: Path) -> dict[str, str]:
    try:
        return dict(read_toml(folder / "config.toml")["superlink"][LINK_NAME])
    except KeyError:
        raise FpinError(f"{folder} is another Flower home. Give the link a new folder.") from None


def _has_its_own_path(folder: Path) -> bool:
    """Not once it has been moved or restored."""
    return _entry(folder).get("root-certificates") == str(folder.resolve() / "ca.crt")


def _data_settings(settings: Settings) -> dict[str, Any]:
    sent = json.loads(settings.for_real_nodes())
    return {key: sent[key] for key in map(canonical, READING) if sent.get(key)}


def _check_unchanged(folder: Path, host: str, port: int, link_port: int | None) -> None:
    private, certificate = private_port(folder), credentials.certificate_in(folder)
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    fits = {
        f"--address {host}": subject_name(host) in list(names),
        f"--port {port}": re.search(rf"\b{port} ssl", (folder / "nginx.conf").read_text()),
        f"--link-port {link_port}": link_port in (None, private),
    }
    if unfit := [flag for flag, fit in fits.items() if not fit]:
        raise FpinError(
            f"The link in {folder} was not made for {unfit[0]}. To make its certificates anew, "
            "which needs a new invitation for every owner, delete its config.toml."
        )
