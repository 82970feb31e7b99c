"""The final poll for sixteen query rows on one subset, with float64 for the close calls."""

from typing import Any

from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.vectors import (
    Lanes,
    bits,
    gather,
    load,
    multiply_add,
    splat,
    store,
    where,
)
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels import voting
from statesearch.evaluators.knn.kernels.feature_matrix import FeatureMatrix, Features, term
from statesearch.evaluators.knn.kernels.voting import Candidates


@inlined
def final_poll(
    matrix: FeatureMatrix,
    target: Target,
    subset: Features,
    rows: Lanes,
    candidates: Candidates,
    kept: int,
    kth: Lanes,
    rounding: Any,
    voters: Any,
) -> Any:
    """The limit within which the kept rows vote, and what `voting.poll` counts there."""
    widen, slack, exact_to = rounding
    rough, own = kth > exact_to, gather(target.labels, rows, 1)
    limit = where(rough, multiply_add(kth, widen, slack), kth)
    polled = voting.poll(candidates, kept, limit, target, own, voters)
    doubt = voting.in_doubt(candidates, target, polled[0], polled[1], rough)
    if bits(doubt):
        band = voting.Band(voting.surely_within(kth, widen, slack), limit, doubt)
        n_doubted, needed = voting.list_doubted(candidates, kept, band)
        _measure_exactly(matrix, candidates, n_doubted, rows, subset)
        if voting.settle(candidates, n_doubted, needed, band, 0.0)[1]:
            polled = voting.poll(candidates, kept, limit, target, own, voters)
    return limit, polled


@inlined
def _measure_exactly(
    matrix: FeatureMatrix, candidates: Candidates, n_doubted: int, rows: Lanes, subset: Features
) -> None:
    """The definition's own sums: the same operations, in the same order."""
    for index in range(n_doubted):
        store(candidates.exact, index, splat(0.0))
    for feature in subset:
        own = gather(matrix.X[0, feature:], rows, matrix.X.shape[1])
        divisor, cap, fill = matrix.divisor[feature], matrix.cap[feature], matrix.fill[feature]
        for index in range(n_doubted):
            other = matrix.X[candidates.rows[candidates.doubted[index]], feature]
            terms = term((own - other) / divisor, cap, fill)
            store(candidates.exact, index, load(candidates.exact, index) + terms)
