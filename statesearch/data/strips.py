"""Passing over a large matrix a few rows at a time."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

_CELLS = 1 << 16


def strips(matrix: NDArray[Any]) -> Iterator[slice]:
    """Ranges of rows that stay in a core's cache, as does what is computed from them."""
    step = _CELLS // max(matrix[:1].size, 1) + 1
    return (slice(start, start + step) for start in range(0, len(matrix), step))
