"""`diff -o page.html`."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.files import AFTER, BEFORE, tfrecord, trace_event
from support.made_up import HOSTILE_NAMES, node, stats
from support.running import cli

from tfwire import analysis
from tfwire._display import inert

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.one_backend


def run(names, time, steps=10, tag="t"):
    def step(index):
        rows = (node(name, index * 9000 + at, time) for at, name in enumerate(names))
        return stats(*(node(name, index * 9000) for name in "abcdefghij"), *rows)

    return tfrecord(*(trace_event(step(index), index, tag) for index in range(steps)))


def test_the_page_is_written_beside_the_verdict(tmp_path):
    path = tmp_path / "page.html"
    assert cli("diff", BEFORE, AFTER, "-o", path, status=1).out.startswith("Regression: stem/pool")
    assert "Regression: stem/pool" in path.read_text() and "<script" not in path.read_text()
    source = shutil.copy(BEFORE, tmp_path)
    cli("diff", source, AFTER, "-o", source, status=2)
    assert analysis.diff(source, BEFORE).verdict == "no regression"


def test_the_page_stays_small(tmp_path):
    many = [f"n{index}" for index in range(2000)]
    analysis.diff(run([], 1, 3000), run(many, 100, 3), output=tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 100_000


@pytest.mark.browser
@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_it_works_offline_and_names_stay_text(tmp_path):
    path, requests = tmp_path / "page.html", []
    before, after = (
        [run([f"{scope}/x", *HOSTILE_NAMES], time, tag=tag) for tag in HOSTILE_NAMES[:2]]
        for scope, time in (("<b>old", 1), ("<b>new", 900))
    )
    analysis.diff([*before, run([], 1, tag="gone")], after, output=path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        text, foreign = page.inner_text("body"), page.locator("script, img, b").count()
        bars = page.locator("svg path.after").count()
        browser.close()
    assert (requests, foreign, bars) == ([path.as_uri()], 0, 20)
    assert all(name in text for name in ("<b>old", "<b>new", *map(inert, HOSTILE_NAMES[:2])))
