import base64
import re
from pathlib import Path
from xml.etree import ElementTree

from nodes import Node, deploy, on
from support import run


def test_a_report_repeats_exactly_and_can_be_drawn_while_the_run_is_going(fpin):
    pages = []

    def draw(entry):
        if entry.round == 2:
            pages.append(Path(fpin("report", "run").strip()).read_text())

    run(on_round=draw)
    pages += [Path(fpin("report", "run").strip()).read_text() for _ in range(2)]
    assert "round 2 of 4" in pages[0]
    assert "round 4 of 4" in pages[1] == pages[2]


def test_a_deployments_report_says_who_failed_and_keeps_names_as_text(fpin):
    nodes = [Node(number) for number in range(3)]
    nodes[0].name, nodes[1].name = "<b>$\\frac{$ \x01 名前", "flaky"
    nodes[1].tamper = on("train", lambda message, reply: [])
    deploy(nodes)
    page = Path(fpin("report", "run").strip()).read_text()
    assert "<td>flaky<td>no reply by the deadline" in page
    assert "<b>$" not in page
    assert "&lt;b&gt;$" in page
    assert "True noise" not in page
    charts = [
        ElementTree.fromstring(base64.b64decode(each))
        for each in re.findall(r"svg\+xml;base64,([^\"]+)", page)
    ]
    assert any("<b>$\\frac{$" in "".join(chart.itertext()) for chart in charts)
