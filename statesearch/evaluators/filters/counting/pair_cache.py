"""Remembering a number for each pair of columns, in bounded memory."""

import threading

import numpy as np
from numpy.typing import NDArray

_MOST_ENTRIES = 1 << 23


class PairCache:
    """A table that kernels fill as they go: `values[slots[a], b]`, NaN until it is known.

    A search pairs a few chosen columns with all the others, so only those get a slot, for as long
    as slots last. A column whose slot is -1 has its pairs computed each time. Threads may race to
    fill an entry, but they write the same number.
    """

    def __init__(self, n_columns: int) -> None:
        n_slots = min(n_columns, _MOST_ENTRIES // n_columns)
        self.values = np.empty((n_slots, n_columns))
        self.slots = np.full(n_columns, -1, dtype=np.intp)
        self._n_used = 0
        self._lock = threading.Lock()

    def reserve(self, columns: NDArray[np.intp]) -> None:
        """Give slots to those of `columns` that lack one. -1 is passed over."""
        if self._n_used == len(self.values):
            return
        with self._lock:
            wanted = np.unique(columns[(columns >= 0) & (self.slots[columns] < 0)])
            slots = np.arange(self._n_used, min(self._n_used + len(wanted), len(self.values)))
            self.values[slots] = np.nan
            self.slots[wanted[: len(slots)]] = slots
            self._n_used += len(slots)

    def __reduce__(self) -> tuple[type["PairCache"], tuple[int]]:
        return PairCache, (len(self.slots),)
