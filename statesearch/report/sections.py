"""The words and tables of the page, a section at a time."""

import importlib.metadata
import json
import platform

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.output.text import count_of, first_few, score_label
from statesearch.report import assessment_text, charts, labels
from statesearch.report.markup import Markup, aside, not_shown, table, tag, text

_PACKAGES = ("statesearch", "numpy", "numba", "scipy", "scikit-learn")
_MOST_FEATURES_IN_SIGHT = 120
_MOST_ROWS = 60
_MOST_SIZES = 64
_MOST_NAMES = 500
_MOST_OPEN = 120
_LONGEST_LIST = 110  # In letters.


def title(result: Result, found: Assessment | None) -> str:
    count = f"{len(result.subset):,} of {count_of(len(result.feature_names), 'feature')}"
    if result.size != len(result.subset):
        count += f" (size {result.size:,}, as a group counts as one)"
    return f"{found.data.name}: {count}" if found else count


def features(result: Result, found: Assessment | None) -> Markup:
    suspects = found.suspects if found else []
    items = [
        tag("li", name, kind="suspect" if name in suspects else "")
        for name in result.names_of(result.subset)
    ]
    first, rest = items[:_MOST_FEATURES_IN_SIGHT], items[_MOST_FEATURES_IN_SIGHT:]
    more = tag("summary", f"and {len(rest):,} more"), tag("ul", *rest, kind="names")
    return text(tag("ul", *first, kind="names"), tag("details", *more) if rest else "")


def summary(result: Result, found: Assessment | None) -> Markup:
    """The verdict and the held-out scores; then the search's own score, set apart from them."""
    own = [tag("p", line) for line in result.explain()]
    if found is None:
        missing = (
            "There is no held-out score, so nothing here says how these features do on new rows."
        )
        return text("" if result.data is None else tag("p", missing, kind="verdict doubted"), *own)
    scores = [
        tag("div", tag("dt", label), tag("dd", score))
        for label, score in assessment_text.held_out_scores(found)
    ]
    lines = [*assessment_text.recall_line(found), *found.explain_trust()]
    lines += [f"Note: {notice}." for notice in found.notices]
    mood = "doubted" if found.doubts else ""
    unsaid = [doubt for doubt in found.doubts if doubt not in found.verdict]
    return text(
        tag("p", found.verdict, kind=f"verdict {found.finding} {mood}"),
        *(tag("p", doubt, kind="doubt") for doubt in unsaid),
        tag("h2", assessment_text.held_out_heading(found)),
        tag("dl", *scores, kind="scores"),
        *(tag("p", line) for line in lines),
        tag("div", own[0], tag("p", _why_two_scores(found)), *own[1:], kind="aside"),
    )


def _why_two_scores(found: Assessment) -> str:
    result = found.result
    why = (
        "The own score steered the search, which kept the best of many tries. The held-out score "
        "is taken on rows that played no part in choosing the features, and is the one to quote."
    )
    own, held_out = labels.own_metric(result), score_label(found.metric)
    if own == held_out:
        return why
    return f"{why} One is {own} and the other {held_out}, so they cannot be compared."


def held_out_sizes(found: Assessment) -> Markup:
    """The figure that the script draws the size chart in, with how to read it."""
    sizes = sorted({fold.result.size for fold in found.folds if fold.result})
    why = "The diamond is the score at the top of this page."
    if len(sizes) > 1:
        why += (
            f" In it each fold's search chose its own size, from {sizes[0]:,} to {sizes[-1]:,}, "
            "while the blue line fixes the size for all folds. So the diamond need not lie on the "
            "line. The verdict rests on the diamond, since the best of the line's many points is "
            "partly luck."
        )
    if found.by_size and found.by_size[-1].size < max(found.result.by_size):
        why += f" No size above {found.by_size[-1].size:,} has a held-out score."
    if found.all_features_learner not in (None, found.learner):
        why += " The dashed line for all features is by the learner that does best with them."
    heading = tag("h2", "Score against size")
    return tag("figure", heading, tag("div", kind="canvas"), aside(why), id="sizes")


def reasons(found: Assessment) -> Markup:
    headings, rows = assessment_text.reason_table(found)
    if all(reason.loss is None for reason in found.reasons):
        return Markup()
    return tag(
        "section",
        tag("h2", "Why these features"),
        aside(
            f"Losses are in the {labels.own_label(found.result)}.",
            "A stand-in wins back at least half of what dropping the feature loses.",
            *assessment_text.reason_notes(found),
        ),
        table(headings, rows[:_MOST_ROWS]),
        not_shown(len(rows) - _MOST_ROWS),
        id="reasons",
    )


def stability(found: Assessment) -> Markup:
    if found.n_searches < 2:
        return Markup()
    bars, more = charts.stability_bars(found)
    rows = []
    for bar in bars:
        share = f"{100 * bar.count / found.n_searches:.0f}%"
        drawn = tag("svg", tag("rect", kind="bar", width=share, height="100%"))
        cells = tag("span", bar.label), drawn, tag("span", f"{bar.count}/{found.n_searches}")
        rows.append(tag("li", *cells, kind="chosen" if bar.chosen else "other"))
    return tag(
        "div",
        tag("h2", "How many folds chose each feature"),
        aside("Blue features are in the answer. Grey ones are not."),
        tag("ul", *rows),
        aside(more),
        id="stability",
    )


def tried(result: Result) -> Markup:
    """How `auto` picked the strategy and the evaluator."""
    if not result.chosen_by:
        return Markup()
    rows = [
        [
            text(each["strategy"], tag("span", "won", kind="badge") if each["won"] else ""),
            each["evaluator"],
            "" if each["size"] is None else f"{each['size']:,.6g}",
            "" if each["score"] is None else f"{each['score']:.4f}",
        ]
        for each in result.tried
    ]
    won = [row for row, each in enumerate(result.tried) if each["won"]]
    headings = ["strategy", "evaluator", ">size", f">expected {score_label(result.metric)}"]
    return tag(
        "section",
        tag("h2", "What auto tried"),
        tag("p", result.chosen_by),
        table(headings, rows, won) if rows else "",
        aside(
            "These estimates decided the choice, so they are not held-out scores." if rows else ""
        ),
        id="tried",
    )


def reading(result: Result) -> Markup:
    if result.reading is None:
        return Markup()
    lines = attrs.evolve(result.reading, left_out={}).explain()
    rows = list(result.reading.left_out.items())
    return tag(
        "section",
        tag("h2", "What was read"),
        *(tag("p", line) for line in lines),
        table(["column left out", "why"], rows[:_MOST_ROWS]) if rows else "",
        not_shown(len(rows) - _MOST_ROWS),
        id="reading",
    )


def repeat(result: Result, found: Assessment | None, command: str | None) -> Markup:
    shown = {"data": repr(found.data)} if found else {}
    if result.data is not None:
        shown["data fingerprint"] = result.data[:16]
    shown |= {"strategy": result.strategy, "evaluator": result.evaluator}
    shown |= {name: json.dumps(it, ensure_ascii=False) for name, it in result.settings.items()}
    if found:
        shown["held out"] = f"{found.tested_on}, predicted by {found.learner}"
    versions = [f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES]
    shown["versions"] = ", ".join([*versions, f"Python {platform.python_version()}"])
    return text(tag("pre", command) if command else "", table(["setting", "value"], shown.items()))


def size_table(result: Result, found: Assessment | None) -> Markup:
    """Of too many sizes, those that are pointed out, held out or on the front come first."""
    held_out = {point.size: point for point in found.by_size} if found else {}
    recommended = charts.recommended_size(found) if found else None
    front, by_size = {state.size for state in result.front}, result.by_size
    badges = {"the answer": result.size, "recommended": recommended}
    needs = (badges.values(), held_out, front)
    by_need = sorted(by_size, key=lambda size: [size not in sizes for sizes in needs])
    sizes = sorted(by_need[:_MOST_SIZES])

    rows, above = [], Subset()
    for size in sizes:
        state, row = by_size[size], [f"{size:,}"]
        if found:
            point = held_out.get(size)
            row.append(
                assessment_text.with_error(point.score, point.error) if point else "not tried"
            )
        dot = tag("span", "\N{BLACK CIRCLE}" if size in front else "", kind="dot")
        marks = [tag("span", mark, kind="badge") for mark in badges if badges[mark] == size]
        names = _spelled(result, state.subset, above, is_open=bool(marks))
        rows.append([*row, text(f"{state.score:.4f}", dot), text(*marks, names)])
        above = state.subset
    scores = [f">held-out {score_label(found.metric)}"] if found else []
    headings = [">size", *scores, f">{labels.own_label(result)}", "best subset found"]
    marked = [row for row, size in enumerate(sizes) if size in badges.values()]
    return text(
        aside(*_notes(result, found, recommended)),
        table(headings, rows, marked),
        not_shown(len(by_size) - len(sizes)),
    )


def _spelled(result: Result, subset: Subset, above: Subset, *, is_open: bool) -> str:
    """The names or, if they are many, a short form that opens to them."""
    names = result.names_of(subset)
    in_full = first_few(names, _MOST_NAMES)
    short = assessment_text.spell_subset(result, subset, above)
    if len(in_full) <= _LONGEST_LIST or short == in_full or (is_open and len(names) <= _MOST_OPEN):
        return in_full
    return tag("details", tag("summary", short), tag("p", in_full))


def _notes(result: Result, found: Assessment | None, recommended: int | None) -> list[str]:
    notes = ["A dot marks the front: no smaller subset reaches that own score."]
    if labels.has_groups(result):
        notes.append("A group of features counts as one in the size.")
    if found and recommended is None:
        notes.append("No size is recommended: see the verdict above.")
    elif found and recommended != result.size:
        scores = {point.size: point.score for point in found.by_size}
        notes.append(
            "The recommended size is the smallest whose held-out score is within one standard "
            "error of the best. It was picked by those scores, which flatters it a little."
        )
        if (cost := max(scores.values()) - scores[recommended or 0]) >= 0.0005:
            notes.append(f"It scores {cost:.3f} below the best size.")
    elif found and (found.sufficient_size or 0) > result.size and found.finding != "worse":
        notes.append("A larger size leads, but the verdict finds no clear loss in the answer.")
    return notes
