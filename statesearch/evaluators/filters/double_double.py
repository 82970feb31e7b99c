"""Numbers of 32 digits for kernels: an unevaluated sum of two floats (Dekker 1971).

A complex holds the pair, only because numba keeps it in registers and arrays at no cost: `real` is
the nearest float to the number, and `imag` is what remains.
"""

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit.compiling import inlined

Pairs = NDArray[np.complex128]

_SPLITTER = 2.0**27 + 1


@inlined
def add(a: complex, b: complex) -> complex:
    """a + b, to 32 digits of the larger."""
    return _normal(_sum(a, b))


@inlined
def multiply(a: complex, b: complex) -> complex:
    return _normal(_product(a, b))


@inlined
def add_products(total: complex, a: Pairs, b: Pairs, n: int) -> complex:
    """total + a[:n] @ b[:n]. Normalising only once keeps each step from waiting on the last."""
    for each in range(n):
        total = _sum(total, _product(a[each], b[each]))
    return add(complex(total.real, 0.0), complex(total.imag, 0.0))


@inlined
def reciprocal(a: complex) -> complex:
    guess = 1 / a.real
    shortfall = add(complex(1.0, 0.0), multiply(a, complex(-guess, 0.0)))
    return _normal(complex(guess, guess * shortfall.real))


@inlined
def _sum(a: complex, b: complex) -> complex:
    high = a.real + b.real
    from_b = high - a.real
    return complex(high, a.imag + (((a.real - (high - from_b)) + (b.real - from_b)) + b.imag))


@inlined
def _product(a: complex, b: complex) -> complex:
    a_top, b_top = _top_half(a.real), _top_half(b.real)
    a_rest, b_rest = a.real - a_top, b.real - b_top
    high = a.real * b.real
    lost = ((a_top * b_top - high) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return complex(high, lost + (a.real * b.imag + a.imag * b.real))


@inlined
def _normal(a: complex) -> complex:
    nearest = a.real + a.imag
    return complex(nearest, a.imag - (nearest - a.real))


@inlined
def _top_half(value: float) -> float:
    """The leading 26 bits, so that a product of two halves is exact."""
    scaled = _SPLITTER * value
    return scaled - (scaled - value)
