"""The held-out score of each size, and the smallest size that will do."""

import contextlib
import math
from collections import Counter
from collections.abc import Sequence

import attrs
import numpy as np

from statesearch.analysis.assess.held_out import Entry, HeldOut
from statesearch.analysis.assess.judges import Judges
from statesearch.analysis.assess.scoreboard import Scoreboard
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.engine.space.settings import Settings
from statesearch.errors import HeldOutError, OutOfTimeError
from statesearch.machine.cores import on_cores
from statesearch.machine.deadline import deadline
from statesearch.output.waiting import showing
from statesearch.resampling.estimates import ROUNDING
from statesearch.specs import maker_of

_MOST_IN_FULL = 64
_THINNED_TO = 24
# Sizes far above the answer's cost the most and tell the least: all features have a score already.
_TIMES_WANTED, _NEVER_TOO_LARGE = 3, 300
_AT_A_TIME = 4
_MOST_ROWS = 20_000


@attrs.frozen
class SizeScore:
    """The held-out score, and its standard error, of the searches' best subsets of one size."""

    size: int
    score: float
    error: float | None


@attrs.frozen
class SizeCurve:
    """The sizes that were tried, of those that half of the searches reached."""

    points: list[SizeScore]
    untried: list[int]

    @property
    def sufficient(self) -> int | None:
        """The smallest size whose score is within one standard error of the best."""
        if not self.points:
            return None
        best = max(self.points, key=lambda point: point.score)
        floor = best.score - (best.error or 0) - ROUNDING
        return next(point.size for point in self.points if point.score >= floor)

    @property
    def smaller_untried(self) -> list[int]:
        """The sizes that might still do."""
        enough = self.sufficient or 0
        return [size for size in self.untried if size < enough]


def find_sizes(
    board: Scoreboard,
    judges: Judges,
    results: Sequence[Result | None],
    wanted: int,
    settings: Settings,
    seconds: float,
) -> SizeCurve:
    """Every size; of many, `wanted` and a few more, and then those below the sufficient one.

    A search that did not grow so far takes part with its largest subset.
    """
    leaders = [{} if result is None else result.by_size for result in results]
    searched = [each for each in leaders if each]
    smallest = max(min(each) for each in searched)
    reached = Counter(size for each in searched for size in each if size >= smallest)
    common = sorted(size for size, count in reached.items() if 2 * count >= len(searched))
    outer = board.held_out.outer.sampled(_MOST_ROWS, settings.seed)
    held_out = HeldOut(outer, board.held_out.metric, probing=len(results) == 1)
    points: dict[int, SizeScore] = {}

    def entries(size: int) -> list[Entry]:
        nearest = [each and each[max(at for at in each if at <= size)] for each in leaders]
        return judges.entries([state.subset if state else Subset() for state in nearest])

    def add(sizes: list[int]) -> None:
        # Each batch copies the folds' rows, so only a time limit is a reason to have several.
        batch = _MOST_IN_FULL if math.isinf(seconds) else _AT_A_TIME
        for start in range(0, len(sizes), batch):
            rounds = {size: entries(size) for size in sizes[start : start + batch]}
            held_out.predict(list(rounds.values()), "each size")
            for size, each in rounds.items():
                with contextlib.suppress(HeldOutError):
                    found = held_out.score(each)
                    if found.failures.keys() <= board.selection.failures.keys():
                        points[size] = SizeScore(size, found.estimate.score, found.estimate.error)

    def curve() -> SizeCurve:
        tried = [points[size] for size in sorted(points)]
        return SizeCurve(tried, [size for size in common if size not in points])

    near = [size for size in common if size <= max(_TIMES_WANTED * wanted, _NEVER_TOO_LARGE)]
    with (
        contextlib.suppress(OutOfTimeError),
        showing(settings.progress),
        on_cores(settings.n_jobs, is_built_in=maker_of(*judges.of_splits) == "built-in"),
        deadline(seconds, firm=True),
    ):
        add(sorted({*_thinned(near), *{wanted}.intersection(common)}))
        add(curve().smaller_untried[:_MOST_IN_FULL])
    return curve()


def _thinned(sizes: list[int]) -> list[int]:
    """Every small size, then ever fewer, up to the largest."""
    if len(sizes) <= _MOST_IN_FULL:
        return sizes
    dense = _THINNED_TO // 3
    sparse = np.geomspace(dense + 1, len(sizes), _THINNED_TO - dense).round().astype(int)
    return sizes[:dense] + [sizes[rank - 1] for rank in sparse.tolist()]
