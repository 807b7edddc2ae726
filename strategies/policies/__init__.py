"""The built-in policies. Adding one is one file and one line here."""

from fpin.plugins import load_class
from fpin.settings import Settings
from strategies.policies.fedavg import FedAvg
from strategies.policies.fpin import Fpin
from strategies.policies.fpin_plus import FpinPlus
from strategies.policy import Policy

POLICIES: dict[str, type[Policy]] = {
    "fpin": Fpin,
    "fpin-plus": FpinPlus,
    "fedavg": FedAvg,
}


def policy_class(settings: Settings) -> type[Policy]:
    return load_class(settings.policy, Policy, POLICIES, settings.app_dir)  # type: ignore[type-abstract]
