"""Flower and Ray call out unless told not to. Whatever starts them tells them with these."""

import os
import site
from pathlib import Path

from fpin_core.base.files import cache_dir

SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes Ray bind loopback
}


def loopback_past_any_proxy() -> dict[str, str]:
    """A link's programs talk over loopback, which a proxy cannot reach. Downloads still use it."""
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if not {"*", "127.0.0.1"} & set(hosts.split(",")):
        hosts = f"{hosts},127.0.0.1".lstrip(",")
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def offline_environment() -> dict[str, str]:
    """The environment for a process that may start Ray.

    Ray asks cloud metadata addresses who hosts it, unless a file in the home folder says. So it
    gets a home of ours, and what we and others keep in the real one is named outright.
    """
    home = cache_dir() / "home"
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    kept = {
        "FLWR_HOME": str(Path("~/.flwr").expanduser()),
        "HF_HOME": str(
            Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface").expanduser()
        ),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    own = {"FPIN_CACHE": str(cache_dir()), "HOME": str(home)}
    return kept | dict(os.environ) | SWITCHES | loopback_past_any_proxy() | own
