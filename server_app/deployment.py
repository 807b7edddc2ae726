"""Real nodes, which describe their data and keep it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flwr.serverapp import Grid

from fpin_core.base.errors import FpinError, listed
from fpin_core.config.settings import Settings
from fpin_core.data import checks
from fpin_core.data.agreement import agree, objective_among
from fpin_core.data.evidence import Summaries, summaries_of
from fpin_core.data.findings import Finding, refuse_problems
from fpin_core.data.labels import asked_objective
from fpin_core.data.overview import Overview
from fpin_core.data.schema import Manifest, Schema
from fpin_core.data.spelling import class_places
from fpin_core.ledger.ledger import Ledger
from fpin_core.protocol.messages import DESCRIBE, Description
from server_app.earlier import Earlier
from server_app.environment import MAY_HAVE_SEEN, Environment, private_notice
from server_app.report.alternatives import Alternatives
from server_app.standalone import on_nodes
from strategies import PaidFederation
from strategies.policies import policy_class
from strategies.round.market import DECLINED, described
from strategies.transport.broadcast import EXHAUSTED, Broadcast, Sender
from strategies.transport.replies import Unusable
from strategies.transport.roster import Member, Roster


class Deployment(Environment):
    def __init__(self, settings: Settings, out: Path) -> None:
        super().__init__(settings.decided(None), out)
        self.roster = Roster()

    def follow(self, earlier: Earlier, overview: Overview) -> None:
        if earlier.secret:
            self.roster.new_secret = earlier.secret
        if not self.settings.test_data:
            overview.findings.append(Finding(MAY_HAVE_SEEN))

    def check_resumable(self, facts: dict[str, Any]) -> None:
        if facts["simulated"]:
            raise FpinError(f"{self.out} holds a simulation, which real nodes cannot go on with.")

    def describe(
        self, grid: Grid, overview: Overview, own: Manifest | None, agreed: Schema | None
    ) -> str:
        refuse_problems(overview.findings)  # before waiting for any node
        if (settings := self.settings).true_label_column:
            raise FpinError("true-label-column is for simulations: real nodes know no truth.")
        if settings.epsilon < math.inf:
            raise FpinError(
                "epsilon is for simulations: a real node's privacy is set by its owner, in the "
                "node's own settings."
            )
        if policy_class(settings).hidden_validation and not settings.test_data:
            raise FpinError(
                f"{settings.policy} judges models on labelled samples that only the server has. "
                "Set test-data to a file of them, about 400 or more. If you have none, set "
                "policy to fpin-plus, which trusts its nodes."
            )
        members, optional = self.roster.members(grid, settings), bool(own or agreed)
        objective = agreed.objective if agreed else asked_objective(settings)
        answers, silent = self._descriptions(grid, members, objective)
        manifests = [each.manifest for each in answers.values() if each.manifest]
        objective = objective or objective_among(manifests, own)
        if any(each.objective != objective for each in manifests):
            answers, silent = self._descriptions(grid, members, objective)
        self.by_name: dict[str, Manifest] = {}
        self.holding_out = set[str]()
        if not (answers or optional):
            raise FpinError(
                f"No node could describe its data: {listed(sorted(silent))}. Their logs say more."
            )
        if silent:
            notice = f"These nodes did not describe their data: {listed(sorted(silent))}."
            overview.findings.append(Finding(f"{notice} Their logs say more."))
        private = []
        for account in sorted(answers):
            name = members[account].label
            if manifest := answers[account].manifest:
                name = f"{name} ({account})" if name in self.by_name else name
                self.by_name[name] = manifest
                if answers[account].trains_alone or not settings.test_data:
                    self.holding_out.add(name)
            else:
                private.append(name)
        if private and not (self.by_name or optional):
            raise FpinError(
                "Private nodes neither describe their data nor score a model, and all of these "
                f"are private: {listed(private)}. Give the server test-data."
            )
        if private:
            notice = f"These nodes are private, and are not counted: {listed(private)}."
            overview.findings.append(Finding(f"{notice} {private_notice(settings)}"))
        self.volunteers = {account for account in answers if answers[account].trains_alone}
        self.manifests = list(self.by_name.values())
        return objective

    def _descriptions(
        self, grid: Grid, members: Mapping[str, Member], objective: str
    ) -> tuple[dict[str, Description], list[str]]:
        """By account. The list names the nodes that gave none, and why."""
        sender = Sender(
            self.roster, "", self.roster.settings_to_send(self.settings, objective), True
        )
        question = Broadcast(sender, DESCRIBE, 0, self.settings.train_deadline)  # it may decode
        answers, silent = {}, []
        for account, member in members.items():
            question.ask(account, member)
        for answer in question.send(grid):
            try:
                reply = answer.body(Description)
                if reply.manifest and objective not in ("", reply.manifest.objective):
                    raise Unusable(f"its labels are not {objective}")
                answers[answer.account] = reply
            except Unusable as reason:
                silent.append(f"{members[answer.account].label} ({reason})")
        return answers, silent

    def agree(self, own: Manifest | None) -> Schema:
        return agree(self.manifests, self.settings, own)

    def count(self, schema: Schema, overview: Overview, resumed: bool) -> None:
        tests = []
        for name, manifest in self.by_name.items():
            overview.findings += checks.unknown_classes(name, manifest, schema, stop=False)
            counts = np.zeros((schema.outputs + 1, 2), dtype=int)
            by_split = np.array(manifest.counts(name in self.holding_out), int).T
            places = [0] if schema.amount else class_places(manifest.classes, schema.classes)
            np.add.at(counts, places, by_split)
            overview.sites[name] = counts[:-1, 0].tolist()
            tests.append(counts[:-1, 1])
        self.sites = {name: summaries_of(each, schema) for name, each in self.by_name.items()}
        overview.findings += checks.unlike_the_others(self.by_name, schema)
        if tests and not resumed:
            overview.splits["train"] = np.sum(list(overview.sites.values()), axis=0).tolist()
            overview.splits["test"] = np.sum(tests, axis=0).tolist()

    def sketches(self, schema: Schema) -> list[Summaries]:
        return list(self.sites.values())

    def check_turnout(self, ledger: Ledger) -> None:
        """A node that is connected but cannot work is not what `min-nodes` asked for."""
        last, labels, absences = ledger.last_round().round, ledger.labels(), ledger.absences()
        able = {bid.account for round in range(1, last + 1) for bid in ledger.bids(round)}
        able |= {each.account for each in absences if each.cause in (DECLINED, EXHAUSTED)}
        unable = {each.account: each for each in absences if each.account not in able}
        if unable and len(able) < self.settings.min_nodes:
            raise FpinError(
                f"Only {len(able)} nodes ever answered a call for bids, but min-nodes is "
                f"{self.settings.min_nodes}. These did not: {described(unable.values(), labels)}. "
                f"The model and the books of the others are in {self.out}."
            )

    def train_alone(self, grid: Grid, strategy: PaidFederation, found: Alternatives) -> None:
        on_nodes(grid, strategy, self.volunteers, found)
