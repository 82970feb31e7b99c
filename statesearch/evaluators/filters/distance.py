"""`distance`: how far apart the classes lie, against their spread."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.core.state import State
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.linear.best_subset.quadratic import Matrices, QuadraticScorer, Terms
from statesearch.evaluators.standardizing import standardize

Measure = Literal["scatter", "mahalanobis", "bhattacharyya"]

# Added to a column's variance, as a share of the largest that it has. It is far above the rounding
# in a covariance, so that every matrix is positive definite as stored.
RIDGE = 1e-9
# A factorisation costs the cube of its columns.
MOST_CATEGORIES = 200
# A scatter ratio this large means that some classes are set apart perfectly.
_PERFECT = 1e4
_BITS_KEPT = 37
_FEW_CELLS = 1 << 20  # A sparse table of no more is made dense.
_TOLERANCE = 1e-5  # A singular covariance, under its ridge, costs ten of the sixteen digits.
_METRICS = {
    "scatter": "scatter ratio",
    "mahalanobis": "Mahalanobis distance",
    "bhattacharyya": "Bhattacharyya distance",
}


class DistanceScorer(QuadraticScorer):
    """One of the three measures, on any table."""

    empty_score = 0.0

    def __init__(self, data: Dataset, y: Ints, measure: Measure) -> None:
        columns = Columns(data)
        matrices, terms = _as_quadratic(measure, columns.values, y)
        super().__init__(matrices, terms, columns.of_feature)
        self.traits = Traits(
            _METRICS[measure],
            monotone=True,
            answer_rule=PenalizedSeparation(measure, columns, y),
            tolerance=_TOLERANCE,
        )

    def scores(self, values: Floats, ranks: Ints) -> Floats:
        step = np.ldexp(1.0, np.frexp(np.maximum(values, 1.0))[1] - _BITS_KEPT)
        return np.asarray(np.rint(np.maximum(values, 0) / step) * step)


def _as_quadratic(measure: Measure, columns: Any, y: Ints) -> tuple[Matrices, Terms]:
    """The measure on these standardized columns, which are the rows of `columns`."""
    sizes, own = np.bincount(y), np.eye(y.max() + 1)
    centres = np.column_stack([columns[:, y == label].mean(axis=1) for label in range(len(sizes))])
    is_dense = isinstance(columns, np.ndarray)
    means = centres if is_dense else centres - (centres @ sizes / len(y))[:, None]
    # A covariance is the scatter within some classes, over a divisor. Others' divisors are 0.
    pooled = np.full(len(sizes), max(len(y) - len(sizes), 1))
    first, second = np.triu_indices(len(sizes), 1)
    apart, weights = means[:, first] - means[:, second], sizes[first] * sizes[second]
    weights = weights / weights.sum()
    mixing = np.ones((1, 1))
    if measure == "scatter":
        groups, vectors = [np.full(len(sizes), len(y))], means[None] * np.sqrt(sizes / len(y))
        terms = Terms(np.ones((1, len(sizes))), np.zeros(1))
    elif measure == "mahalanobis":
        groups, vectors = [pooled], apart[None]
        terms = Terms(weights[None], np.zeros(1), takes_roots=True)
    else:
        # A class of one row has no spread of its own, so it borrows the pooled one.
        groups = [own[at] * (size - 1) if size > 1 else pooled for at, size in enumerate(sizes)]
        # First the mean covariance of each pair of classes, and then each class's own.
        pairs = (own[first] + own[second]) / 2
        mixing = np.vstack([pairs, own])
        vectors = np.hstack([apart, 0 * means]).T[..., None]
        forms = np.append(weights / 8, np.zeros(len(sizes)))
        terms = Terms(forms[:, None], np.append(weights, -weights @ pairs) / 2)
    if not is_dense:
        return _SparseMatrices(columns, y, centres, np.array(groups), mixing, vectors), terms
    residuals = columns - means[:, y]
    parts = [residuals.compress(each[y] > 0, 1) / math.sqrt(each.max()) for each in groups]
    ridges = RIDGE * np.max([np.vecdot(part, part) for part in parts], axis=0, initial=1.0)
    return Matrices(parts, mixing, vectors, ridges), terms


class _SparseMatrices(Matrices):
    """The same from uncentred columns U: a class of n rows and means m scatters U U' - n m m'."""

    def __init__(
        self, columns: Any, y: Any, centres: Floats, divisors: Any, mixing: Floats, vectors: Floats
    ) -> None:
        self._classes = [columns[:, y == label] for label in range(centres.shape[1])]
        self._sums = centres.T * np.sqrt(np.bincount(y))[:, None]
        shares = np.where(divisors > 0, 1 / np.maximum(divisors, 1), 0)
        scatters = np.array([part.power(2).sum(axis=1) for part in self._classes]) - self._sums**2
        self.ridges = RIDGE * np.max(shares @ scatters, axis=0, initial=1.0)
        self._mixing, self.vectors, self.room = mixing @ shares, vectors, len(mixing)

    def between(self, a: Ints, b: Ints) -> Floats:
        a, b = a[..., :, None], b[..., None, :]
        classes = zip(self._classes, self._sums, strict=True)
        return self._mix([_products(part, a, b) - m[a] * m[b] for part, m in classes])


def _products(columns: Any, a: Ints, b: Ints) -> Any:
    """Of all with all, unless few of those pairs are wanted."""
    (left, at_left), (right, at_right) = (np.unique(each, return_inverse=True) for each in (a, b))
    a, b = np.broadcast_arrays(a, b)
    if len(left) * len(right) <= 8 * a.size:
        return (columns[left] @ columns[right].T).toarray()[at_left, at_right]
    return (columns[a.ravel()] * columns[b.ravel()]).sum(axis=1).reshape(a.shape)


class Columns:
    """The distinct columns that the features stand for.

    A categorical feature has an indicator for each category but its commonest. A missing number
    is the column's mean. A constant feature has no column, and copies share theirs, so that adding
    either changes no score.

    Attributes:
        values: Columns by rows, each with mean 0 and variance 1. Those of a large sparse table are
            only scaled, and have an indicator for every category.
        of_feature: For each feature, its columns.
    """

    def __init__(self, data: Dataset) -> None:
        self.of_feature: list[list[int]] = []
        self.values: Any
        if data.store.is_sparse and data.n_rows * data.n_features > _FEW_CELLS:
            from statesearch.evaluators.wrappers.encoding import Standardized

            encoding, self.of_feature = Standardized(data), [[] for _ in data.features]
            for at, owner in enumerate(encoding.owners.tolist()):
                self.of_feature[owner].append(at)
            self.values = values = encoding(data).T.tocsr()
            lengths = np.diff(values.indptr)  # A column without zeros may lie far from 0.
            values.data -= (values.mean(axis=1) * (lengths == data.n_rows)).repeat(lengths)
            return
        distinct: dict[bytes, int] = {}
        columns = (column for _, block in data.store.blocks() for column in block.T)
        for feature, column in zip(data.features, columns, strict=True):
            raw = _indicators(feature.name, column) if feature.kind == "categorical" else [column]
            varying = [each for each in raw if np.fmin.reduce(each) < np.fmax.reduce(each)]
            keys = (_standardize(each).tobytes() for each in varying)
            self.of_feature.append([distinct.setdefault(key, len(distinct)) for key in keys])
        self.values = np.frombuffer(b"".join(distinct)).reshape(len(distinct), data.n_rows)


def _indicators(name: str, column: Floats) -> list[Floats]:
    _, first, codes, counts = np.unique(
        column, return_index=True, return_inverse=True, return_counts=True
    )
    if len(counts) > MOST_CATEGORIES:
        raise DataError(
            f'column "{name}" has {len(counts):,} categories, and distance takes at most '
            f"{MOST_CATEGORIES}; drop the column, or use knn, consistency, entropy or cfs"
        )
    # In an order that does not depend on what the categories are called.
    return [(codes == code).astype(float) for code in np.lexsort((first, -counts))[1:]]


def _standardize(column: Floats) -> Floats:
    scores = standardize(column[:, None])[0][0]
    scores[np.isnan(scores)] = 0
    # The gaps count as rows at the mean. A column and its negative are one. Adding 0 turns -0 to 0.
    first = scores[(scores != 0).argmax()]
    spread = math.copysign(math.sqrt((scores**2).sum() / len(scores)), first)
    return np.asarray(scores / (spread or 1.0) + 0.0)


class PenalizedSeparation:
    """Takes the subset whose separation most exceeds the price of its features.

    The gain is N ln(1 + scatter ratio), where N is the rows less one for each column. A feature
    costs ln N for each mean that it adds (Schwarz's criterion), or what the luckiest of d noise
    features would gain, 2 ln d, if that is more.
    """

    description = "the subset whose separation is best once each feature has paid for itself (BIC)"

    def __init__(self, measure: Measure, columns: Columns, y: Ints) -> None:
        self._measure, self._columns, self._y = measure, columns, y
        self._shares = np.bincount(y) / len(y)
        self._unlike = float(1 - self._shares @ self._shares) / 2  # Summed over pairs of classes.
        self._wilks: dict[State, float] = {}

    def choose(self, leaders: Sequence[State]) -> State:
        return max(leaders, key=self._penalized)

    def _penalized(self, state: State) -> float:
        of_feature = self._columns.of_feature
        n_rows, contrasts = len(self._y), len(self._shares) - 1
        widths = [len(of_feature[feature]) for feature in state.subset]
        per_column, luck = contrasts * math.log(n_rows), 2 * math.log(len(of_feature))
        price, n_columns = sum(max(width * per_column, luck) for width in widths), sum(widths)
        # The other measures are brought to the scatter ratio that classes so far apart would give.
        ratio = state.score
        if self._measure == "mahalanobis":
            ratio = self._unlike * state.score**2
        elif self._measure == "bhattacharyya":
            ratio = self._unlike * 8 * state.score
        if ratio > _PERFECT and n_columns < n_rows:
            gain = self._in_every_direction(state)
        else:
            gain = math.log1p(ratio)
            if self._measure == "bhattacharyya":
                price += contrasts * n_columns * (n_columns + 1)  # 2 a covariance (Akaike's).
        return max(n_rows - n_columns, 1) * gain - price

    def _in_every_direction(self, state: State) -> float:
        """-ln of Wilks' lambda, in which one vast direction does not hide the other classes'."""
        if state not in self._wilks:
            own = {each for feature in state.subset for each in self._columns.of_feature[feature]}
            values = self._columns.values[sorted(own)]
            if not isinstance(values, np.ndarray):
                values = values.toarray() - values.mean(axis=1)[:, None]
            sums = [values[:, self._y == label].sum(axis=1) for label in range(len(self._shares))]
            means = np.array(sums) / len(self._y) / np.sqrt(self._shares)[:, None]
            total = values @ values.T / len(self._y) + RIDGE * np.eye(len(own))
            within = total - means.T @ means
            self._wilks[state] = np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]
        return self._wilks[state]
