"""Boosted trees for one output: a number, or the log odds of one class."""

import math
from collections.abc import Iterator

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.trees.forest import MOST_ROWS, Forest, Singles
from statesearch.evaluators.trees.growing import ToSingles, mean_of_all, strips_of
from statesearch.machine.cores import LONGEST_CALL
from statesearch.machine.deadline import checkpoint

Bins = NDArray[np.uint8]

BINS = 128
FEWEST = 10  # Rows in a leaf, or of a category that is told apart from the others.
PENALTY = 20.0
SHARE_TRIED = 0.5  # Of the features, at each node.
_PLACES = 12_000  # Of a histogram.
_STEP, _MOST_STEPS = 10, 100  # The held-out loss is taken after each step of rounds.
_PATIENCE = 2.0  # It ends once so many rounds, times the rate, have gained nothing.
_CYCLES_A_CELL = 10


@attrs.frozen(eq=False)
class Encoding:
    """Takes a subset's columns to float32. A category counts as its mean target.

    Attributes:
        means: For each categorical column, by code; the last two are for unseen and missing.
    """

    subset: Subset
    means: dict[int, Floats]
    scale: ToSingles

    @classmethod
    def of(cls, data: Dataset, subset: Subset, y: Floats, weights: Floats) -> "Encoding":
        means, centred = {}, weights * (y - np.average(y, weights=weights))
        for at in np.flatnonzero(data.categorical.take(subset.positions)).tolist():
            column = data.columns([subset.positions[at]])[:, 0]
            n_codes = int(np.fmax.reduce(column, initial=0)) + 1
            codes = np.fmin(column, n_codes + 1).astype(np.intp)
            sizes, sums = (np.bincount(codes, each, n_codes + 2) for each in (weights, centred))
            means[at] = (sizes >= FEWEST) * sums / (sizes + FEWEST)
        return cls(subset, means, ToSingles.of(next(strips_of(data, subset))))

    def __call__(self, data: Dataset) -> Iterator[Singles]:
        for X in strips_of(data, self.subset):
            singles = self.scale(X)
            for at, means in self.means.items():
                codes = np.fmin(X[:, at].clip(max=len(means) - 2), len(means) - 1)
                singles[:, at] = means[codes.astype(np.intp)]
            yield singles


@attrs.frozen(eq=False)
class Booster:
    """Predicts `start` plus `unit` times the sum of its trees.

    Attributes:
        gains: For each feature, the merit that its tests have gained, for each row.
    """

    encoding: Encoding
    forest: Forest
    n_trees: int
    start: float
    unit: float
    gains: Floats

    def __call__(self, data: Dataset) -> Floats:
        means = [mean_of_all(self.forest, self.n_trees, X, 1) for X in self.encoding(data)]
        return self.start + self.unit * self.n_trees * np.concatenate(means)[:, 0]


def grow_booster(
    train: Dataset, subset: Subset, code: int | None, rate: float, seed: int, until: Dataset | int
) -> Booster:
    """Trees for the class of this code, or else the number: so many, or while those rows gain."""
    from statesearch.evaluators.trees import boosting_kernel as kernel

    n_rows, is_binary = train.n_rows, code is not None
    y, weights = _targets(train, code)
    start, unit = float(np.average(y, weights=weights)), 1.0
    if not is_binary:
        unit = float(np.abs(y - start).max()) or 1.0
        y = (y - start) / unit
    encoding = Encoding.of(train, subset, y, weights)
    edges = _edges(encoding, train)
    tables = [train, until] if isinstance(until, Dataset) else [train]
    bins = np.hstack([kernel.binned(X, edges) for table in tables for X in encoding(table)])
    if is_binary:
        share = (start * n_rows + 0.5) / (n_rows + 1)
        start = math.log(share / (1 - share))
    if isinstance(until, Dataset):
        truth, counts = _targets(until, code)
    layout = _layout(bins[:, :n_rows])
    problem = kernel.Problem(bins, *layout, y, weights, is_binary, rate, PENALTY, float(FEWEST))

    n_leaves = int(np.clip(math.sqrt(n_rows) / 8, 4, 128))
    outputs = np.full(bins.shape[1], start if is_binary else 0.0)
    histograms = np.empty((n_leaves, problem.offsets[-1]), complex)
    scratch = np.empty(n_rows, complex), histograms, np.empty(2 * len(outputs) + 1, np.uint32)
    at_once = int(LONGEST_CALL / (_CYCLES_A_CELL * (len(problem.cells) + 10 * n_rows))) + 1
    random, steps, losses = np.random.RandomState(seed), [], list[float]()
    for _ in range(_MOST_STEPS if isinstance(until, Dataset) else math.ceil(until / _STEP)):
        steps.append(trees := np.zeros((_STEP, 2 * n_leaves - 1, kernel.N_COLUMNS)))
        tried = random.random_sample((_STEP, 2 * n_leaves + len(subset))) < SHARE_TRIED
        tried |= len(subset) < 4
        for some in (slice(first, first + at_once) for first in range(0, _STEP, at_once)):
            checkpoint()
            kernel.boost(problem, tried[some], trees[some], outputs, *scratch)
        if isinstance(until, Dataset):
            said = outputs[n_rows:]
            if is_binary:
                losses.append(counts @ (np.logaddexp(0, said) - truth * said))
            else:
                losses.append(counts @ (said - (truth - start) / unit) ** 2)
            if (len(losses) - 1 - np.argmin(losses)) * _STEP * rate >= _PATIENCE:
                break
    trees = np.concatenate(steps[: np.argmin(losses) + 1] if losses else steps)
    lasts = trees[..., [kernel.FEATURE, kernel.LAST_BIN]].astype(np.intp)
    trees[..., kernel.LAST_BIN] = edges[lasts[..., 0], lasts[..., 1]]
    forest = _as_forest(trees[..., : kernel.GAIN + 1])
    gains = np.bincount(forest.features, forest.gains * (forest.children > 0), len(subset))
    return Booster(encoding, forest, len(trees), start, unit, gains / n_rows)


def _targets(data: Dataset, code: int | None) -> tuple[Floats, Floats]:
    """The targets, and weights whose mean is 1."""
    is_even = data.weights is None or not data.weights.any()
    weights = np.ones(data.n_rows) if is_even else np.asarray(data.weights)
    return np.array(data.y if code is None else data.y == code, float), weights / weights.mean()


def _edges(encoding: Encoding, data: Dataset) -> Singles:
    """Features by the highest value of each bin: distinct quantiles, and then infinity.

    Many features get fewer bins, so that a histogram stays in the cache.
    """
    some = data.take_rows(np.arange(0, data.n_rows, data.n_rows // MOST_ROWS + 1))
    X = np.ascontiguousarray(np.vstack(list(encoding(some))).T)
    X.sort()
    n_bins = int(np.clip(_PLACES // len(X), BINS // 4, BINS))
    edges = np.full((len(X), BINS), np.inf, np.float32)
    edges[:, : n_bins - 1] = X[:, np.linspace(0, X.shape[1] - 1, n_bins - 1).astype(np.intp)]
    edges[:, 1:][edges[:, 1:] == edges[:, :-1]] = np.inf
    return np.sort(edges)


def _layout(bins: Bins) -> tuple[NDArray[np.uint32], Ints, NDArray[np.uint32], NDArray[np.uint32]]:
    """A problem's cells, starts, offsets and usual bins."""
    offsets = np.append(0, (bins.max(axis=1).astype(np.intp) + 1).cumsum()).astype(np.uint32)
    # A bin that holds most rows holds the median too.
    some = np.sort(bins[:, :: bins.shape[1] // BINS + 1])
    rows, usual = np.ascontiguousarray(bins.T), some[:, some.shape[1] // 2]
    is_stored = rows != usual
    starts = np.append(0, np.count_nonzero(is_stored, axis=1).cumsum())
    return (rows + offsets[:-1])[is_stored], starts, offsets, offsets[:-1] + usual


def _as_forest(trees: Floats) -> Forest:
    """From trees by nodes by child, feature, highest value, value and gain. The roots go first."""
    n_trees, n_nodes, n_columns = trees.shape
    shifts = n_trees - 1 + (n_nodes - 1) * np.arange(n_trees)[:, None]
    trees[..., 0] += (trees[..., 0] > 0) * shifts
    nodes = np.vstack([trees[:, 0], trees[:, 1:].reshape(-1, n_columns)])
    children, features = np.ascontiguousarray(nodes[:, :2].T, np.int32)
    highs, (values, gains) = nodes[:, 2].astype(np.float32), np.ascontiguousarray(nodes[:, 3:].T)
    spans = np.arange(len(nodes), dtype=np.int32)[:, None] + np.array([0, 1], np.int32)
    lows, outputs = np.full_like(highs, -np.inf), np.zeros_like(children)
    return Forest(children, features, lows, highs, np.empty(0), gains, spans, outputs, values)
