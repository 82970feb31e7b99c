"""Folds that the user gives, as a splitter or as pairs of rows, inside or outside a search."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints, Mask
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError, StateSearchError
from statesearch.resampling.folds import Split


def ask_splitter(
    splitter: Any, data: Dataset, groups: Ints | None, rows: Ints, keyword: str
) -> list[Split]:
    """What a splitter makes of the table's rows in this order. It was given as `keyword`."""
    name = f"{keyword}={splitter!r}" if hasattr(splitter, "split") else keyword
    try:
        if hasattr(splitter, "split"):
            in_order = None if groups is None or _ignores_groups(splitter) else groups[rows]
            splitter = splitter.split(data.store.matrix[rows], data.y[rows], in_order)
        splits = [Split(positions(train), positions(test)) for train, test in splitter]
    except StateSearchError:
        raise
    except (ValueError, TypeError, IndexError) as error:
        message = f"{name} cannot split {data.name}: {str(error).rstrip('.')}"
        if groups is None and "groups" in str(error):
            message += "; load the table with row_groups"
        raise OptionError(message) from error
    last = max((side.max(initial=0) for split in splits for side in split), default=0)
    if last >= len(rows):
        raise OptionError(
            f"cannot split {data.name}: {keyword} names row {last}, but there are {len(rows)}. "
            "A list of splits fits one table only; inside outer folds, give a number or a splitter"
        )
    return [Split(rows[train], rows[test]) for train, test in splits]


def _ignores_groups(splitter: Any) -> bool:
    """Such a splitter of scikit-learn's own would warn if it were given them."""
    is_stock = type(splitter).__module__.startswith("sklearn.")
    return is_stock and not splitter.get_metadata_routing().consumes("split", ["groups"])


def positions(rows: Any) -> Ints:
    """Rows that were given by position, or as a mask."""
    given = np.asarray(rows)
    return np.flatnonzero(given) if given.dtype == bool else given.astype(np.intp)


def shared(codes: NDArray[Any] | None, split: Split) -> Mask:
    """For each training row, whether a test row has its code."""
    if codes is None:
        return np.zeros(len(split.train), bool)
    return np.isin(codes[split.train], codes[split.test])
