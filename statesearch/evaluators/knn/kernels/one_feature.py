"""The kernel for one feature alone, with no groups and no missing numbers.

In sorted order a row's voters are adjacent, since a term grows with the difference, also as
rounded. Rows of equal value share them. The arithmetic is the definition's own. With categories,
the voters are those of the row's own if they are enough, and else all rows.
"""

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.prepared_data import TIE
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.feature_matrix import Rows
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, charge_verdicts, scores_of
from statesearch.evaluators.knn.kernels.row_tree import vectors_for
from statesearch.evaluators.knn.kernels.voting import verdict_of_row


def score_alone(columns: Floats, divisors: Floats, caps: Floats, target: Target, k: int) -> Floats:
    """The score of each column."""
    (n_columns, n_rows), width = columns.shape, target.n_classes or 1
    sums = np.zeros((n_columns, LIMBS, WIDTH))
    orders = columns.argsort().astype(np.uint32)
    runs = np.empty(n_rows + 2), np.empty(n_rows + 2, np.uint32)
    by_position, before = np.zeros((3, vectors_for(n_rows) * WIDTH)), np.zeros((n_rows + 2, width))
    columns = np.ascontiguousarray(columns)
    _charge_columns(columns, orders, divisors, caps, target, k, *runs, by_position, before, sums)
    return scores_of(sums.sum(axis=2), target)


@lean_kernel
def _charge_columns(
    columns: Floats,
    orders: Rows,
    divisors: Floats,
    caps: Floats,
    target: Target,
    k: int,
    levels: Floats,
    starts: Rows,
    by_position: Floats,
    before: Floats,
    sums: Floats,
) -> None:
    values, verdicts, tally = by_position[0], by_position[1:], before[-1]
    for f in range(len(columns)):
        order, divisor = orders[f], divisors[f]
        n_runs = _find_runs(columns[f], order, levels, starts)
        _accumulate(order, target, values, before)
        for run in range(1, n_runs + 1):
            if caps[f] > 0:
                low, high = _voting_runs(levels, starts, n_runs, run, divisor, k)
            else:
                low, high = (run, run) if starts[run + 1] - starts[run] > k else (1, n_runs)
            first, last = starts[low], starts[high + 1]
            for label in range(len(tally)):
                tally[label] = before[last, label] - before[first, label]
            for position in range(starts[run], starts[run + 1]):
                verdict = verdict_of_row(target, tally, np.float64(last - first), order[position])
                verdicts[0, position], verdicts[1, position] = verdict
        charge_verdicts(target, values, verdicts, sums, f)


@inlined
def _find_runs(column: Floats, order: Rows, levels: Floats, starts: Rows) -> int:
    """Number the runs of equal values from 1, between two that are infinitely far."""
    n_runs, previous = 0, -np.inf
    levels[0] = previous
    for position in range(len(order)):
        level = column[order[position]]
        following = np.uint64(n_runs + 1)
        levels[following], starts[following] = level, position
        n_runs += level != previous
        previous = level
    levels[n_runs + 1], starts[n_runs + 1] = np.inf, len(order)
    return n_runs


@inlined
def _accumulate(order: Rows, target: Target, values: Floats, before: Floats) -> None:
    """For each position, the sum of the earlier rows' values, or the count of each class."""
    for position in range(len(order)):
        values[position] = target.values[order[position]]
    for label in range(before.shape[1]):
        total = 0.0
        for position in range(len(order)):
            vote = 1.0 if target.n_classes else values[position]
            total += vote * (target.labels[order[position]] == label)
            before[position + 1, label] = total


@inlined
def _voting_runs(
    levels: Floats, starts: Rows, n_runs: int, run: int, divisor: float, k: int
) -> tuple[int, int]:
    """The first and the last run that vote for the rows of this one."""
    low = high = run
    level, gap = levels[run], 0.0
    while starts[np.uint64(high + 1)] - starts[np.uint64(low)] <= k:
        below, above = level - levels[np.uint64(low - 1)], levels[np.uint64(high + 1)] - level
        gap = min(below, above)
        low, high = low - (below <= above), high + (above < below)
    limit = _squared(gap / divisor) * TIE
    while low > 1 and _squared((level - levels[np.uint64(low - 1)]) / divisor) <= limit:
        low -= 1
    while high < n_runs and _squared((levels[np.uint64(high + 1)] - level) / divisor) <= limit:
        high += 1
    return low, high


@inlined
def _squared(value: float) -> float:
    return value * value
