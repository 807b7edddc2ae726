"""What `fpin link` and `fpin node` share: they run until they are stopped."""

import getpass
import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_UNIT = """\
[Unit]
Description=fpin {name}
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


def systemd_unit(name: str, *arguments: object) -> str:
    words = [sys.executable, "-P", "-m", "fpin_cli", name, *arguments]
    command = " ".join(json.dumps(str(word), ensure_ascii=False) for word in words)
    escaped = command.replace("%", "%%").replace("$", "$$")
    return _UNIT.format(name=name, user=getpass.getuser(), command=escaped)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM are the normal end."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)
