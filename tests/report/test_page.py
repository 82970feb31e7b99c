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
CLIPPED = """[...document.querySelectorAll("main *")].filter((it) => {
    if (!it.checkVisibility()) return false;
    if (!it.ownerSVGElement) return it.clientWidth && it.scrollWidth > it.clientWidth + 1
        || getComputedStyle(it).overflowY !== "visible" && it.scrollHeight > it.clientHeight + 1;
    const [a, b] = [it, it.ownerSVGElement].map((each) => each.getBoundingClientRect());
    return a.width && (a.left < b.left - 1 || a.right > b.right + 3 || a.top < b.top - 1);
}).map((it) => it.outerHTML.slice(0, 120))"""
SMALLEST_CHART_TEXT = """Math.min(...[...document.querySelectorAll("svg text")].map((it) =>
    parseFloat(getComputedStyle(it).fontSize) * it.ownerSVGElement.getScreenCTM().a))"""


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


@pytest.fixture(scope="module")
def wide():
    """A backward search that keeps 42 or more of 70 features, whose long names nearly agree."""
    names = [f"customer_average_monthly_spend_{at:02}_in_us_cents" for at in range(70)]
    data = attrs.evolve(signal(n_features=70), features=tuple(map(ss.Feature, names)))
    return ss.assess(data, "rfe:step=0.1", "lda", min_size=42, folds=3)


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
    assert page.inner_text("#state .score") == (
        f"search's own accuracy (optimistic): {worst_pair.score:.4g}"
    )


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
    page = visit(ss.assess(data, "sfs", min_size=2), command=HOSTILE)
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert HOSTILE in listed(page)
    assert HOSTILE in page.title()
    for part in (
        "#features",
        "#summary",
        "#by-size",
        "#graph",
        "#reasons",
        "#stability",
        "#repeat",
    ):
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
    assert "60 children, " in page.inner_text("#step-text")
    page.click("#whole")
    assert "the others are of states that are not drawn" in page.inner_text("#step-text")


@pytest.mark.parametrize("score", [0, -math.inf])
def test_a_search_of_one_state_and_no_expansions_is_drawn(visit, score):
    page = visit(ss.maximize(lambda _: score, 1, "random"))
    assert listed(page) == ["x0"]
    assert page.is_hidden("#stepper")
    assert page.is_hidden("#stability")


def test_the_headline_is_drawn_on_the_size_chart(visit, wine):
    page = visit(wine)
    assert f"held out, the selection: {wine.score:.3f}" in page.inner_text("#sizes .legend")
    diamond, level = (page.locator(it).bounding_box() for it in (".diamond", ".level.all_features"))
    assert (diamond["y"] + diamond["height"] / 2 > level["y"]) == (wine.score < wine.all_features)


def test_each_size_is_listed_with_the_answer_and_the_recommended_one_marked(visit, wine):
    rows, result = visit(wine).locator("#by-size tbody tr").all_inner_texts(), wine.result
    for row, (size, state) in zip(rows, result.by_size.items(), strict=True):
        assert row.endswith(", ".join(result.names_of(state.subset)))
        assert ("the answer" in row) == (state.subset == result.subset)
        assert ("recommended" in row) == (size == min(wine.sufficient_size, result.size))
        assert ("\N{BLACK CIRCLE}" in row) == (state in result.front)


def test_a_click_pins_a_state_so_that_its_names_can_be_copied(visit, wine):
    page = visit(wine)
    page.locator(".node").nth(13 + 12).click(force=True)
    pinned = listed(page)
    page.locator(".node").nth(1).hover(force=True)
    page.click("#state li")
    assert page.evaluate("getSelection().toString()").split() == pinned != ["flavanoids"]
    page.press("#graph", "Escape")
    page.locator(".node").nth(1).hover(force=True)
    assert listed(page) == ["flavanoids"]


def test_the_keyboard_keeps_its_focus_on_a_button_that_has_nothing_left_to_do(visit, wine):
    page = visit(wine)
    for button in ("back", "whole"):
        page.focus(f"#{button}")
        for _ in range(6):
            page.keyboard.press("Enter")
        assert page.get_attribute(f"#{button}", "aria-disabled") == "true"
        assert page.evaluate("document.activeElement.id") == button
    assert page.inner_text("#step-text") == "The whole search."


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("screen", 1280), ("print", 700)])
def test_nothing_is_clipped_or_tiny_on_a_phone_a_desktop_or_paper(visit, wide, media, width):
    page = visit(wide)
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(CLIPPED) == []
    assert page.evaluate(SMALLEST_CHART_TEXT) >= 11.5
    assert page.locator("#features li:visible").all_inner_texts() == wide.result.features
    assert listed(page) == wide.result.features
    assert page.is_visible("#stepper") == (media == "screen")


def test_stability_keeps_the_commonest_features_and_counts_the_rest(visit, wide):
    page = visit(wide)
    counts = page.locator("#stability li span:last-child").all_inner_texts()
    assert counts == [f"{count}/3" for count in wide.frequencies.values()][:60]
    assert f"Not shown: {len(wide.frequencies) - 60} more" in page.inner_text("#stability")


def test_groups_and_a_penalty_are_named_wherever_they_change_a_figure(visit):
    groups = {"phenols": ["total_phenols", "flavanoids"]}
    found = ss.assess("wine", "sfs", "lda", feature_groups=groups, penalty=0.02, max_size=3)
    page, size = visit(found), found.result.size
    assert f"{size + 1} of 13 features (size {size}," in page.inner_text("h1")
    for part in ("#sizes", "#front", "#graph"):
        assert "a group of features counts as one" in page.text_content(part)
    for part in ("#front", "#progress", "#by-size", "#reasons", "#shades", "#state"):
        assert "accuracy less the penalty" in page.text_content(part)
    assert page.locator("#sizes .own").count() == 0


def test_the_page_gives_the_doubts_and_what_was_read(visit):
    data = signal(n_rows=200, n_features=3)
    columns = {"id": range(200), "a": data.X[:, 1], "b": data.X[:, 2], "refund": 9.5 * data.y}
    found = ss.assess({**columns, "target": data.y}, "sfs", "lda")
    page = visit(found)
    assert found.doubts[0] in page.inner_text(".verdict.doubted")
    assert page.locator("#features .suspect").all_inner_texts() == ["refund"]
    assert page.locator("#by-size .badge").all_inner_texts() == ["the answer"]
    assert f"id\t{found.result.reading.left_out['id']}" in page.inner_text("#reading")


def test_the_page_lists_what_auto_tried_and_keeps_its_metric_off_the_held_out_axis(visit):
    found = ss.assess("iris", folds=2)
    page, result = visit(found), found.result
    assert result.chosen_by in page.inner_text("#tried")
    assert page.locator("#tried tbody tr").count() == len(result.tried)
    assert result.evaluator in page.inner_text("#tried .marked")
    assert result.metric != found.metric
    assert page.inner_text("#sizes .axis") == "held-out accuracy"
    assert page.locator("#sizes .own").count() == 0
    assert "cannot be compared" in page.inner_text("#summary")
