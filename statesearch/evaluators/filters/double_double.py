"""Numbers of 32 digits for kernels: an unevaluated sum of two floats (Dekker 1971).

A complex holds the pair, only because numba keeps it in registers and arrays at no cost: `real` is
the nearest float to the number, and `imag` is what remains.
"""

from statesearch.evaluators.compiling import inlined

_SPLITTER = 2.0**27 + 1


@inlined
def add(a: complex, b: complex) -> complex:
    """a + b, to 32 digits of the larger."""
    high = a.real + b.real
    from_b = high - a.real
    low = ((a.real - (high - from_b)) + (b.real - from_b)) + (a.imag + b.imag)
    return _normal(high, low)


@inlined
def multiply(a: complex, b: complex) -> complex:
    a_top, b_top = _top_half(a.real), _top_half(b.real)
    a_rest, b_rest = a.real - a_top, b.real - b_top
    high = a.real * b.real
    lost = ((a_top * b_top - high) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return _normal(high, lost + (a.real * b.imag + a.imag * b.real))


@inlined
def reciprocal(a: complex) -> complex:
    guess = 1 / a.real
    shortfall = add(complex(1.0, 0.0), multiply(a, complex(-guess, 0.0)))
    return _normal(guess, guess * shortfall.real)


@inlined
def _normal(high: float, low: float) -> complex:
    nearest = high + low
    return complex(nearest, low - (nearest - high))


@inlined
def _top_half(value: float) -> float:
    """The leading 26 bits, so that a product of two halves is exact."""
    scaled = _SPLITTER * value
    return scaled - (scaled - value)
