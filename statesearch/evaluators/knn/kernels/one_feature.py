"""The kernel for one feature alone, with no groups and no missing values.

In sorted order a row's voters are adjacent, since a term grows with the difference, also as
rounded. Rows of equal value share them. The arithmetic is the definition's own.
"""

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import WIDTH, load
from statesearch.evaluators.knn.definition.prepared_data import TIE
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, charge, loss_of, read_totals
from statesearch.evaluators.knn.kernels.row_tree import Rows
from statesearch.evaluators.knn.kernels.voting import brier_credit


def score_alone(columns: Floats, divisors: Floats, target: Target, k: int) -> Floats:
    """The score of each column."""
    n_columns, n_rows = columns.shape
    sums, scores = np.zeros((n_columns, LIMBS, WIDTH)), np.empty(n_columns)
    orders = columns.argsort().astype(np.uint32)
    runs = np.empty(n_rows + 2), np.empty(n_rows + 2, np.uint32)
    verdicts, before = np.zeros((3, n_rows + WIDTH)), np.zeros((n_rows + 1, target.n_classes or 1))
    _charge_columns(columns, orders, divisors, target, k, *runs, verdicts, before, sums)
    read_totals(sums, target, scores)
    return scores


@lean_kernel
def _charge_columns(
    columns: Floats,
    orders: Rows,
    divisors: Floats,
    target: Target,
    k: int,
    levels: Floats,
    starts: Rows,
    verdicts: Floats,
    before: Floats,
    sums: Floats,
) -> None:
    n_rows, values, outcomes, counts = columns.shape[1], verdicts[0], verdicts[1], verdicts[2]
    for f in range(len(columns)):
        order, divisor = orders[f], divisors[f]
        n_runs = _find_runs(columns[f], order, levels, starts)
        _accumulate(order, target, values, before)
        for run in range(1, n_runs + 1):
            low, high = _voting_runs(levels, starts, n_runs, run, divisor, k)
            first, last = starts[low], starts[high + 1]
            for position in range(starts[run], starts[run + 1]):
                if not target.n_classes:
                    outcomes[position] = before[last, 0] - before[first, 0] - values[position]
                    counts[position] = last - first - 1
                    continue
                own = np.uint32(target.labels[order[position]])
                agreeing = before[last, own] - before[first, own] - 1
                beaten, sharing, squares = False, 1, 0.0
                for label in range(target.n_classes):
                    votes = before[last, label] - before[first, label]
                    beaten |= (label != own) & (votes > agreeing)
                    sharing += votes == agreeing
                    squares += (label != own) * votes * votes
                outcome, count = np.float64(not beaten), np.float64(sharing)
                if target.brier:
                    outcome, count = brier_credit(last - first - 1.0, agreeing, squares)
                outcomes[position], counts[position] = outcome, count
        for vector in range((n_rows + WIDTH - 1) // WIDTH):
            shares = load(counts, vector)
            loss = loss_of(target, load(values, vector), load(outcomes, vector), shares)
            charge(sums, f, loss, shares > 0)


@inlined
def _find_runs(column: Floats, order: Rows, levels: Floats, starts: Rows) -> int:
    """Number the runs of equal values from 1, between two that are infinitely far."""
    n_runs, previous = 0, -np.inf
    levels[0] = previous
    for position, row in enumerate(order):
        level = column[row]
        following = np.uint64(n_runs + 1)
        levels[following], starts[following] = level, position
        n_runs += level != previous
        previous = level
    levels[n_runs + 1], starts[n_runs + 1] = np.inf, len(order)
    return n_runs


@inlined
def _accumulate(order: Rows, target: Target, values: Floats, before: Floats) -> None:
    """For each position, the sum of the earlier rows' values, or the count of each class."""
    for position, row in enumerate(order):
        values[position] = target.values[row]
    for label in range(before.shape[1]):
        total = 0.0
        for position, row in enumerate(order):
            total += (target.labels[row] == label) * (1.0 if target.n_classes else values[position])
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
