"""The report, in a browser."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys

import attrs
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import statesearch as ss
from statesearch.cli import main
from statesearch.report import write_report
from tests.analysis.tables import noise, signal, table

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
AS_WRITTEN = ["血圧\u3000上", "prix\u00a0net", "\u0645\u06cc\u200c\u0631\u0648\u062f", "weight, kg"]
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

    def open_report(found=None, **keywords):
        if found:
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


def cells(page, part):
    return [row.locator("td").all_text_contents() for row in page.locator(f"{part} tbody tr").all()]


def colour(page, selector, style):
    """Red, green and blue, from 0 to 1."""
    css = page.eval_on_selector(selector, f"(it) => getComputedStyle(it).{style}")
    return np.array(re.findall(r"[\d.]+", css)[:3], float) / (255 if css.startswith("rgb") else 1)


def is_green(page):
    red, green, _ = colour(page, ".verdict", "borderLeftColor")
    return green > 2 * red


def assert_no_praise(page):
    shown = page.inner_text("main")
    assert not is_green(page)
    assert page.inner_text(".verdict") == [line for line in shown.splitlines() if line][1]
    for praise in ("beats the", "as well as", "recommended", "would do", "Why these features"):
        assert praise not in shown


def test_the_page_gives_the_answer_the_charts_and_the_settings(visit, wine):
    page = visit(wine, command="statesearch select wine")
    assert page.inner_text(".verdict") == wine.verdict
    for figure in (wine.score, *wine.interval, wine.all_features, *wine.difference, wine.baseline):
        assert f"{figure:.3f}" in page.inner_text(".scores")
    assert page.locator("#sizes .point").count() == 2 * 4
    assert page.locator("#progress .line").is_visible()
    folds = {name: f"{wine.frequencies[name]}/5" for name in wine.result.features}
    assert dict(row[:2] for row in cells(page, "#reasons")) == folds
    for expected in ("statesearch select wine", "sfs", "max_size\t4", "seed\t0", "numpy"):
        assert expected in page.inner_text("#repeat")


def test_a_good_answer_is_green_and_each_feature_has_its_mark(visit):
    data = signal(300, 5)
    X = np.column_stack([data.X, data.X[:, 1] + data.X[:, 4] / 1e4])
    page = visit(ss.assess(table(X, data.y), "sfs", "lda", size=3, excluded=["x4"]))
    marked = {
        mark: page.locator(f"h3:text-is('{mark}') + ul li").all_inner_texts()
        for mark in ("confirmed", "one of a group", "unconfirmed")
    }
    assert is_green(page)
    assert marked["confirmed"] == ["x0"]
    assert set() < {*marked["one of a group"]} <= {"x1", "x5"}
    assert {*marked["unconfirmed"]} <= {"x2", "x3"}
    assert sum(map(len, marked.values())) == 3


@pytest.mark.parametrize("strategy", ["genetic:population=12,generations=6", "sbs", "sfs"])
def test_there_is_one_score_and_at_most_one_other_size(visit, strategy):
    found = ss.assess(signal(100, 14), strategy, "lda")
    page = visit(found)
    rows = {
        int(size): (float(held or "nan"), mark)
        for size, held, _, mark, _ in cells(page, "#by-size")
    }
    assert rows[found.result.size] == (float(page.inner_text(".scores dd")), "the answer")
    others = [size for size, (_, mark) in rows.items() if mark == "recommended"]
    for pattern in (r"(\d+) features? would do", r"recommended: (\d+)"):
        assert list(map(int, re.findall(pattern, page.text_content("main")))) == others
    assert "Smallest size" not in page.inner_text("main")
    for size in others:
        assert not any(held > rows[size][0] for at, (held, _) in rows.items() if at < size)
        assert found.result.by_size[size].score > found.result.score - 0.1


def test_a_smaller_size_that_does_as_well_is_named_with_its_features(visit):
    found = ss.assess(signal(200, 8, seed=1), "sfs", "lda")  # Its answer holds a third.
    page = visit(found)
    assert page.inner_text(".other-size").startswith("2 features would do ")
    assert page.inner_text(".other-size").endswith(": x0, x1.")
    assert [row[0] for row in cells(page, "#by-size") if row[3] == "recommended"] == ["2"]


def test_a_search_that_stops_inside_its_first_step_gets_no_praise(visit):
    found = ss.assess(signal(200, 12), "sbs", "lda", max_evaluations=6)
    page = visit(found)
    assert found.score > 0.9
    assert page.inner_text(".verdict").startswith("The search was stopped early")
    assert_no_praise(page)


def test_a_table_of_noise_gets_no_reasons(visit):
    page = visit(ss.assess(noise(60, 20), "sfs", "lda"))
    assert "do not rely on these features" in page.inner_text(".verdict")
    assert_no_praise(page)


def test_the_empty_answer_and_a_strategys_extras_are_shown(visit):
    found = ss.assess(noise(60, 4), "sfs", "lda", min_size=0, penalty=0.5)
    found = attrs.evolve(found, result=attrs.evolve(found.result, extras={"votes": {"x0": 3}}))
    page = visit(found)
    assert "0 of 4 features" in page.inner_text("h1")
    assert page.inner_text(".verdict").startswith("No feature was chosen")
    assert "votes: x0=3" in page.inner_text("#search")
    assert_no_praise(page)


def test_names_appear_as_written_and_none_can_turn_the_page_around(visit):
    names = [*AS_WRITTEN, "a\u202eb\x1b"]
    data = attrs.evolve(signal(n_features=5), features=tuple(map(ss.Feature, names)))
    page = visit(ss.assess(data, "sfs", "lda", size=5))
    written = {*AS_WRITTEN, r"a\u202eb\x1b"}
    assert {*page.locator("#features li").all_text_contents()} == {*listed(page)} == written
    assert '"weight, kg"' in page.text_content("#by-size")
    assert not {"\u202e", "\x1b"} & {*page.text_content("main")}


@pytest.mark.skipif(not shutil.which("bash"), reason="runs the command in bash")
def test_the_command_repeats_the_run_and_names_no_folder_that_it_can_do_without(
    visit, tmp_path, capsys
):
    home, names = tmp_path / "private", [*AS_WRITTEN, "it's\u202e$HOME", "-x"]
    for seed, folder in enumerate(("train", "test")):
        (home / folder).mkdir(parents=True)
        data = signal(seed=seed)
        frame = pd.DataFrame(data.X, columns=names).assign(label=data.y)
        frame.to_csv(home / folder / "a.csv", index=False)
    (home / "rules.py").write_text("def ok(subset):\n    return 5 not in subset\n")
    flags = ["--test", f"{home}/test/a.csv", "--accept", f"{home}/rules.py:ok", "--seed", "3"]
    flags += ["--strategy", "sfs", "--evaluator", "lda", "--outer-folds", "0", "--excluded=-x"]
    flags += [f"--required={name}" for name in names[:5]]
    report = str(tmp_path / "report.html")
    assert main(["select", f"{home}/train/a.csv", *flags, "--json", "--report", report]) == 0
    first, page = json.loads(capsys.readouterr().out), visit()
    assert "private" not in page.content()
    shown = page.text_content("pre")
    assert all(name in shown for name in AS_WRITTEN)
    script = f"{shlex.quote(sys.executable)} -m {shown} --json"
    again = subprocess.run(["bash", "-c", script], cwd=home, capture_output=True, check=True)
    assert json.loads(again.stdout) | {"seconds": 0} == first | {"seconds": 0}


def test_paper_gets_every_name_of_a_long_list(visit):
    names = [f"gene_{at:03}" for at in range(300)]
    page = visit(ss.maximize(len, 300, "sbs", feature_names=names, min_size=299))
    assert names[-2] not in page.inner_text("#by-size")
    page.emulate_media(media="print")
    page.wait_for_selector("details[open]")
    assert page.locator("#features li:visible").all_inner_texts() == names
    assert all(name in page.inner_text("#by-size") for name in names)
    assert not re.search(r"\d more|\u2026", page.inner_text("main").split("The explored graph")[0])


@pytest.mark.parametrize(
    ("scheme", "media", "is_dark"),
    [("dark", "screen", True), ("light", "screen", False), ("dark", "print", False)],
)
def test_the_page_is_dark_where_the_screen_is_and_stays_legible(
    visit, wine, scheme, media, is_dark
):
    page = visit(wine)
    page.emulate_media(color_scheme=scheme, media=media)

    def light(selector, style):  # Relative luminance, as WCAG 2 defines it.
        return ((colour(page, selector, style) + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    assert (light("body", "backgroundColor") < 0.1) == is_dark
    for selector, style, behind in (
        (".verdict", "color", ".verdict"),
        (".aside", "color", "body"),
        ("svg text", "fill", "body"),
        (".own .line", "stroke", "body"),
        (".node.path >> nth=-1", "fill", "body"),
    ):
        low, high = sorted([light(selector, style), light(behind, "backgroundColor")])
        assert (high + 0.05) / (low + 0.05) > 4.5, selector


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


@pytest.mark.parametrize("score", [0, math.inf])
def test_a_search_of_one_state_and_no_expansions_is_drawn(visit, score):
    page = visit(ss.maximize(lambda _: score, 1, "random"))
    assert listed(page) == ["x0"]
    assert page.is_hidden("#stepper")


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
    assert sorted(page.locator("#features li:visible").all_inner_texts()) == wide.result.features
    assert page.is_visible("#stepper") == (media == "screen")


def test_groups_and_a_penalty_are_named_wherever_they_change_a_figure(visit):
    groups = {"phenols": ["total_phenols", "flavanoids"]}
    found = ss.assess("wine", "sfs", "lda", feature_groups=groups, penalty=0.02, max_size=3)
    page = visit(found)
    assert "phenols [total_phenols, flavanoids]" in page.inner_text("#features")
    for part in ("#sizes", "#by-size", "#graph"):
        assert "group of features counts as one" in page.text_content(part)
    for part in ("#progress", "#by-size", "#shades", "#state"):
        assert "accuracy less the penalty" in page.text_content(part)
    assert page.locator("#sizes .own").count() == 0


def test_losses_under_a_penalty_are_labelled_as_what_they_are(visit):
    found = ss.assess("wine", "sfs", "lda", penalty=0.02, max_size=3)
    page, score, names = visit(found), ss.scorer("wine", "lda"), found.result.features
    assert "accuracy, before the penalty" in page.inner_text("#reasons")
    for name, _, loss, *_ in cells(page, "#reasons"):
        rest = [other for other in names if other != name]
        assert loss == f"{score(score.subset(names)) - score(score.subset(rest)):.3f}"


def test_a_leak_comes_first_and_gets_no_praise(visit):
    data = signal(n_rows=200, n_features=3)
    columns = {"id": range(200), "a": data.X[:, 1], "b": data.X[:, 2], "refund": 9.5 * data.y}
    found = ss.assess({**columns, "target": data.y}, "sfs", "lda")
    page = visit(found)
    assert page.inner_text(".verdict").startswith('Possible leak: "refund"')
    assert_no_praise(page)
    assert page.locator("[title=unconfirmed] .suspect").all_inner_texts() == ["refund"]
    assert f"id\t{found.result.reading.left_out['id']}" in page.inner_text("#reading")


def test_the_page_tells_how_auto_chose_and_keeps_its_metric_off_the_held_out_axis(visit):
    found = ss.assess("iris", folds=2)
    page, result = visit(found), found.result
    assert result.chosen_by in page.inner_text("#search")
    assert result.metric != found.metric
    assert page.inner_text("#sizes .axis") == "held-out accuracy"
    assert page.locator("#sizes .own").count() == 0
