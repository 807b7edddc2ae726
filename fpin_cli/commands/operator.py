"""The operator's link, and keys for Flower's own commands."""

import shlex
import socket
import time
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

import httpx
from filelock import FileLock, Timeout

from fpin_cli.given import assignments
from fpin_core.base.errors import FpinError, printable
from fpin_core.config.settings_file import read_values
from fpin_core.protocol.flower_private import ControlHttpClient
from fpin_core.protocol.invitation import FILE_NAME
from fpin_core.protocol.member_file import MEMBERS
from server_app.link.credentials import link_files, node_files, write_files
from server_app.link.folder import prepare, private_address
from server_app.link.members import roll_call
from server_app.link.services import LOG, Service, services, until_stopped

LOOK_SECONDS = 2


def link(args: Namespace) -> None:
    folder: Path = args.home.resolve()
    values = {**(read_values(args.file) if args.file else {}), **assignments(args.set)}
    invitation = prepare(folder, args.address, args.port, args.link_port, values)
    private = private_address(folder)
    programs = services(folder, private)
    with until_stopped(), ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "link.lock", timeout=0))
        except Timeout:
            raise FpinError(f"fpin link is running from {folder} already.") from None
        for port in (invitation.port, int(private.rpartition(":")[2])):
            _wait_until_free(port)
        for program in programs:
            stack.callback(program.stop)
            program.start()
        authority = invitation.certificate.encode()
        control = ControlHttpClient.from_server_address(private, False, authority, [])
        ready = [
            f"The link is up, at {invitation.address}.",
            f"Send every owner {args.home / FILE_NAME}.",
            f"Put the .pub file that each sends back in {args.home / MEMBERS}.",
            f"Then: fpin run --link {shlex.quote(str(args.home))} --out DIR",
        ]
        _supervise(programs, stack.enter_context(control), folder, ready)


def _wait_until_free(port: int) -> None:
    """A link that was killed a moment ago may still be closing."""
    for left in reversed(range(20)):
        try:
            return socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            if not left:
                raise FpinError(f"The link cannot use port {port}: {error.strerror}.") from None
        time.sleep(0.5)


def _supervise(
    programs: list[Service], control: ControlHttpClient, folder: Path, ready: list[str]
) -> NoReturn:
    """Each line is printed when it becomes true."""
    said: list[str] = []
    while True:
        for program in (each for each in programs if each.has_ended):
            if not said:
                last = (folder / LOG).read_text(errors="replace").strip().splitlines()[-3:]
                raise FpinError(
                    f"{program.name} did not start. {folder / LOG} ends: {' '.join(last)}"
                )
            _say(f"{program.name} has ended, and is started again.")
            program.start()
        with suppress(httpx.HTTPError):  # the SuperLink is starting
            lines = [*ready, *roll_call(control, folder / MEMBERS)]
            for line in (line for line in lines if line not in said):
                _say(line)
            said = lines
        time.sleep(LOOK_SECONDS)


def _say(line: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), printable(line), flush=True)


def keys(args: Namespace) -> None:
    if not (args.address or args.node):
        raise FpinError("Give --address HOST for a SuperLink's files, or --node NAME for a node's.")
    files = link_files(args.folder, args.address, args.port, args.link_port) if args.address else {}
    for name in args.node:
        if (pair := node_files(name)).keys() & files.keys():
            raise FpinError(f"--node {name!r} would write {name}.key twice. Choose another name.")
        files |= pair
    if taken := [name for name in files if (args.folder / name).exists()]:
        raise FpinError(
            f"{args.folder / taken[0]} exists. An account is its key, so none is replaced."
        )
    write_files(args.folder, files)
    for name in files:
        print(f"{args.folder / name}{' (keep it secret)' * name.endswith('.key')}")
