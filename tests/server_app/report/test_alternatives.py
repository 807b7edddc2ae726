"""Was it worth paying for?"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fpin as api
from server_app.report.alternatives import read_alternatives

from nodes import Node, deploy
from support import SMALL, blobs, flags


@pytest.mark.filterwarnings("ignore:These sites share no class")
def test_sites_that_each_lack_classes_lose_to_the_federation_and_the_pool_does_not():
    x, y = blobs(400, classes=4)
    frame = pd.DataFrame(x).assign(label=y, site=np.where(y < 2, "<north>", "south"))
    settings = SMALL | {"samples_per_client": 0, "winners": 2, "rounds": 20, "policy": "fedavg"}
    run = api.run(dataset=frame, client_column="site", validation_samples=40, out="run", **settings)
    found = run.alternatives.set_index("kind")
    assert found.loc["site", "accuracy"].max() <= 0.52 < 0.9 < run.metrics["accuracy"]
    assert found.loc[["pooled", "validation"], "samples"].tolist() == [300, 40]
    assert found.loc["pooled", "accuracy"] > 0.95
    page = Path("run/report.html").read_text()
    assert "beats 2 of 2 sites" in page
    assert "&lt;north&gt; alone" in page


def test_slow_ones_wait_to_be_asked_for_and_stale_ones_are_not_shown(fpin, monkeypatch):
    monkeypatch.setattr("server_app.standalone.MOST_WORK", 0)
    fpin("run", "--out", "run", *flags(clients=14, rounds=1, alternatives="quick"))
    assert "15 more were not trained" in Path("run/report.html").read_text()
    fpin("resume", "run", "--set=alternatives=all")
    assert len(api.open_run("run").alternatives) == 15
    assert "of 14 sites" in Path("run/report.html").read_text()
    fpin("resume", "run", "--set=rounds=2", "--set=alternatives=none")
    assert api.open_run("run").alternatives.empty


def test_a_real_node_trains_alone_only_if_its_owner_offers_and_sends_no_model():
    nodes, parts = [Node(0, **{"train-alone": True}), Node(1), Node(2)], []
    nodes[0].tamper = lambda message, reply: parts.append(set(reply.content)) or [reply]
    grid = deploy(nodes, rounds=6, report=True)
    assert [request.account for _, request in grid.sent if request.alone] == [nodes[0].account]
    assert parts[-1] == {"body"}
    [row] = read_alternatives(Path("run"), 6).rows
    assert row.name == "owner-0"
    assert row.metrics.accuracy > 0.5
    assert row.metrics.log_loss != row.federation.log_loss
