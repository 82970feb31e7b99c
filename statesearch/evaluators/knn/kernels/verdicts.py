"""From a final poll to a verdict: a row's credit or prediction, as a fraction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.vectors import (
    Lanes,
    as_floats,
    bits,
    greater,
    load,
    splat,
    store,
    where,
)
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.voting import Candidates


@inlined
def is_clear(target: Target, count: Lanes, agreeing: Lanes) -> bool:
    """Whether, in every lane, the query's class wins alone if it has a majority, and else loses."""
    twice = agreeing + agreeing
    close = twice == count if target.n_classes == 2 else twice <= count
    return target.n_classes > 0 and not target.brier and not bits(close & (agreeing > 0))


@inlined
def verdict_of_lanes(
    candidates: Candidates, kept: int, limit: Lanes, target: Target, polled: Any, voters: Any
) -> Any:
    """The credit or the prediction from a final poll, as a numerator and a denominator."""
    count, agreeing, total = polled
    if not target.n_classes:
        return total, as_floats(count)
    if target.brier and target.n_classes == 2:
        others = as_floats(count - agreeing)
        return _brier_credit(as_floats(count), as_floats(agreeing), others * others)
    if target.n_classes == 2 or is_clear(target, count, agreeing):
        twice = agreeing + agreeing
        return where(twice < count, 0.0, 1.0), where(twice == count, 2.0, 1.0)
    count_classes(candidates, kept, limit, target, voters)
    return credit(target, candidates.votes, count, agreeing)


@inlined
def count_classes(
    candidates: Candidates, kept: int, limit: Lanes, target: Target, voters: Any
) -> None:
    """Fill in `votes`, from the rows within the limit."""
    for label in range(target.n_classes):
        store(candidates.votes, label, splat(np.int32(0)))
    for slot in range(kept):
        row = candidates.rows[slot]
        label, weight = target.labels[row], 1 if voters is None else voters[0][row]
        votes, within = load(candidates.votes, label), load(candidates.found, slot) <= limit
        store(candidates.votes, label, where(within, votes + weight, votes))


@inlined
def credit(target: Target, votes: NDArray[np.int32], count: Lanes, agreeing: Lanes) -> Any:
    """The verdict from each class's votes, of which the query's class has `agreeing`."""
    if target.brier:
        own = as_floats(agreeing)
        squares = 0 - own * own
        for label in range(len(votes)):
            each = as_floats(load(votes, label))
            squares = squares + each * each
        return _brier_credit(as_floats(count), own, squares)
    most, sharing = agreeing, splat(np.int32(0))
    for label in range(len(votes)):
        most = greater(most, load(votes, label))
        sharing = where(load(votes, label) == agreeing, sharing + 1, sharing)
    return where(most > agreeing, 0.0, 1.0), as_floats(sharing)


@inlined
def verdict_of_row(target: Target, tally: Floats, count: float, row: Any) -> tuple[float, float]:
    """One row's verdict, from a count and a tally of voters that both include the row itself."""
    if not target.n_classes:
        return tally[0] - target.values[row], count - 1
    own = np.uint32(target.labels[row])
    agreeing = tally[own] - 1
    beaten, sharing, squares = False, 1.0, 0.0
    for label in range(target.n_classes):
        beaten |= (label != own) & (tally[label] > agreeing)
        sharing += tally[label] == agreeing
        squares += (label != own) * tally[label] * tally[label]
    if target.brier:
        credit: tuple[float, float] = _brier_credit(count - 1, agreeing, squares)
        return credit
    return 1.0 - beaten, sharing


@inlined
def _brier_credit(count: Any, agreeing: Any, squares: Any) -> Any:
    """1 less half the Brier score, as a fraction. `squares` are of the other classes' votes."""
    others = count - agreeing
    return count * count - (others * others + squares) * 0.5, count * count
