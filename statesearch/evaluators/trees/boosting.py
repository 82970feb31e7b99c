"""Boosted trees for one output: a number, or the log odds of one class."""

import math

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.trees.forest import MOST_ROWS, Forest
from statesearch.evaluators.trees.growing import code_for, mean_of_trees
from statesearch.machine.cores import LONGEST_CALL
from statesearch.machine.deadline import checkpoint

Bins = NDArray[np.uint8]

BINS = 128
FEWEST = 10  # Rows in a leaf, or of a category that is told apart from the others.
PENALTY = 20.0
SHARE_TRIED = 0.5  # Of the features, at each node.
_ROWS_FOR_EDGES = 20_000
_STEP, _PATIENCE, _MOST_STEPS = 10, 2, 100  # The held-out loss is taken after each step of rounds.
_CYCLES_A_CELL = 10


@attrs.frozen(eq=False)
class Binning:
    """Takes features to bins. A category counts as its mean target, and missing as the lowest.

    Attributes:
        means: For each categorical feature, by code; the last two are for unseen and missing.
    """

    subset: Subset
    edges: dict[int, Floats] = attrs.Factory(dict)
    means: dict[int, Floats] = attrs.Factory(dict)

    @classmethod
    def of(cls, data: Dataset, subset: Subset, y: Floats, weights: Floats) -> "Binning":
        binning, centred = cls(subset), weights * (y - np.average(y, weights=weights))
        for positions, block in data.store.blocks(subset):
            for at, column in zip(positions.tolist(), block.T, strict=True):
                if data.categorical[at]:
                    n_codes = int(np.fmax.reduce(column, initial=0)) + 1
                    codes = np.nan_to_num(column, nan=n_codes + 1).astype(np.intp)
                    sizes, sums = (np.bincount(codes, x, n_codes + 2) for x in (weights, centred))
                    binning.means[at] = (sizes >= FEWEST) * sums / (sizes + FEWEST)
                some = np.sort(binning._numbers(at, column[:: len(column) // _ROWS_FOR_EDGES + 1]))
                if len(edges := np.unique(some)) > BINS:
                    edges = np.unique(some[np.arange(BINS + 1) * (len(some) - 1) // BINS])
                # The sample may lack a rare high value, which a last bin then holds.
                binning.edges[at] = edges
        return binning

    def __call__(self, data: Dataset) -> Bins:
        """Features by rows."""
        return np.array([
            self.edges[at].searchsorted(self._numbers(at, column)).astype(np.uint8)
            for positions, block in data.store.blocks(self.subset)
            for at, column in zip(positions.tolist(), np.ascontiguousarray(block.T), strict=True)
        ])  # fmt: skip

    def _numbers(self, at: int, column: Floats) -> Floats:
        if (means := self.means.get(at)) is None:
            return np.asarray(np.fmax(column, -np.inf))
        return means[np.nan_to_num(column.clip(max=len(means) - 2), nan=-1).astype(np.intp)]


@attrs.frozen(eq=False)
class Booster:
    """Predicts `start` plus `unit` times the sum of its trees.

    Attributes:
        gains: For each feature, the merit that its tests have gained, for each row.
    """

    binning: Binning
    forest: Forest
    n_trees: int
    start: float
    unit: float
    gains: Floats

    def __call__(self, data: Dataset) -> Floats:
        bins, means = self.binning(data).T, []
        for part in np.array_split(bins, len(bins) // MOST_ROWS + 1):
            asked = np.ones((self.n_trees, len(part)), bool)
            X = np.ascontiguousarray(part, np.float32)
            means.append(mean_of_trees(self.forest, X, asked, 1, code_for(asked, 1))[:, 0])
        return self.start + self.unit * self.n_trees * np.concatenate(means)


def grow_booster(
    train: Dataset, subset: Subset, code: int | None, rate: float, seed: int, until: Dataset | int
) -> Booster:
    """Trees for the class of this code, or else the number: so many, or while those rows gain."""
    from statesearch.evaluators.trees import boosting_kernel as kernel

    n_rows, is_binary = train.n_rows, code is not None
    y, weights = _targets(train, code)
    binning = Binning.of(train, subset, y, weights)
    bins, start, unit = binning(train), float(np.average(y, weights=weights)), 1.0
    if is_binary:
        share = (start * n_rows + 0.5) / (n_rows + 1)
        start = math.log(share / (1 - share))
    else:
        unit = float(np.abs(y - start).max()) or 1.0
        y = (y - start) / unit
    layout = _layout(bins)
    if isinstance(until, Dataset):
        bins = np.hstack([bins, binning(until)])
        truth, counts = _targets(until, code)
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
            if len(losses) - np.argmin(losses) > _PATIENCE:
                break
    trees = np.concatenate(steps[: np.argmin(losses) + 1] if losses else steps)
    columns = [kernel.CHILD, kernel.FEATURE, kernel.LAST_BIN, kernel.GAIN, kernel.VALUE]
    forest = _as_forest(trees[..., columns])
    gains = np.bincount(forest.features, forest.gains * (forest.children > 0), len(subset))
    return Booster(binning, forest, len(trees), start, unit, gains / n_rows)


def _targets(data: Dataset, code: int | None) -> tuple[Floats, Floats]:
    """The targets, and weights whose mean is 1."""
    is_even = data.weights is None or not data.weights.any()
    weights = np.ones(data.n_rows) if is_even else np.asarray(data.weights)
    return np.array(data.y if code is None else data.y == code, float), weights / weights.mean()


def _layout(bins: Bins) -> tuple[NDArray[np.uint32], Ints, NDArray[np.uint32], NDArray[np.uint32]]:
    """A problem's cells, starts, offsets and commonest bins."""
    counts = [np.bincount(each) for each in bins]
    offsets = np.cumsum([0, *map(len, counts)], dtype=np.uint32)
    commonest = np.array([each.argmax() for each in counts], np.uint8)
    rows = np.ascontiguousarray(bins.T)
    is_stored = rows != commonest
    starts = np.append(0, np.count_nonzero(is_stored, axis=1).cumsum())
    cells = np.broadcast_to(offsets[:-1], rows.shape)[is_stored] + rows[is_stored]
    return cells, starts, offsets, offsets[:-1] + commonest


def _as_forest(trees: Floats) -> Forest:
    """From trees by nodes by child, feature, last bin, gain and value. The roots go first."""
    n_trees, n_nodes, n_columns = trees.shape
    shifts = n_trees - 1 + (n_nodes - 1) * np.arange(n_trees)[:, None]
    trees[..., 0] += (trees[..., 0] > 0) * shifts
    nodes = np.vstack([trees[:, 0], trees[:, 1:].reshape(-1, n_columns)])
    children, features = np.ascontiguousarray(nodes[:, :2].T, np.int32)
    highs, (gains, values) = nodes[:, 2].astype(np.float32), np.ascontiguousarray(nodes[:, 3:].T)
    spans = np.arange(len(nodes), dtype=np.int32)[:, None] + np.array([0, 1], np.int32)
    lows, outputs = np.zeros_like(highs), np.zeros_like(children)
    return Forest(children, features, lows, highs, np.empty(0), gains, spans, outputs, values)
