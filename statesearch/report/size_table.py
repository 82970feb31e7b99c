"""The page's table of the best subset of each size."""

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.output.text import first_few, score_label
from statesearch.report import assessment_text, charts, labels
from statesearch.report.markup import Markup, aside, not_shown, table, tag, text

_MOST_SIZES = 64
_MOST_NAMES = 500
_MOST_OPEN = 120
_LONGEST_LIST = 110  # In letters.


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
