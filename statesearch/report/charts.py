"""What the charts show, as plain values that the plots and the page both draw."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.errors import OptionTypeError
from statesearch.output.text import count_of, score_label
from statesearch.report import labels

_MOST_BARS = 60
_MOST_DOTS = 5000

Role = Literal["own", "beaten", "held_out", "headline", "all_features", "baseline"]
Joined = Literal["straight", "steps", "not"]


@attrs.frozen
class Line:
    """Points, each with its standard error if that is known.

    Attributes:
        joined: Straight from point to point; in steps, each score holding until the next; or not.
    """

    label: str
    role: Role
    x: list[float]
    y: list[float]
    errors: list[float] | None = None
    joined: Joined = "straight"


@attrs.frozen
class Level:
    """A horizontal line to compare with. One that would flatten the curves is only listed."""

    label: str
    role: Role
    y: float
    drawn: bool


@attrs.frozen
class Chart:
    """Scores in one metric, against a count or a cost.

    Attributes:
        marks: Values of x to point out, by label.
        headline: The held-out score of the whole selection, as one point at the answer's size.
    """

    x_label: str
    y_label: str
    lines: list[Line]
    levels: list[Level] = attrs.Factory(list)
    marks: dict[str, float] = attrs.Factory(dict)
    headline: Line | None = None
    log_x: bool = attrs.field(init=False)

    @log_x.default
    def _spans_magnitudes(self) -> bool:
        """Whether most points would crowd at the left, as the sizes of an elimination do."""
        x = sorted(each for line in self.lines for each in line.x)
        if not x or x[0] <= 0:
            return False
        return x[-1] > 100 * x[0] or x[-1] > max(30 * x[0], 4 * x[len(x) // 2])


@attrs.frozen
class Bar:
    label: str
    count: int
    chosen: bool


def result_of(found: Assessment | Result) -> Result:
    if not isinstance(found, Assessment | Result):
        kind = type(found).__name__
        raise OptionTypeError(f"give what select, maximize or assess returned, not a {kind}")
    return found.result if isinstance(found, Assessment) else found


def size_chart(found: Assessment | Result) -> Chart:
    """Score against size: held out if that is known, and the search's own if its scale is alike."""
    result = result_of(found)
    marks: dict[str, float] = {"answer": result.size}
    own = _line("best of each size", "own", result.by_size.values(), "straight")
    if not isinstance(found, Assessment):
        return Chart(labels.size_label(result), labels.own_label(result), [own], marks=marks)
    points, y_label = found.by_size, score_label(found.metric)
    lines = [
        Line(
            "held out, at a fixed size (\N{PLUS-MINUS SIGN} s.e.)",
            "held_out",
            [point.size for point in points],
            [point.score for point in points],
            [point.error or 0.0 for point in points],
        )
    ]
    if found.metric == result.metric and not labels.has_penalty(result):
        lines.insert(0, attrs.evolve(own, label="search's own (optimistic)"))
    else:
        y_label = f"held-out {y_label}"
    label = f"held out, the selection: {found.score:.3f}"
    headline = Line(label, "headline", [result.size], [found.score], [found.error or 0.0], "not")
    if (enough := recommended_size(found)) and enough != result.size:
        marks["recommended"] = enough
    return Chart(labels.size_label(result), y_label, lines, _levels(found, lines), marks, headline)


def recommended_size(found: Assessment) -> int | None:
    """The sufficient size, or the answer's; None if the verdict endorses no subset.

    A size above the answer's often leads by luck, so it counts only if the answer clearly loses.
    """
    if found.finding == "no_better_than_baseline" or found.doubts:
        return None
    enough, result = found.sufficient_size or 0, found.result
    low = result.settings.get("size") or result.settings.get("min_size") or 1
    is_apt = enough >= low and (enough < result.size or found.finding == "worse")
    return enough if is_apt and enough in result.by_size else result.size


def _levels(found: Assessment, lines: list[Line]) -> list[Level]:
    scores = [found.score, *(score for line in lines for score in line.y)]
    reach = (max(scores) - min(scores)) / 2 + 2 * (found.error or 0)
    levels = []
    for role in ("all_features", "baseline"):
        if math.isfinite(y := getattr(found, role)):
            drawn = min(scores) - reach <= y <= max(scores) + reach
            label = f"held out, {role.replace('_', ' ')}: {y:z.3f}"
            levels.append(Level(label if drawn else f"{label} (off the chart)", role, y, drawn))
    return levels


def front_chart(result: Result) -> Chart:
    """The Pareto front by size, over the best states of the other sizes."""
    front = result.front
    beaten = [state for state in result.by_size.values() if state not in front]
    lines = [_line("the front: no smaller subset scores as high", "own", front, "steps")]
    if beaten:
        lines.append(_line("best of another size", "beaten", beaten, "not"))
    marks: dict[str, float] = {"answer": result.size}
    return Chart(labels.size_label(result), labels.own_label(result), lines, marks=marks)


def cost_chart(
    result: Result,
    front: list[State],
    cost_of: Callable[[Subset], float],
    accept: Callable[[Subset], object] | None,
) -> Chart:
    """A Pareto front by cost, over the other states or an even sample of them."""
    stride = -(-len(result.states) // _MOST_DOTS)
    others = set(result.states[::stride]) - set(front)
    beaten = sorted(state for state in others if accept is None or accept(state.subset))
    label = "other states" if stride == 1 else f"other states (one in {stride:,})"
    lines = [
        _line("the front: no cheaper subset scores as high", "own", front, "steps", cost_of),
        _line(label, "beaten", beaten, "not", cost_of),
    ]
    return Chart("cost", labels.own_label(result), lines, marks={"answer": cost_of(result.subset)})


def _line(
    label: str,
    role: Role,
    states: Iterable[State],
    joined: Joined,
    cost_of: Callable[[Subset], float] | None = None,
) -> Line:
    scored = [state for state in states if math.isfinite(state.score)]
    x = [state.size if cost_of is None else cost_of(state.subset) for state in scored]
    return Line(label, role, x, [state.score for state in scored], joined=joined)


def best_so_far(result: Result) -> Line:
    """The best score within bounds at each count of subsets, up to the end of the search."""
    points = [point for point in result.curve if math.isfinite(point[1])]
    points += [(result.n_evaluations, score) for _, score in points[-1:]]
    return Line("", "own", [x for x, _ in points], [y for _, y in points], joined="steps")


def progress_chart(results: Sequence[Result]) -> Chart:
    """A line for each search. Where their metrics differ, the caller must name each line's."""
    names = {labels.own_label(result) for result in results}
    y_label = names.pop() if len(names) == 1 else "each search's own score, in its own metric"
    x_label = "evaluations" if any(result.n_partial for result in results) else "subsets scored"
    return Chart(x_label, y_label, list(map(best_so_far, results)))


def stability_bars(found: Assessment) -> tuple[list[Bar], str]:
    """The commonest features, and a sentence on those that there is no room for."""
    chosen = set(found.chosen)
    bars = [Bar(label, count, label in chosen) for label, count in found.frequencies.items()]
    bars.sort(key=lambda bar: (-bar.count, not bar.chosen))
    if not (rest := bars[_MOST_BARS:]):
        return bars, ""
    return bars[:_MOST_BARS], (
        f"Not shown: {len(rest):,} more, each chosen by at most {count_of(rest[0].count, 'fold')}; "
        f"the answer has {sum(bar.chosen for bar in rest):,} of them."
    )
