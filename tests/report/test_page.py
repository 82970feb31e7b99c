"""The report, in a browser."""

import math
import os
import shutil

import attrs
import pytest
from playwright.sync_api import sync_playwright

import statesearch as ss
from statesearch.report import write_report
from tests.analysis.tables import signal

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
HOSTILE = "</script><img src=x>"


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and afterwards checks that it logged nothing and asked for nothing."""
    page, path = browser.new_page(), tmp_path / "report.html"
    messages, requests = [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(found, **keywords):
        write_report(found, path, **keywords)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert messages == []
    assert requests == [path.as_uri()]


@pytest.fixture(scope="module")
def wine():
    return ss.assess("wine", "sfs", max_size=4)


def listed(page):
    return page.locator("#state li").all_inner_texts()


def test_the_page_gives_the_verdict_the_charts_and_the_settings(visit, wine):
    page = visit(wine, command="statesearch select wine")
    assert page.inner_text(".verdict") == wine.verdict
    assert f"{wine.score:.3f} ± {wine.error:.3f}" in page.inner_text(".scores")
    assert page.locator("#sizes .point").count() == 2 * 4
    assert page.locator("#progress .line").is_visible()
    assert page.locator("#stability .bar").count() == len(wine.frequencies)
    assert page.locator("#reasons tr").count() == 1 + len(wine.result.features)
    for expected in ("statesearch select wine", "sfs", "max_size\t4", "seed\t0", "numpy"):
        assert expected in page.inner_text("#repeat")


def test_pointing_at_a_state_shows_its_features_and_score(visit, wine):
    page, result = visit(wine), wine.result
    assert listed(page) == result.features
    worst_pair = min(state for state in result.states if state.size == 2)
    page.locator(".node").nth(13 + 12).hover(force=True)
    assert listed(page) == result.names_of(worst_pair.subset)
    assert page.inner_text("#state h3") == f"accuracy {worst_pair.score:.4g}"


def test_the_arrow_keys_walk_the_graph(visit, wine):
    page = visit(wine)
    page.press("#graph", "ArrowLeft")
    assert listed(page) == wine.result.names_of(wine.result.path[-2].subset)
    page.press("#graph", "ArrowDown")
    size = len(wine.result.subset) - 1
    runner_up = sorted(state for state in wine.result.states if state.size == size)[-2]
    assert listed(page) == wine.result.names_of(runner_up.subset)


def test_stepping_replays_the_expansions(visit, wine):
    page = visit(wine)
    shown = page.locator(".node:visible")
    page.click("#forward")
    assert page.inner_text("#step-text").startswith("Expansion 1 of 4: 13 children")
    assert shown.count() == 1 + 13
    page.click("#forward")
    assert (shown.count(), page.locator(".edge.active").count()) == (1 + 13 + 12, 12)
    assert listed(page) == ["flavanoids"]
    page.click("#back")
    assert shown.count() == 1 + 13
    page.fill("#step", "2")
    assert listed(page) == ["flavanoids", "color_intensity"]
    page.click("#whole")
    assert shown.count() == 1 + wine.result.n_evaluations


def test_users_text_stays_text(visit):
    names = (ss.Feature(HOSTILE), ss.Feature("<!--<script> $data \ud800"), ss.Feature("c"))
    data = attrs.evolve(signal(n_features=3), features=names, classes=(HOSTILE, "b"), name=HOSTILE)
    page = visit(ss.assess(data), command=HOSTILE)
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert HOSTILE in listed(page)
    assert HOSTILE in page.title()
    for part in ("#features", "#summary", "#graph", "#reasons", "#stability", "#repeat"):
        assert HOSTILE in page.text_content(part)


def test_a_hundred_thousand_states_make_a_small_page(visit, tmp_path):
    def rugged(subset):
        return sum(math.sin(7 * at) for at in subset) + math.sin(sum(at * at for at in subset))

    result = ss.maximize(rugged, 60, "best-first:patience=100000", max_evaluations=100_000)
    page = visit(result)
    assert (tmp_path / "report.html").stat().st_size < 500_000
    assert "of 100,000 states" in page.inner_text("#extent")
    assert 100 < page.locator(".node").count() < 1600
    assert listed(page) == result.features
    page.click("#forward")
    assert "60 children" in page.inner_text("#step-text")


@pytest.mark.parametrize("score", [0, -math.inf])
def test_a_search_of_one_state_and_no_expansions_is_drawn(visit, score):
    page = visit(ss.maximize(lambda _: score, 1, "random"))
    assert listed(page) == ["x0"]
    assert page.is_hidden("#stepper")
    assert page.is_hidden("#stability")
