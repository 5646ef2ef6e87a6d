import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import files
from support.made_up import EPOCH_US, HOSTILE_NAMES, node, stats
from support.running import cli

from tfwire import analysis

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.one_backend]
PLOT = "Bokeh.index.roots.find(view => document.getElementById('%s').contains(view.el)).model"


@pytest.fixture
def show(tmp_path):
    """Opens a report offline, and fails on any error or request."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_context(
            offline=True, viewport={"width": 1200, "height": 2400}
        ).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("file:", "data:")) or problems.append(request.url)
            ),
        )

        def open_report(source, charts=3):
            analysis.report(source, tmp_path / "report.html")
            page.goto((tmp_path / "report.html").as_uri())
            page.wait_for_function(f"Bokeh.documents.filter(d => d.is_idle).length == {charts}")
            return page

        yield open_report
        browser.close()
    assert problems == []


@pytest.mark.browser
def test_the_page_draws_and_zooms(show):
    page = show(files.CONVNET)
    assert all(
        text in page.inner_text("body")
        for text in ("54.3 MiB", "Conv2DBackpropInput", "critical path")
    )
    colors = page.evaluate(PLOT % "timeline" + ".renderers[0].data_source.data.color")
    assert (len(colors), colors.count("#d1342f")) == (
        619,
        len(analysis.critical_path(files.CONVNET).path),
    )
    span, box = (
        f"(r => r.end - r.start)({PLOT % 'timeline'}.x_range)",
        page.locator("#timeline").bounding_box(),
    )
    before = page.evaluate(span)
    page.mouse.move(box["x"] + 300, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 80, steps=5)
    page.mouse.up()
    page.wait_for_function(f"{span} < {before / 2}")


@pytest.mark.browser
@pytest.mark.parametrize("name", HOSTILE_NAMES[:2] + HOSTILE_NAMES[-1:])
def test_names_stay_text(show, name):
    memory = [
        {
            "allocator_name": name,
            "allocation_records": [{"alloc_micros": EPOCH_US, "alloc_bytes": 8}],
        }
    ]
    page = show(stats(node(name, 0, 100, memory=memory), device=f"{name}/device:CPU:0"))
    assert f"{name} on {name}/device:CPU:0" in page.inner_text("body")
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + 500, box["y"] + 90, steps=3)
    page.locator(".bk-tooltip-row-value").filter(has_text=name).first.wait_for(timeout=20_000)
    assert page.evaluate("window.owned") is None


def test_ten_thousand_steps_make_a_small_page(write, tmp_path):
    path = write(
        "steps", files.tfrecord(*(stats(node("a", 0, 10 + index % 7)) for index in range(10_000)))
    )
    cli("report", path, "-o", tmp_path / "many.html")
    cli("report", path, "--step", 0, "-o", tmp_path / "one.html")
    assert "10,000" in (tmp_path / "many.html").read_text()
    assert (tmp_path / "many.html").stat().st_size < (tmp_path / "one.html").stat().st_size + 50_000
