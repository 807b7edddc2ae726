"""Where the classes are now that stored runs name.

A run's settings may name a study's policy, and a notebook's class is pickled with the names of all
that it refers to. This is applied to those alone: an old name cannot be imported.
"""

_BASELINES = "clp divfl fedavg fedcorr fedtrans fedtrans_discriminator fedtrans_inference fltrust"
_BASELINES += " fncl mcp median oort rhfl robust_fl"
_PARTS = ("base", "config", "data", "learning", "ledger", "protocol")
_MOVED = {
    **{f"fpin.{part}": f"fpin_core.{part}" for part in _PARTS},
    **{
        f"strategies.policies.{n}": f"strategies.policies.baselines.{n}" for n in _BASELINES.split()
    },
    "strategies.policies.appraised": "strategies.policies.appraised.policy",
    "strategies.round.aggregators": "strategies.aggregators",
    "fpin.report": "server_app.report",
    "fpin_lab.simulation": "client_app.simulation",
    "fpin_lab": "fpin",
    "fpin_cli.studies.plus_figures": "fpin.figures.plus",
    "fpin_cli.studies": "fpin.figures",
}


def module_now(stored: str) -> str:
    if stored.startswith("strategies.policies.appraised."):  # it was a file, and is a folder
        return stored
    for old, new in _MOVED.items():
        if f"{stored}.".startswith(f"{old}."):
            return new + stored.removeprefix(old)
    return stored
