import json
import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from support import blobs, flags

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or shutil.which("google-chrome")
    quiet = ("gpu", "quic", "sync", "background-networking", "component-update")
    arguments = ["--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet)]
    arguments += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"]
    for argument in arguments + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def visit(browser, page):
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get(address := Path(page).absolute().as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {
        e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"
    }
    assert {url for url in asked if not url.startswith("data:")} == {address}
    assert browser.execute_script("return [...document.images].every(each => each.naturalWidth)")


def test_the_pages_open_offline_with_no_errors_and_show_names_as_text(fpin, browser):
    x, y = blobs(200, spread=1.5)
    rows = [
        f"{x[n, 0]},{x[n, 1]},<i>{y[n]},{[HOSTILE, '<script>', 'plain'][n % 3]}" for n in range(200)
    ]
    Path("t.csv").write_text("\n".join(["a,b,label,site", *rows]))
    fpin("run", "--out", "run", *flags(dataset="t.csv", client_column="site", winners=2))
    visit(browser, "run/report.html")

    def names():
        return [
            each.text
            for each in browser.find_elements(By.TAG_NAME, "summary")
            if each.is_displayed()
        ]

    assert sorted(names()) == ["<script>", HOSTILE, "plain"]
    assert len(browser.find_elements(By.TAG_NAME, "img")) >= 6
    browser.find_element(By.XPATH, "//button[.='Paid']").click()
    paid = [
        float(cell.text)
        for cell in browser.find_elements(By.CSS_SELECTOR, "#clients td:last-child")
    ]
    assert paid == sorted(paid, reverse=True)
    browser.find_element(By.ID, "find").send_keys("alert")
    assert names() == [HOSTILE]
    browser.find_element(By.CSS_SELECTOR, "tr:not([hidden]) summary").click()
    assert "A trial, paid its bid" in browser.find_element(By.ID, "clients").text

    fpin("labels", "run", "--account", HOSTILE)
    visit(browser, next(Path("run/nodes").rglob("labels.html")))
    assert "Labelled <i>" in browser.find_element(By.CLASS_NAME, "cards").text
    assert browser.get_log("browser") == []
