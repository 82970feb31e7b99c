"""What the charts show, as plain values that the plots and the page both draw."""

import math
from typing import Literal

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.engine.result.result import Result
from statesearch.text import score_label

_MOST_BARS = 24

Role = Literal["own", "held_out", "all_features", "baseline"]


@attrs.frozen
class Line:
    """Points joined by a line, each with its standard error if that is known."""

    label: str
    role: Role
    x: list[int]
    y: list[float]
    errors: list[float] | None = None


@attrs.frozen
class Level:
    """A horizontal line to compare with. One that would flatten the curves is only listed."""

    label: str
    role: Role
    y: float
    drawn: bool


@attrs.frozen
class Chart:
    """Scores against a count.

    Attributes:
        marks: Values of x to point out, by label.
        steps: Whether a score holds until the next point.
    """

    x_label: str
    y_label: str
    lines: list[Line]
    levels: list[Level] = attrs.Factory(list)
    marks: dict[str, int] = attrs.Factory(dict)
    steps: bool = False
    log_x: bool = attrs.field(init=False)

    @log_x.default
    def _spans_magnitudes(self) -> bool:
        x = [each for line in self.lines for each in line.x]
        return bool(x) and max(x) > 100 * min(x)


@attrs.frozen
class Bar:
    label: str
    count: int
    chosen: bool


def result_of(found: Assessment | Result) -> Result:
    return found.result if isinstance(found, Assessment) else found


def size_chart(found: Assessment | Result) -> Chart:
    """The search's own score against size and, if there is one, the held-out score."""
    result = result_of(found)
    own = {size: at.score for size, at in result.by_size.items() if math.isfinite(at.score)}
    label = "best of each size" if result.data is None else "search's own (optimistic)"
    lines = [Line(label, "own", list(own), list(own.values()))]
    marks = {"answer": result.size}
    if not isinstance(found, Assessment):
        return Chart("features", score_label(result.metric), lines, marks=marks)
    if found.metric != result.metric:
        lines = []  # A filter's score has another scale.
    points = found.by_size
    lines.append(
        Line(
            "held out \N{PLUS-MINUS SIGN} standard error",
            "held_out",
            [point.size for point in points],
            [point.score for point in points],
            [point.error or 0.0 for point in points],
        )
    )
    scores = [found.score, *(score for line in lines for score in line.y)]
    reach = (max(scores) - min(scores)) / 2 + 2 * (found.error or 0)
    levels = []
    for role in ("all_features", "baseline"):
        if math.isfinite(y := getattr(found, role)):
            drawn = min(scores) - reach <= y <= max(scores) + reach
            label = f"{role.replace('_', ' ')} {y:.3f}" + " (off the chart)" * (not drawn)
            levels.append(Level(label, role, y, drawn))
    if (enough := found.sufficient_size) is not None and enough != marks["answer"]:
        marks["within 1 s.e."] = enough
    return Chart("features", score_label(found.metric), lines, levels, marks)


def best_so_far(result: Result, label: str) -> Line:
    """The best score within bounds at each count of subsets, up to the end of the search."""
    points = [point for point in result.curve if math.isfinite(point[1])]
    points += [(result.n_evaluations, score) for _, score in points[-1:]]
    return Line(label, "own", [count for count, _ in points], [score for _, score in points])


def progress_chart(lines: list[Line], metric: str) -> Chart:
    return Chart("subsets scored", f"best {score_label(metric)} so far", lines, steps=True)


def stability_bars(found: Assessment) -> list[Bar]:
    """The commonest features. If there are too many, those of the answer are kept first."""
    chosen = set(found.chosen)
    bars = [Bar(label, count, label in chosen) for label, count in found.frequencies.items()]
    kept = set(sorted(bars, key=lambda bar: not bar.chosen)[:_MOST_BARS])
    return [bar for bar in bars if bar in kept]
