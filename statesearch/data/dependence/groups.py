"""Groups of rows, as a code for each row: joining them, and telling whether they matter."""

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.codes import cross, first_rows, renumber

TIME_BLOCKS = 10
_FEWEST_GROUPS = 8
_MOST_LEVELS = 32
_FEWEST_OVERSAMPLED = 10


def count_repeats(codes: Ints | None) -> int:
    """How many rows are in the group of an earlier row."""
    return 0 if codes is None else len(codes) - int(np.count_nonzero(np.bincount(codes)))


def are_common(codes: Ints | None, y: NDArray[Any]) -> bool:
    """Whether over a tenth of the rows repeat an earlier row, or over a third of one class."""
    repeats = count_repeats(codes)
    if codes is None or not repeats:
        return False
    if 10 * repeats > len(codes):
        return True
    if y.dtype.kind == "f":
        return False
    sizes = np.bincount(y)
    by_class = np.bincount(y[first_rows(codes) < np.arange(len(y))], minlength=len(sizes))
    return bool(((3 * by_class > sizes) & (by_class >= _FEWEST_OVERSAMPLED)).any())


def are_many(codes: Ints) -> bool:
    """Whether two rows are seldom in one group. A few large groups are the table's clusters."""
    sizes = np.bincount(codes)
    return bool(_FEWEST_GROUPS * (sizes * (sizes - 1)).sum() <= len(codes) * (len(codes) - 1))


def could_be_subjects(codes: Ints, y: NDArray[Any]) -> bool:
    """Whether the groups are many, and neither the classes nor levels such as a day's hours."""
    are_levels = codes.max() < _MOST_LEVELS and disagreement(codes, y) > 1e-9
    return are_many(codes) and not are_levels and not are_classes(codes, y)


def are_classes(codes: Ints, y: NDArray[Any]) -> bool:
    """Whether most rows' class lies mostly in their group, so that holding it out hides it."""
    if y.dtype.kind == "f":
        return False
    cells = cross(codes, y)
    is_confined = 3 * np.bincount(cells)[cells] > 2 * np.bincount(y)[y]
    return bool(2 * np.count_nonzero(is_confined) > len(y))


def disagreement(codes: Ints, y: NDArray[Any]) -> float:
    """How far the targets of two rows of a group differ: 0 if never, 1 if as any two rows' do."""
    pairs, total = pairs_and_differences(codes, y)
    return total / pairs / mean_difference(y) if total else 0.0


def mean_difference(y: NDArray[Any]) -> float:
    """The mean of `differences` over all pairs of rows."""
    pairs, total = pairs_and_differences(np.zeros(len(y), np.intp), y)
    return total / pairs


def pairs_and_differences(codes: Ints, y: NDArray[Any]) -> tuple[int, float]:
    """The pairs of rows within groups, and the sum of `differences` over them."""
    sizes = np.bincount(codes)
    pairs = int((sizes * (sizes - 1)).sum()) // 2
    if y.dtype.kind != "f":
        return pairs, float(pairs - count_equal_pairs(codes * (y.max() + 1) + y))
    means = np.bincount(codes, y) / np.maximum(sizes, 1)
    return pairs, float(sizes[codes] @ np.square(y - means[codes]))


def differences(first: NDArray[Any], second: NDArray[Any]) -> Floats:
    """Between two targets: the squared difference of numbers, and 1 for different classes."""
    gaps = np.square(first - second) if first.dtype.kind == "f" else first != second
    return np.asarray(gaps, dtype=np.float64)


def count_equal_pairs(values: NDArray[Any]) -> int:
    sizes = np.unique(values, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2


def evenly(length: int, most: int) -> Ints:
    """Positions spread by the golden ratio, which no period of the rows can fall in with."""
    if length <= most:
        return np.arange(length)
    return np.unique((np.arange(most) * 0.6180339887498949 % 1 * length).astype(np.intp))


def sample_for_pairs(n_rows: int) -> Ints:
    """Rows enough to hold hundreds of any kind of pair that most rows are in, in random order.

    Sampling thins out all kinds of pairs alike, by the square of the share of rows kept.
    """
    return np.random.RandomState(0).permutation(n_rows)[: max(5000, int(30 * n_rows**0.5))]


def connect(n_nodes: int, first: Ints, second: Ints) -> Ints:
    """For each node, the lowest node that links lead to."""
    lowest = np.arange(n_nodes)
    while (is_open := lowest[first] != lowest[second]).any():
        first, second = lowest[first[is_open]], lowest[second[is_open]]
        np.minimum.at(lowest, np.maximum(first, second), np.minimum(first, second))
        while (lowest != (further := lowest[lowest])).any():
            lowest = further
    return lowest


@overload
def join(first: Ints, second: Ints | None) -> Ints: ...
@overload
def join(first: Ints | None, second: Ints | None) -> Ints | None: ...
def join(first: Ints | None, second: Ints | None) -> Ints | None:
    """The finest grouping that splits no group of either."""
    if first is None or second is None:
        only = second if first is None else first
        return None if only is None else renumber(only)
    offset = int(first.max()) + 1
    return renumber(connect(offset + int(second.max()) + 1, first, second + offset)[first])


def time_blocks(time: Floats, copies: Ints | None) -> Ints:
    """Blocks of adjacent rows. One moment is never split, and a copy joins its earliest."""
    blocks = np.searchsorted(np.sort(time), time) * TIME_BLOCKS // len(time)
    if copies is not None:
        earliest = np.full(copies.max() + 1, TIME_BLOCKS)
        np.minimum.at(earliest, copies, blocks)
        blocks = earliest[copies]
    return renumber(blocks)
