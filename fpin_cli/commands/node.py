import getpass
import json
import sys
from argparse import Namespace

from client_app.node.loop import run_node
from client_app.node.owner_file import OwnerFile
from client_app.node.serve import log_with_times
from fpin_core.protocol.invitation import Invitation
from server_app.link.services import until_stopped

_UNIT = """\
[Unit]
Description=fpin node
Wants=network-online.target time-sync.target
After=network-online.target time-sync.target

[Service]
User={user}
ExecStart={command}
Restart=always
RestartSec=10
KillMode=mixed
NoNewPrivileges=true
ProtectSystem=full

[Install]
WantedBy=multi-user.target"""


def main(args: Namespace) -> None:
    invitation, owner = Invitation.read(args.invitation), OwnerFile.read(args.file)
    if args.systemd:
        words = [
            sys.executable,
            "-P",
            "-m",
            "fpin_cli",
            "node",
            args.invitation.absolute(),
            owner.path,
        ]
        command = " ".join(json.dumps(str(word), ensure_ascii=False) for word in words)
        escaped = command.replace("%", "%%").replace("$", "$$")
        print(_UNIT.format(user=getpass.getuser(), command=escaped))
        return
    log_with_times()
    with until_stopped():
        run_node(owner, invitation)
