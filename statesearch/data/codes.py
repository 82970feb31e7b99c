"""Ranks, and arrays of codes, in which each row holds the number of its class or group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints


def renumber(values: NDArray[Any]) -> Ints:
    """Codes from 0 with no gaps, in the order of the values."""
    is_integer = values.dtype.kind in "iu" and values.dtype != np.uint64 and len(values) > 0
    # Counting is faster than sorting, but needs room for every value up to the highest.
    if is_integer and values.min() >= 0 and values.max() <= 8 * len(values):
        return (np.cumsum(np.bincount(values) > 0) - 1).take(values)
    return np.unique(values, return_inverse=True)[1]


def cross(first: NDArray[Any], second: NDArray[Any]) -> Ints:
    """Codes from 0 with no gaps, shared by the rows that agree in both of these."""
    return renumber(first.astype(np.intp) * (second.max() + 1) + second)


def representatives(codes: Ints) -> Ints:
    """The first row of each group, given codes from 0."""
    first = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def first_rows(values: NDArray[Any]) -> Ints:
    """For each row, the first row that has its value."""
    codes = renumber(values)
    return representatives(codes)[codes]


def evened(codes: Ints, weights: Floats) -> Floats:
    """The rows' weights, scaled so that those of each code add up to 1."""
    return np.asarray(weights / np.bincount(codes, weights).clip(1e-300)[codes])


def mid_ranks(values: Floats, weights: Any = 1.0) -> Floats:
    """Along the last axis: the weight of the lower values, and half of that of the equal ones."""
    order = np.argsort(values)
    ascending = np.take_along_axis(values, order, -1)
    each = np.take_along_axis(np.broadcast_to(weights, values.shape), order, -1)
    through = np.cumsum(each, axis=-1, dtype=np.float64)
    before, tied = through - each, ascending[..., 1:] == ascending[..., :-1]
    before[..., 1:][tied], through[..., :-1][tied] = 0, np.inf
    before = np.maximum.accumulate(before, axis=-1)
    through = np.minimum.accumulate(through[..., ::-1], axis=-1)[..., ::-1]
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, (before + through) / 2, -1)
    return ranks
