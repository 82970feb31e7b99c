"""The values of a table's features, which evaluators read by columns and never change."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.machine.deadline import checkpoint

_CELLS_OF_A_BLOCK = 1 << 20
_CELLS_OF_A_STRIP = 1 << 16


def read_only(values: Any) -> NDArray[Any]:
    """A view that cannot be written to. Whoever holds the array itself still can."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def strips(matrix: NDArray[Any]) -> Iterator[slice]:
    """Ranges of rows that stay in a core's cache, as does what is computed from them."""
    step = _CELLS_OF_A_STRIP // max(matrix[:1].size, 1) + 1
    return (slice(start, start + step) for start in range(0, len(matrix), step))


class Store:
    """Rows by features, as float64. Categories are codes from 0, and missing is NaN.

    Attributes:
        matrix: The values as they are stored, for work that treats both kinds alike, as `@` does.
    """

    is_sparse = False

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape: tuple[int, int] = matrix.shape

    @functools.cached_property
    def dense(self) -> Floats:
        """Every value, read-only."""
        return read_only(self.matrix.toarray(order="C") if self.is_sparse else self.matrix)

    def columns(self, positions: Iterable[int]) -> Floats:
        """These columns as a dense array, only to be read."""
        kept = np.fromiter(positions, np.intp)
        if self.is_sparse:
            return np.asarray(self.matrix[:, kept].toarray(order="C"))
        is_all = len(kept) == self.shape[1] and (kept == np.arange(len(kept))).all()
        return self.dense if is_all else self.dense.take(kept, axis=1)

    def blocks(self, positions: Iterable[int] | None = None) -> Iterator[tuple[Ints, Floats]]:
        """These columns, or all, a few megabytes at a time: their positions and their values."""
        kept = np.arange(self.shape[1]) if positions is None else np.fromiter(positions, np.intp)
        width = max(_CELLS_OF_A_BLOCK // max(self.shape[0], 1), 1)
        for first in range(0, len(kept), width):
            checkpoint()
            yield (some := kept[first : first + width]), self.columns(some)

    def count_nonzero(self) -> Ints:
        """For each column, how many of its values are not zero."""
        if self.is_sparse:
            return np.asarray(np.diff(self.matrix.indptr))
        return np.asarray(np.count_nonzero(self.matrix, axis=0))

    def take_rows(self, rows: NDArray[Any]) -> "Store":
        return type(self)(self.matrix[rows])

    def take_columns(self, positions: Iterable[int]) -> "Store":
        if self.is_sparse:
            return SparseStore(self.matrix[:, np.fromiter(positions, np.intp)])
        return DenseStore(self.columns(positions))

    def joined(self, other: "Store", axis: int) -> "Store":
        """A store of this kind, with the other's rows (axis 0) or columns (1) after its own."""
        if not self.is_sparse:
            return DenseStore(np.concatenate([self.matrix, other.dense], axis))
        from scipy.sparse import hstack, vstack

        return SparseStore((vstack, hstack)[axis]([self.matrix, SparseStore(other.matrix).matrix]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix,)  # Pickling forgets that an array is read-only.


class DenseStore(Store):
    def __init__(self, matrix: Floats) -> None:
        super().__init__(read_only(matrix))


class SparseStore(Store):
    """Compressed sparse columns, with sorted rows and no stored zeros."""

    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        import scipy.sparse

        own = scipy.sparse.csc_array(matrix, dtype=np.float64, copy=True)
        own.sum_duplicates()
        own.eliminate_zeros()
        own.data.flags.writeable = False
        super().__init__(own)
