"""Sums of the rows' losses that depend on neither their order nor how they are split up.

A row's loss is a fraction of at most 1. It is found to about 100 bits and cut into three limbs,
each on a fixed grid, so that every addition is exact. The total is rounded once, and sums that are
equal in exact arithmetic therefore give the same float.
"""

import numpy as np
from statesearch.evaluators.knn.lanes import Lanes, fused, load, store, where

from statesearch.evaluators.compiling import inlined
from statesearch.evaluators.knn.survey import Floats
from statesearch.evaluators.knn.target import Target

LIMBS = 3


@inlined
def charge(
    sums: Floats, at: int, target: Target, value: Lanes, outcome: Lanes, count: Lanes, active: Lanes
) -> Lanes:
    """Add a verdict's loss to the limbs of `sums[at]`, and return it. `value` is the query's."""
    if target.n_classes:
        numerator, rest = (count - outcome) * target.unit, count * 0
        denominator = count * value
    else:
        miss = count * value - outcome
        numerator = miss * miss
        rest = fused(miss, miss, 0 - numerator)
        denominator = count * count
    inverse = where(active, 1 / denominator, 0)
    high = loss = numerator * inverse
    low = (fused(0 - high, denominator, numerator) + rest) * inverse
    # Adding and subtracting this rounds to the grid.
    magic = 1.5 * 2.0**52 * target.grid
    for limb in range(at * LIMBS, at * LIMBS + LIMBS):
        high_part, low_part = (high + magic) - magic, (low + magic) - magic
        store(sums, limb, load(sums, limb) + (high_part + low_part))
        high, low, magic = high - high_part, low - low_part, magic * target.grid
    return loss


def scores(high: Floats, middle: Floats, low: Floats, target: Target) -> Floats:
    """The scores that these sums of limbs stand for."""
    if not target.n_classes:
        return 1 - (high + (middle + low)) / target.unit
    shares = ((target.unit - high) - (middle + low)) / target.unit
    return np.where(shares > 1e-18, shares, 0.0)  # Less than any row's credit is rounding.
