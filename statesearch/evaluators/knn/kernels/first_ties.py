"""The kernel for `ties=first`: the definition's own sums, compared exactly, row by row."""

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.jit.compiling import kernel


@kernel
def find_nearest(
    columns: Floats,
    divisor: Floats,
    cap: Floats,
    fill: Floats,
    groups: NDArray[np.int32],
    n_known: int,
    first: int,
    nearest: Ints,
) -> None:
    """From row `first` on, fill `nearest` with each row's voters, the nearest first."""
    k = nearest.shape[1]
    distances, voters = np.empty(n_known), np.empty(k + 1, np.intp)
    for query in range(first, first + len(nearest)):
        for row in range(n_known):
            distances[row] = np.inf if groups[row] == groups[query] else 0.0
        for f in range(len(columns)):
            column, own = columns[f], columns[f, query]
            scale, most, instead = divisor[f], cap[f], fill[f]
            for row in range(n_known):
                difference = (own - column[row]) / scale
                term = difference * difference
                distances[row] += term if term <= most else instead
        for row in range(n_known):
            rank = min(row, k)
            while rank and distances[row] < distances[voters[rank - 1]]:
                voters[rank] = voters[rank - 1]
                rank -= 1
            voters[rank] = row
        for rank in range(k):
            nearest[query - first, rank] = voters[rank]
