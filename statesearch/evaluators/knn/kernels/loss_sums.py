"""Sums of the rows' losses that depend on neither their order nor how they are split up.

A row's loss is a fraction of at most 1. It is found to about 100 bits and cut into three limbs,
each on a fixed grid, so that every addition is exact. The total is rounded once, and sums that are
equal in exact arithmetic therefore give the same float.
"""

from typing import Any

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.vectors import WIDTH, Lanes, fused, load, store, where
from statesearch.evaluators.knn.definition.target import Target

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


def scores_of(limbs: Floats, target: Target) -> Floats:
    """The score of each line of limbs."""
    high, rest = limbs[:, 0], limbs[:, 1] + limbs[:, 2]
    if target.brier or not target.n_classes:
        return 1 - (high + rest) / target.null_loss
    shares = ((target.unit - high) - rest) / target.unit
    return np.where(shares <= 1e-16, 0.0, shares)  # Less than any row's credit is rounding.
