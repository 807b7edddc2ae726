import hashlib
import json
from pathlib import Path

import pytest


def test_the_default_run_learns_digits_and_leaves_a_whole_folder(fpin):
    shown = fpin("run", "--out", "run", "--set", "workers=1")
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["accuracy"] > 0.8
    assert (summary["rounds"], len(summary["clients"])) == (30, 40)
    assert sum(client["times_selected"] for client in summary["clients"]) == 40 + 29 * 8
    assert summary["total_paid"] == pytest.approx(sum(c["paid"] for c in summary["clients"]))
    assert summary["model_sha256"] == hashlib.sha256(Path("run/model.pt").read_bytes()).hexdigest()
    assert {"settings.toml", "ledger.sqlite", "report.html"} <= {
        p.name for p in Path("run").iterdir()
    }
    assert f"accuracy {summary['accuracy']:.1%}" in shown
    assert "client-39" in shown
