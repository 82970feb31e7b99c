"""Sums of the rows' losses that depend on neither their order nor how they are split up.

A row's loss is a fraction of at most 1. It is found to about 100 bits and cut into three limbs,
each on a fixed grid, so that every addition is exact. The total is rounded once, and sums that are
equal in exact arithmetic therefore give the same float.
"""

from typing import Any

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    fused,
    load,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.feature_matrix import Features

LIMBS = 3


@inlined
def loss_of(target: Target, value: Lanes, outcome: Lanes, count: Lanes) -> Any:
    """The limbs of a verdict's loss. `value` is the query row's in the target."""
    if target.n_classes:
        numerator, denominator = (count - outcome) * target.unit, count * value
        inverse = 1 / denominator
        rest = fused(0 - count, value, denominator) * (numerator * inverse)
    else:
        miss = count * value - outcome
        numerator, denominator = miss * miss, count * count
        inverse = 1 / denominator
        rest = fused(miss, miss, 0 - numerator)
    high = numerator * inverse
    low = (fused(0 - high, denominator, numerator) + rest) * inverse
    magic = 1.5 * 2.0**52 * target.grid
    # Adding and subtracting it rounds to the grid.
    first = (high + magic) - magic  # `low` is too small to have a part on this grid.
    high, magic = high - first, magic * target.grid
    high_part, low_part = (high + magic) - magic, (low + magic) - magic
    rest, magic = (high - high_part) + (low - low_part), magic * target.grid
    return first, high_part + low_part, (rest + magic) - magic


@inlined
def charge(sums: Floats, at: int, loss: Any, lanes: Lanes) -> None:
    """Add a loss to `sums[at]`, in these lanes."""
    for limb in range(LIMBS):
        before = load(sums, at * LIMBS + limb)
        store(sums, at * LIMBS + limb, where(lanes, before + loss[limb], before))


@inlined
def charge_verdicts(
    target: Target, values: Floats, verdicts: Floats, sums: Floats, at: int
) -> None:
    """Charge all rows. `verdicts` holds their numerators, then denominators, padded with zeros."""
    for vector in range(verdicts.shape[1] // WIDTH):
        count = load(verdicts[1], vector)
        loss = loss_of(target, load(values, vector), load(verdicts[0], vector), count)
        charge(sums, at, loss, count > 0)


@lean_kernel
def read_scores(sums: Floats, lanes: Features, target: Target, scores: Floats) -> None:
    """Fill in the scores of these lanes, counted through all of `sums`."""
    for i, lane in enumerate(lanes):
        high, middle, low = sums[lane // WIDTH, :, lane % WIDTH]
        scores[i] = score_of(high, middle + low, target)


@lean_kernel
def read_totals(sums: Floats, target: Target, scores: Floats) -> None:
    """Fill in the score of each of `sums`, whose lanes are different rows."""
    for i in range(len(sums)):
        high, middle = sum_of(load(sums[i], 0)), sum_of(load(sums[i], 1))
        scores[i] = score_of(high, middle + sum_of(load(sums[i], 2)), target)


@inlined
def score_of(high: float, rest: float, target: Target) -> float:
    """From a sum's first limb and the sum of its others."""
    if target.brier or not target.n_classes:
        return 1 - (high + rest) / target.null_loss
    share = ((target.unit - high) - rest) / target.unit
    return share if share > 1e-16 else 0.0  # Less than any row's credit is rounding.
