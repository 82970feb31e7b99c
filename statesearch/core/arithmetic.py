"""Arithmetic on scores in which ties survive: here 0.93 - 0.02 equals 0.94 - 0.03."""

import functools
import math
from fractions import Fraction

# Scores are mostly counts over rows. A float holds 16 digits, so two fractions with denominators
# this small never share one near 1, and the fraction that was meant can be recovered.
_LARGEST_DENOMINATOR = 10**7


@functools.lru_cache(maxsize=1 << 14)
def meant(value: float) -> Fraction:
    """The simple fraction, or else the shortest decimal, that rounds to a finite `value`."""
    simple = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    return simple if float(simple) == value else Fraction(repr(value))


def subtract(score: float, amount: float | Fraction) -> float:
    """`score - amount`, rounded once."""
    if not amount or math.isinf(score) or math.isinf(amount):
        return score - float(amount)
    exact = amount if isinstance(amount, Fraction) else meant(float(amount))
    return float(meant(score) - exact)
