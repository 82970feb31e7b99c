"""The scorer that `Knn.bind` returns."""

from collections.abc import Iterable

import numpy as np

from statesearch.engine.scorers import Traits
from statesearch.evaluators.compiling import kernel
from statesearch.evaluators.knn.problem import TIE, Problem
from statesearch.evaluators.knn.twin import Twin


class KnnScorer:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.traits = Traits(metric=problem.metric)
        self._columns = np.ascontiguousarray(problem.X.T)

    def __call__(self, subset: Iterable[int]) -> float:
        return self.problem.target.score(*self.predict(subset))

    def predict(self, subset):
        p = self.problem
        if p.ties == "first":
            return Twin(p).predict(subset)
        features = np.array(sorted(subset), dtype=np.intp)
        terms = (p.divisor, p.cap, p.fill)
        rows = (p.groups, p.n_known, p.first_asked)
        return _predict(self._columns, features, *terms, *rows, p.k, *p.target[:3])


@kernel
def _predict(X, features, divisor, cap, fill, groups, n, first, k, n_classes, labels, values):
    outcomes = np.zeros(X.shape[1] - first)
    counts = np.zeros(X.shape[1] - first, np.intp)
    d, top, votes = np.empty(n), np.empty(k), np.empty(n_classes, np.intp)
    for i in range(first, X.shape[1]):
        for j in range(n):
            d[j] = np.inf if groups[i] == groups[j] else 0.0
        for f in features:
            own, s, most, instead = X[f, i], divisor[f], cap[f], fill[f]
            for j in range(n):
                t = ((own - X[f, j]) / s) ** 2
                d[j] += t if t <= most else instead
        top[:] = np.inf
        for j in range(n):
            x = d[j]
            if x < top[k - 1]:
                for slot in range(k):
                    top[slot], x = min(top[slot], x), max(top[slot], x)
        votes[:] = 0
        for j in range(n):
            if d[j] <= top[k - 1] * TIE:
                if n_classes:
                    votes[labels[j]] += 1
                else:
                    outcomes[i - first] += values[j]
                    counts[i - first] += 1
        if n_classes:
            outcomes[i - first] = 1.0
            for c in range(n_classes):
                counts[i - first] += votes[c] == votes[labels[i]]
                if votes[c] > votes[labels[i]]:
                    outcomes[i - first] = 0.0
    return outcomes, counts
