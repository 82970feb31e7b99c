"""Entropy in whole numbers, so that sums do not depend on their order and ties stay ties."""

import math

import numpy as np
from numpy.typing import NDArray


def bit(n_rows: int) -> float:
    """The units in one bit: as many as let a few entropies of `n_rows` rows add up in an int64."""
    return 2.0 ** (60 - (n_rows * n_rows.bit_length()).bit_length())


def n_log_n(n_rows: int) -> NDArray[np.int64]:
    """n log2 n in units of `bit`, for each n up to `n_rows`.

    A group of n rows with c of each class holds `t[n] - sum(t[c])` of entropy. Only the logarithms
    of primes are rounded, and the others are their sums. So log(ab) is exactly log a + log b, and
    any two entropies that are equal in exact arithmetic are equal here.
    """
    n = np.arange(n_rows + 1)
    factor = n.copy()
    for divisor in range(math.isqrt(n_rows), 1, -1):
        factor[divisor * divisor :: divisor] = divisor  # The smallest, a prime, is written last.
    logs = np.zeros(n_rows + 1, dtype=np.int64)
    for power in range(1, n_rows.bit_length()):
        span = slice(1 << power, 2 << power)  # A cofactor is at most half, so it is done already.
        prime = factor[span]
        logs[span] = np.rint(np.log2(prime) * bit(n_rows)).astype(np.int64) + logs[n[span] // prime]
    return n * logs
