"""The report in headless Chromium."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from labelgraph import BinaryRelevance, ClassifierChain, HierarchyForest
from labelgraph.plot.report import report

NAMES = [
    "</script><script>window.ran = 1</script>",
    "<img src=x onerror='window.ran = 1'>",
    "R&amp;D \"a\" 'b' <!--",
    "$x^2$ {{ 7 * 7 }} ${1}",
    "海洋与沙滩",
    "abcdefghij" * 8,
    *(f"tag {number}" for number in range(14)),
]
rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
Y = pd.DataFrame(X @ rng.normal(size=(3, 20)) + rng.normal(size=(60, 20)) > 0.5, columns=NAMES)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        give_up = pytest.fail if os.environ.get("LABELGRAPH_REQUIRE_BROWSER") else pytest.skip
        give_up("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture(scope="module")
def model():
    return ClassifierChain().fit(X, Y)


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    row_names = [NAMES[0]] * len(X)
    return report(model, X, Y, path, title=NAMES[1], row_names=row_names, engines=["greedy"])


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page asks for anything else, or logs anything."""
    page, requests, opened, messages = browser.new_page(offline=True), [], [], []
    page.set_default_timeout(10_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)

    def go_to(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield go_to
    page.close()
    assert requests == opened
    assert messages == []


def place_of(page, label):
    return page.evaluate("onScreen", label)


def drawn_edges(page):
    return page.evaluate("edges.get().map(({ from, to }) => [from, to])")


def test_click_search_slider_and_zoom(visit, model, path):
    page, couplings = visit(path), model.couplings()

    page.locator("#canvas").click(position=place_of(page, 4))
    expect(page.locator("#panel h3").first).to_have_text(NAMES[4])
    own = couplings[(couplings["source"] == NAMES[4]) | (couplings["target"] == NAMES[4])]
    others = own["source"].where(own["source"] != NAMES[4], own["target"]).tolist()
    assert page.locator(".neighbours button").all_text_contents() == others[:15]
    recall = model.predict(X)[Y[NAMES[4]], 4].mean()
    expect(page.locator(".metrics")).to_contain_text(f"Recall{recall:.3f}")

    page.fill("#search", "TAG 1")
    found = page.locator(".matches button").all_text_contents()
    assert found[0] == "tag 1" and sorted(found[1:]) == [f"tag {n}" for n in range(10, 14)]
    page.press("#search", "Enter")
    expect(page.locator("#panel h3").first).to_have_text("tag 1")
    page.fill("#search", "(no such")
    expect(page.locator("#panel h3")).to_have_text("0 matches")

    page.click("#reset")
    assert len(drawn_edges(page)) == 30
    page.fill("#strength", "187")
    strongest = couplings[["source", "target"]][:3].map(NAMES.index).to_numpy().tolist()
    assert drawn_edges(page) == strongest
    cut = couplings["strength"][2]
    expect(page.locator("#shown")).to_have_text(f"3 of 190 edges, strength ≥ {cut:.2f}")

    scale = page.evaluate("network.getScale()")
    page.click("#zoom-in")
    assert page.evaluate("network.getScale()") == pytest.approx(1.5 * scale)
    page.hover("#canvas")
    page.mouse.wheel(0, -100)
    with_wheel = page.evaluate("new Promise(requestAnimationFrame).then(() => network.getScale())")
    assert with_wheel > 1.51 * scale

    page.click("th[data-key=f1] button")
    scores = page.locator("#labels td:nth-child(6)").all_text_contents()
    assert scores == sorted(scores, reverse=True)


def test_names_stay_text_and_fit_a_narrow_screen(visit, path):
    page = visit(path)
    assert page.title() == page.inner_text("h1") == NAMES[1]
    assert sorted(page.locator("#labels button.label").all_text_contents()) == sorted(NAMES)
    assert page.locator(".error bdi").first.text_content() == NAMES[0]
    for label, name in enumerate(NAMES[:6]):
        page.locator("#canvas").hover(position=place_of(page, label))
        assert page.get_attribute("#canvas", "title") == name
    cell = page.locator('.observed [data-cell^="0 2 "]')
    cell.hover()
    correlation = Y.corr().iloc[0, 2]
    assert cell.get_attribute("title") == f"{NAMES[0]}\n{NAMES[2]}\ncorrelation {correlation:.2f}"
    assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [
        None,
        0,
        3,
    ]
    policy = page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    assert policy.startswith("default-src 'none'; script-src 'sha256-")

    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 360)


def test_one_label_and_no_edges(visit, tmp_path):
    only = Y[["tag 0"]]
    page = visit(report(BinaryRelevance().fit(X, only), X, only, tmp_path / "a.html", engines=[]))
    page.locator("#canvas").click(position=place_of(page, 0))
    expect(page.locator("#panel h3")).to_have_text(["tag 0", "No neighbours"])


def test_a_group_of_a_taxonomy_lists_its_parent_and_children(visit, tmp_path):
    hierarchy, some = {"tag 0": {NAMES[1]: ["tag 1", "tag 2"]}}, Y[NAMES[6:9]]
    model = HierarchyForest(hierarchy=hierarchy, n_estimators=3).fit(X, some)
    page = visit(report(model, X, some, tmp_path / "report.html", engines=[]))
    page.fill("#search", "onerror")
    page.press("#search", "Enter")
    rows = page.locator("#panel .neighbours tr").all_text_contents()
    assert sorted(rows) == ["tag 0parent", "tag 1child", "tag 2child"]
