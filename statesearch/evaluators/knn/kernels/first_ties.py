"""The kernel for `ties=first`: the definition's own sums, compared exactly, row by row."""

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import kernel
from statesearch.evaluators.knn.definition.target import Target


@kernel
def predict_first(
    columns: Floats,
    divisor: Floats,
    cap: Floats,
    fill: Floats,
    groups: NDArray[np.int32],
    target: Target,
    k: int,
    n_known: int,
    first: int,
    outcomes: Floats,
) -> None:
    """From row `first` on, fill `outcomes` with each row's credit, or its voters' sum."""
    distances = np.empty(n_known)
    voters, votes = np.empty(k + 1, np.int64), np.empty(target.n_classes, np.int64)
    for query in range(first, first + len(outcomes)):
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

        outcome = 0.0
        if target.n_classes:
            for rank in range(k):
                votes[target.labels[voters[rank]]] = 0
            for rank in range(k):
                votes[target.labels[voters[rank]]] += 1
            winner = target.labels[voters[0]]
            for rank in range(k):
                if votes[target.labels[voters[rank]]] > votes[winner]:
                    winner = target.labels[voters[rank]]
            outcome = 1.0 if winner == target.labels[query] else 0.0
        else:
            for rank in range(k):
                outcome += target.values[voters[rank]]
        outcomes[query - first] = outcome
