"""The report in headless Chromium, as the command writes it."""

import os
import re
import shutil
import zlib
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from labelgraph import HierarchyForest, load
from labelgraph.cli import main
from labelgraph.plot.report import report

MARKUP = "</script><img src=x onerror='window.ran = 1'> R&amp;D <!-- {{ 7 * 7 }}"
NAMES = [MARKUP, "海洋与沙滩", "abcdefghij" * 8, *(f"tag {number}" for number in range(15))]
N_ROWS = 400
DOTS = """() => [0, 1]
    .map(id => document.querySelector(`circle[data-label='${id}']`))
    .map(dot => [+dot.getAttribute('cx'), +dot.getAttribute('cy')])"""


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        give_up = pytest.fail if os.environ.get("LABELGRAPH_REQUIRE_BROWSER") else pytest.skip
        give_up("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture(scope="module")
def table():
    """Three pairs of rarer labels go together, and a text gives the first label away."""
    rng = np.random.default_rng(0)
    Y = rng.random((N_ROWS, len(NAMES))) < np.where(np.arange(len(NAMES)) < 6, 0.15, 0.3)
    Y[:, 1:6:2] = Y[:, 0:6:2] ^ (rng.random((N_ROWS, 3)) < [0.01, 0.04, 0.08])
    texts = [f"{MARKUP} {'sea' if on else 'land'} {row}" for row, on in enumerate(Y[:, 6])]
    columns = {"id": [f"<b>{7 * row}" for row in range(N_ROWS)], "text": texts}
    return pd.DataFrame(columns).join(pd.DataFrame(Y.astype(int), columns=NAMES))


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    """The report is on held-out rows, whose positions are not their numbers in the file."""
    folder = tmp_path_factory.mktemp("report")
    data, model, page = (str(folder / name) for name in ("data.csv", "model.lg", "report.html"))
    table.to_csv(data, index=False)
    options = ["--labels", "-18", "--hold-out", "0.1", "--method", "CRF(graph=tree, C=10)"]
    assert main(["fit", data, *options, "-o", model]) == 0
    options = ["--show-texts", "--errors", "3", "--title", MARKUP]
    with pytest.MonkeyPatch.context() as patch:  # each engine takes its time
        patch.setattr("labelgraph.plot.report.sections.engines.ENGINES", ["greedy"])
        assert main(["report", model, data, *options, "-o", page]) == 0
    return folder


@contextmanager
def opened(browser, path):
    """Open a file. It is a failure if the page asks for anything else, or logs anything."""
    page, requests, messages = browser.new_page(offline=True, has_touch=True), [], []
    page.set_default_timeout(10_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(error))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert (requests, messages) == ([path.as_uri()], [])


@pytest.fixture(scope="module")
def page(browser, folder):
    with opened(browser, folder / "report.html") as page:
        yield page


def texts_of(page, selector):
    return page.locator(selector).all_text_contents()


def dots(page):
    """Return where the first two labels are drawn."""
    return np.array(page.evaluate(f"({DOTS})()"))


def scrolled(page):
    return page.evaluate("scrollY")


def test_texts_with_markup_stay_text(page):
    assert page.title() == page.inner_text("h1") == MARKUP
    assert sorted(texts_of(page, "#labels button.label")) == sorted(NAMES)
    assert sorted(texts_of(page, "#canvas title")) == sorted(NAMES)
    assert all(text.startswith(MARKUP) for text in texts_of(page, ".passage"))
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    policy = page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    assert policy.startswith("default-src 'none'; script-src 'sha256-")


def test_row_numbers_agree_with_the_commands(page, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert main(["predict", "model.lg", "data.csv", "-o", "out.csv"]) == 0
    numbers = np.array([int(text.split()[1]) for text in texts_of(page, ".error .row")])
    rows = pd.read_csv("out.csv").iloc[numbers - 1]
    assert len(rows) == 3 and texts_of(page, ".error .name") == rows["id"].tolist()
    assert texts_of(page, ".passage") == rows["text"].tolist()
    assert texts_of(page, ".confidence") == [f"{each:.3g}" for each in rows["probability"]]
    assert main([*page.inner_text("#follow-up").split()[1:], "--label", "tag 3"]) == 0
    assert f"{rows['text'].iloc[0]} " in " ".join(capsys.readouterr().out.split())


def test_print_has_every_label_and_error_and_coloured_maps(page):
    count_shown = "all => all.filter(each => each.checkVisibility()).length"
    assert page.eval_on_selector_all("#labels tbody tr", count_shown) < len(NAMES)
    page.emulate_media(color_scheme="dark")
    paper = "getComputedStyle(document.body).backgroundColor"
    assert max(map(int, re.findall(r"\d+", page.evaluate(paper)))) < 50
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    assert page.eval_on_selector_all("#labels tbody tr", count_shown) == len(NAMES)
    assert page.eval_on_selector_all(".error .best", count_shown) == 3 * 5
    is_cut = "each => each.scrollHeight > each.clientHeight + 4"
    assert not page.eval_on_selector_all("#labels *, #errors *", f"all => all.some({is_cut})")

    cell = page.locator(".observed .attracts.dot").first
    colour = re.findall(r"[\d.]+", cell.evaluate("cell => getComputedStyle(cell).backgroundColor"))
    # By default a browser prints no backgrounds.
    streams = re.findall(rb"FlateDecode[^>]*>> stream\n(.*?)\nendstream", page.pdf(), re.DOTALL)
    fills = re.findall(rb"([\d.]+) ([\d.]+) ([\d.]+) rg", b"".join(map(zlib.decompress, streams)))
    page.emulate_media(media="screen", color_scheme="light")
    distances = np.abs(np.array(fills, float) - np.array(colour, float)).max(axis=1)
    assert np.ptp(np.array(colour, float)) > 0.2 and distances.min() < 0.005
    assert len(set(fills)) > 30


def test_the_slider_names_the_labels_of_the_edges_that_it_picks(page, folder):
    couplings = load(folder / "model.lg")[-1].couplings()
    first = couplings.loc[couplings["residual"].abs().idxmax()]
    page.fill("#strength", str(int(page.get_attribute("#strength", "max")) - 1))
    named = page.eval_on_selector_all(
        "#names text:not(.faded)", "all => all.map(each => +each.dataset.label)"
    )
    assert {NAMES[label] for label in named} == {first["source"], first["target"]}
    assert page.locator("#edges path").count() == 1
    assert texts_of(page, ".strongest td")[1] == f"{first['residual']:+.2f}"
    page.fill("#strength", "0")


def test_the_keyboard_reaches_everything(page):
    page.focus("#strength")
    page.keyboard.press("Tab")
    before, top = dots(page), scrolled(page)
    page.keyboard.press("ArrowDown")
    assert dots(page) - before == pytest.approx(np.array([[0, -60]] * 2)) and scrolled(page) == top
    page.keyboard.press("-")
    assert np.diff(dots(page), axis=0) == pytest.approx(np.diff(before, axis=0) / 1.5)
    page.keyboard.press("0")
    assert dots(page) == pytest.approx(before)

    page.fill("#search", "TAG 1")
    assert texts_of(page, ".matches button")[0] == "tag 1"
    page.keyboard.press("Enter")
    assert texts_of(page, "#panel h3")[0] == "tag 1"
    page.press(".neighbours button", "Enter")
    assert texts_of(page, "#panel h3")[0] == "tag 2"
    assert page.evaluate("document.activeElement.id") == "panel"

    page.press("th[data-key=rows] button", "Enter")
    counts = list(map(int, texts_of(page, "#labels td:nth-child(3)")))
    assert len(set(counts)) > 3 and counts == sorted(counts)
    page.press(".observed", "ArrowRight")
    first, second = map(int, page.get_attribute(".observed", "data-columns").split()[:2])
    assert texts_of(page, "figure output")[0].startswith(f"{NAMES[first]} with {NAMES[second]}: ")


def test_the_wheel_scrolls_the_page_unless_control_is_held(page):
    page.press("#reset", "Enter")
    page.hover("#canvas")
    before, top = dots(page), scrolled(page)
    page.mouse.wheel(0, 30)
    page.wait_for_function("top => scrollY > top", arg=top)
    assert dots(page) == pytest.approx(before)
    page.keyboard.down("Control")
    page.mouse.wheel(0, 30)
    page.keyboard.up("Control")
    page.wait_for_function(f"x => ({DOTS})()[0][0] != x", arg=before[0, 0])


def test_a_phone_shows_every_number_and_one_finger_scrolls(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.evaluate("new Promise(requestAnimationFrame).then(() => byId('canvas').scrollIntoView())")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    is_hidden = "td => td.getBoundingClientRect().right > 320 || td.scrollWidth > td.clientWidth"
    assert page.eval_on_selector_all("td", f"all => all.filter({is_hidden}).length") == 0

    session = page.context.new_cdp_session(page)

    def touch(*steps):
        for kind, places in zip(["Start", "Move", "Move", "End"], [*steps, []], strict=True):
            points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(places)]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )

    before, top = dots(page), scrolled(page)
    touch(*([(160 - half, 200), (160 + half, 200)] for half in (100, 75, 50)))
    assert np.diff(dots(page), axis=0) == pytest.approx(np.diff(before, axis=0) / 2)
    assert scrolled(page) == top
    page.tap("#canvas", position=dict(zip("xy", dots(page)[1], strict=True)))
    assert texts_of(page, "#panel h3")[0] == NAMES[1]
    before, top = dots(page), scrolled(page)
    touch(*([(160, y)] for y in (300, 250, 200)))
    page.wait_for_function("top => scrollY > top", arg=top)
    assert dots(page) == pytest.approx(before)


def test_a_group_of_a_taxonomy_lists_its_parent_and_children(browser, table, tmp_path):
    hierarchy, Y = {"tag 0": {MARKUP: ["tag 1", "tag 2"]}}, table[NAMES[3:6]][:30]
    model = HierarchyForest(hierarchy=hierarchy, n_estimators=1).fit(Y.to_numpy(), Y)
    path = report(model, Y.to_numpy(), Y, tmp_path / "report.html", engines=[], n_errors=0)
    with opened(browser, path) as page:
        page.dispatch_event("circle.group", "pointerdown", {"isPrimary": True})
        page.dispatch_event("circle.group", "pointerup")
        rows = texts_of(page, "#panel .neighbours tr")
    assert sorted(rows) == ["tag 0parent", "tag 1child", "tag 2child"]
