"""What a subset shares with the one before it, and when a kernel pauses."""

from statesearch.evaluators.filters.prefixes import Padded
from statesearch.evaluators.jit.compiling import inlined

MOST_VISITS = 1 << 26  # To rows, in one call. Only between calls can an interrupt act.


@inlined
def shared_and_size(subsets: Padded, row: int) -> tuple[int, int]:
    """How many features a row shares with the start of the one before it, and how many it has."""
    size = subsets.shape[1]
    while size and subsets[row, size - 1] < 0:
        size -= 1
    shared = 0
    while row and shared < size and subsets[row, shared] == subsets[row - 1, shared]:
        shared += 1
    return shared, size
