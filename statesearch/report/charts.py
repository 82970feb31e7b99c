"""What the charts show, as plain values that the plots and the page both draw."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.state import State
from statesearch.engine.result.result import Result
from statesearch.errors import OptionTypeError
from statesearch.output.text import score_label
from statesearch.report import labels

Role = Literal["own", "held_out", "all_features", "baseline"]


@attrs.frozen
class Line:
    """Points, perhaps with standard errors. In steps, each score holds until the next."""

    label: str
    role: Role
    x: Sequence[float]
    y: list[float]
    errors: list[float] | None = None
    in_steps: bool = False


@attrs.frozen
class Chart:
    """Scores in one metric, against a count or a cost. `marks` are values of x to point out."""

    x_label: str
    y_label: str
    lines: list[Line]
    marks: dict[str, float] = attrs.Factory(dict)
    log_x: bool = attrs.field(init=False)

    @log_x.default
    def _spans_magnitudes(self) -> bool:
        """Whether most points would crowd at the left, as the sizes of an elimination do."""
        x = sorted(each for line in self.lines for each in line.x)
        if not x or x[0] <= 0:
            return False
        return x[-1] > 100 * x[0] or x[-1] > max(30 * x[0], 4 * x[len(x) // 2])


def result_of(found: Assessment | Result) -> Result:
    if not isinstance(found, Assessment | Result):
        kind = type(found).__name__
        raise OptionTypeError(f"give what select, maximize or assess returned, not a {kind}")
    return found.result if isinstance(found, Assessment) else found


def size_chart(found: Assessment | Result) -> Chart:
    """Score against size: held out if that is known, and the search's own if its scale is alike."""
    result = result_of(found)
    marks: dict[str, float] = {"answer": result.size}
    own = line_of("best of each size", result.by_size.values(), lambda state: state.size)
    if not isinstance(found, Assessment):
        return Chart(labels.size_label(result), labels.own_label(result), [own], marks=marks)
    points, y_label = found.by_size, score_label(found.metric)
    x, y = [it.size for it in points], [it.score for it in points]
    errors = [it.error or 0.0 for it in points]
    lines = [Line("held out (\N{PLUS-MINUS SIGN} s.e.)", "held_out", x, y, errors)]
    if found.metric == result.metric and not labels.has_penalty(result):
        lines.insert(0, attrs.evolve(own, label="search's own (optimistic)"))
    else:
        y_label = f"held-out {y_label}"
    if found.recommended_size:
        marks["recommended"] = found.recommended_size
    # A baseline far below would flatten the curve.
    floor = min(y) - (max(y) - min(y)) / 2 - 2 * max(errors)
    sizes = [size for line in lines for size in line.x]
    for role in ("all_features", "baseline"):
        if math.isfinite(level := getattr(found, role)) and (role != "baseline" or level >= floor):
            label = f"held out, {role.replace('_', ' ')}: {level:z.3f}"
            lines.append(Line(label, role, [min(sizes), max(sizes) + 0.4], [level, level]))
    return Chart(labels.size_label(result), y_label, lines, marks)


def line_of(label: str, states: Iterable[State], x_of: Callable[[State], float]) -> Line:
    scored = [state for state in states if math.isfinite(state.score)]
    return Line(label, "own", list(map(x_of, scored)), [state.score for state in scored])


def best_so_far(result: Result) -> Line:
    """The best score within bounds at each count of subsets, up to the end of the search."""
    points = [point for point in result.curve if math.isfinite(point[1])]
    points += [(result.n_evaluations, score) for _, score in points[-1:]]
    return Line("", "own", [x for x, _ in points], [y for _, y in points], in_steps=True)


def progress_chart(results: Sequence[Result]) -> Chart:
    """A line for each search. Where their metrics differ, the caller must name each line's."""
    names = {labels.own_label(result) for result in results}
    y_label = names.pop() if len(names) == 1 else "each search's own score, in its own metric"
    x_label = "evaluations" if any(result.n_partial for result in results) else "subsets scored"
    return Chart(x_label, y_label, list(map(best_so_far, results)))
