"""What a node checks before it joins: that its data can be read, and that it can name a price."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from client_app.faults import Fault, blamed_on
from client_app.node.gate import Gate
from client_app.node.owner_file import OwnerFile
from client_app.node_config import NodeConfig
from client_app.own_site import OwnSite
from client_app.private_site import PrivateSite, site_of
from fpin_core.base.errors import FpinError
from fpin_core.base.machine import device_in_use
from fpin_core.base.money import show
from fpin_core.config.settings import Settings
from fpin_core.data.summaries import samples_to_tell
from fpin_core.protocol.invitation import Invitation
from fpin_core.protocol.member_file import comment_of
from fpin_core.protocol.messages import UNREADABLE_DATA


class Checked(NamedTuple):
    """`lines` are for the log. The `comment` is for the .pub file, if the data could be read."""

    lines: list[str]
    comment: str = ""


def preflight(owner: OwnerFile, invitation: Invitation) -> Checked:
    """The readers take much memory, so they run in a process of their own."""
    config, settings = owner.config, invitation.settings
    config.check_still_private()
    if not Path(config.source).exists():
        raise FpinError(f"{config.source} does not exist.")
    device = settings.changed({"device": config.device}).device
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        lines = [pool.submit(device_in_use, device).result()]
        if settings.task:
            return Checked(
                [*lines, "The data is not checked yet: it is read by the operator's own code."]
            )
        try:
            Gate(owner, invitation).check_encoder(settings)
        except Fault as refusal:
            return Checked([*lines, f"The data is not checked yet. {refusal}"])
        found = pool.submit(_check, config, settings, bool(invitation.data)).result()
        return found._replace(lines=lines + found.lines)


def _check(config: NodeConfig, settings: Settings, is_the_runs: bool) -> Checked:
    try:
        site = site_of(config, settings, hold_out=False)
        samples, lines = _of_a_private(site) if isinstance(site, PrivateSite) else _of_an_open(site)
    except Fault as fault:
        if is_the_runs:
            raise FpinError(str(fault)) from None
        return Checked(
            [f"Notice: the invitation has no data settings, and with the usual ones: {fault}"]
        )
    if not config.cost_function:
        lines += [f"With all of them, the bid is {show(config.bid(1, samples) or 0)}."]
    else:
        config.bid(1, samples)
    if config.privacy:
        if not is_the_runs:  # its one noised count must be of the data as runs will read it
            return Checked([*lines, str(config.privacy.standing())])
        samples = config.privacy.size(lambda: samples)
        lines += [str(config.privacy.standing())]
    return Checked(lines, comment_of(samples, site.commitment(), bool(config.privacy)))


def _of_an_open(site: OwnSite) -> tuple[int, list[str]]:
    manifest = site.store.manifest
    samples, classes = samples_to_tell(manifest, (), hold_out=False), len(manifest.classes)
    labels = f" in {classes} classes" if classes else ", whose labels are amounts"
    notices = [f"Notice: {each}" for each in site.notices()]
    return samples, [*notices, f"{site.config.source} has {samples:,} samples{labels}."]


def _of_a_private(site: PrivateSite) -> tuple[int, list[str]]:
    """Its owner settles a spelling that is in doubt, before the operator can see anything."""
    from fpin_core.data.by_row.source import count_rows, open_rows
    from fpin_core.data.by_row.table import RowTable

    with blamed_on(UNREADABLE_DATA):
        rows = open_rows(site.config.source, site.settings, site.spelling)
    if not count_rows(rows):
        raise Fault(UNREADABLE_DATA, f"{site.config.source} has no sample with a label.")
    for doubt in rows.doubts() if isinstance(rows, RowTable) else ():
        raise FpinError(
            f"A private node cannot let some rows decide how others are read. {doubt} in the "
            "node's file."
        )
    notices = [f"Notice: {each.text}" for each in rows.findings]
    return count_rows(rows), [*notices, f"{site.config.source} has {count_rows(rows):,} samples."]
