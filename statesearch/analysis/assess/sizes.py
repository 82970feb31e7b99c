"""The held-out score of each size, and the smallest size that will do."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence

import attrs
import numpy as np

from statesearch.analysis.assess.held_out import Entry, HeldOutScore
from statesearch.analysis.assess.scoreboard import Scoreboard
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.errors import HeldOutError, OutOfTimeError
from statesearch.evaluators.blend import Blend
from statesearch.machine.cores import on_cores
from statesearch.machine.deadline import deadline
from statesearch.plugins.specs import maker_of
from statesearch.resampling.estimates import ROUNDING

# Of the sizes beside the answer's. Each is a fit in every fold, and a blend is many fits.
_MOST, _MOST_OF_A_BLEND, _FEWEST = 64, 6, 3
_MOST_ROWS_IN_ALL, _MOST_ROWS_OF_A_BLEND = 500_000, 75_000
# Sizes far above the answer's cost the most and tell the least: all features have a score already.
_TIMES_WANTED, _NEVER_TOO_LARGE = 3, 300
_AT_A_TIME = 4


@attrs.frozen
class SizeScore:
    """The held-out score of the searches' best subsets of one size; for the answer's, its own.

    Attributes:
        error: The score's standard error.
        shortfall: How far it is below the best size's score.
        shortfall_error: The standard error of that, which is paired row by row.
    """

    size: int
    score: float
    error: float | None
    shortfall: float = 0.0
    shortfall_error: float | None = None

    @property
    def is_good(self) -> bool:
        """Whether it is within one paired standard error of the best."""
        return self.shortfall <= (self.shortfall_error or 0) + ROUNDING


@attrs.frozen
class SizeCurve:
    """The sizes that were tried, of those that half of the searches reached."""

    points: list[SizeScore]
    untried: list[int]

    @property
    def sufficient(self) -> int:
        return next(point.size for point in self.points if point.is_good)

    @property
    def smaller_untried(self) -> list[int]:
        """The sizes that might still do, between the last that is too small and the sufficient."""
        too_small = max((it.size for it in self.points if it.size < self.sufficient), default=0)
        return [size for size in self.untried if too_small < size < self.sufficient]


def find_sizes(
    board: Scoreboard, results: Sequence[Result | None], wanted: int, seconds: float
) -> SizeCurve:
    """As many sizes as are affordable. A search that did not grow so far gives its largest."""
    held_out, leaders = board.held_out, [{} if it is None else it.by_size for it in results]
    searched = [each for each in leaders if each]
    smallest = max((min(each) for each in searched), default=0)
    reached = Counter(size for each in searched for size in each if size >= smallest)
    common = sorted(size for size, count in reached.items() if 2 * count >= len(searched))
    found: dict[int, HeldOutScore] = {wanted: board.selection}

    def entries(size: int) -> list[Entry]:
        nearest = [each and each[max(at for at in each if at <= size)] for each in leaders]
        return [Entry(board.learner, state.subset if state else Subset()) for state in nearest]

    def add(sizes: list[int]) -> None:
        # Each batch copies the folds' rows, so only a time limit is a reason to have several.
        batch = _MOST if math.isinf(seconds) else _AT_A_TIME
        for start in range(0, len(sizes), batch):
            rounds = {size: entries(size) for size in sizes[start : start + batch]}
            held_out.predict(list(rounds.values()), "each size", brief=True)
            for size, each in rounds.items():
                with contextlib.suppress(HeldOutError):
                    score = held_out.score(each)
                    if score.failures.keys() <= board.selection.failures.keys():
                        found[size] = score

    def curve() -> SizeCurve:
        best = max(found.values(), key=lambda each: each.estimate.score)
        points = []
        for size in sorted(found):
            own, gap = found[size].estimate, held_out.difference(best, found[size])
            points.append(SizeScore(size, own.score, own.error, gap.score, gap.error))
        return SizeCurve(points, [size for size in common if size not in found])

    most = min(_MOST, max(_MOST_ROWS_IN_ALL // held_out.outer.most_rows, _FEWEST))
    if isinstance(board.learner, Blend):
        most = min(_MOST_OF_A_BLEND, _MOST_ROWS_OF_A_BLEND // held_out.outer.most_rows)
    largest = max(_TIMES_WANTED * wanted, 0 if most < _MOST else _NEVER_TOO_LARGE)
    near = [size for size in common if size <= largest and size != wanted]
    with (
        contextlib.suppress(OutOfTimeError),
        on_cores(held_out.n_jobs, is_built_in=maker_of(board.learner) == "built-in"),
        deadline(seconds, firm=True),
    ):
        add(_spaced(near, most if len(near) <= most else most - most // 2))
        if len(near) > most:  # The other half goes where the sufficient size lies.
            add(_spaced([it for it in curve().smaller_untried if it in near], most // 2))
    return curve()


def _spaced(sizes: list[int], count: int) -> list[int]:
    """So many of the sizes, at about even ratios, and at neither end if they are few."""
    if len(sizes) <= count:
        return sizes
    ends = np.geomspace(max(sizes[0], 1), sizes[-1], 2 * count + 1)
    return sorted({sizes[np.abs(np.array(sizes) - aim).argmin()] for aim in ends[1::2]})
