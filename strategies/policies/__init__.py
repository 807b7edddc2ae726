"""The built-in policies. Adding one is one file and one line here."""

from fpin.errors import look_up
from fpin.plugins import load_class
from fpin.settings import Settings
from strategies.policy import Policy

POLICIES = {
    "fpin": "fpin:Fpin",
    "fpin-plus": "fpin_plus:FpinPlus",
    "fedavg": "fedavg:FedAvg",
    "oort": "oort:Oort",
    "fncl": "fncl:Fncl",
    "clp": "clp:Clp",
    "mcp": "mcp:Mcp",
    "fedtrans": "fedtrans:FedTrans",
}


def policy_class(settings: Settings) -> type[Policy]:
    """Only the one in use is imported."""
    name = settings.policy
    reference = name if ":" in name else f"{__name__}.{look_up('policy', name, POLICIES)}"
    return load_class(reference, Policy, {}, settings.app_dir)  # type: ignore[type-abstract]
