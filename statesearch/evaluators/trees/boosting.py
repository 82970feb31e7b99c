"""The evaluator `boosted-trees`: gradient boosting that stops by itself."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
from statesearch.data.store import strips
from statesearch.evaluators.trees.forest import Bins
from statesearch.evaluators.trees.model import TreesModel, strips_of
from statesearch.evaluators.validation import CrossFit, SelfValidating
from statesearch.machine.cores import LONGEST_CALL, share_fits
from statesearch.machine.deadline import checkpoint
from statesearch.plugins.options import option
from statesearch.resampling.folds import Split

BINS = 128
FEWEST = 10  # Rows in a leaf, or of a category that is told apart from the others.
DENSITY = 1.0  # Of the sample. More would cost time and gain nothing.
PENALTY = 20.0  # In rows. At even odds, a row of a class has a quarter of a number's curvature.
_ROWS_FOR_EDGES = 4096
_PLACES = 12_000  # Of a histogram.
_MOST_TREES = 1000
_MOST_FEATURES = 1000  # A histogram of more would leave the cache, even with the fewest bins.
_PATIENCE = 2.0  # It ends once so many rounds, times the rate, have gained nothing.
_CYCLES_A_CELL = 5


@attrs.frozen(eq=False)
class Booster:
    """Predicts `centre` plus `unit` times the sum of its trees.

    Attributes:
        edges: Features by the highest value of each bin.
        ranks: For each categorical feature, its codes' bins; last, of unseen and missing ones.
    """

    edges: Floats
    ranks: dict[int, Bins]
    trees: Floats
    centre: float
    unit: float

    def __call__(self, X: Floats) -> Floats:
        from statesearch.evaluators.trees import boosting_kernel as kernel

        bins, sums = kernel.binned(X, self.edges), np.zeros(len(X))
        for at, ranks in self.ranks.items():
            bins[at] = ranks[_codes(X[:, at], len(ranks) - 2)]
        kernel.predict(self.trees, bins, np.empty(len(X), np.uint8), sums)
        return (self.centre + self.unit * sums)[:, None]


@attrs.frozen(kw_only=True)
class BoostedTrees(SelfValidating):
    """Gradient boosting that stops when held-out rows no longer gain. It gives importances.

    Of more than two classes, each is boosted against the rest.
    Source: Friedman 2001; Ke et al. 2017; Ibragimov and Gusev 2019.
    """

    rate: float = option(0.1, "The learning rate.", at_least=1e-3, at_most=1)

    def cross_fit(self, data: Dataset, subset: Subset, splits: Sequence[Split]) -> CrossFit:
        """All the rows get as many trees as the splits have on average."""
        from statesearch.evaluators.trees.boosting_kernel import FEATURE, GAIN, binned

        data, everything = data.take_features(subset), range(len(subset))
        step = data.n_rows // _ROWS_FOR_EDGES + 1
        edges = _edges(data.store.take_rows(np.arange(0, data.n_rows, step)).dense)
        bins = np.hstack([binned(X, edges) for X in strips_of(data, everything)])
        n_classes = len(data.classes)
        codes = range(n_classes == 2, n_classes)
        targets = [1.0 * (data.y == code) for code in codes] or [data.y]

        def fit(split: Split, counts: Sequence[float]) -> TreesModel:
            def grow(at: int) -> Booster:
                return self._boost(data, (edges, bins), targets[at], split, counts[at])

            parts = share_fits(data, grow, range(len(targets)))
            return TreesModel(subset, parts, self.metric_of(data), has_log_odds=bool(n_classes))

        def refit() -> TreesModel:
            counts = np.mean([[len(each.trees) for each in it.parts] for it in models], axis=0)
            return fit(Split(np.arange(data.n_rows), np.empty(0, np.intp)), counts)

        def importances() -> Floats:
            tests = np.vstack([np.vstack(each.trees) for it in models for each in it.parts])
            gains = np.bincount(tests[:, FEATURE].astype(np.intp), tests[:, GAIN], len(subset))
            return gains / (len(models) * len(targets) * data.n_rows)

        most = [_MOST_TREES] * len(targets)
        models = share_fits(data, lambda split: fit(split, most), splits)
        return CrossFit(models, refit, importances)

    def _boost(
        self, data: Dataset, binning: tuple[Floats, Bins], y: Floats, split: Split, count: float
    ) -> Booster:
        """So many trees on the training rows; or fewer, if there are test rows to say so."""
        from statesearch.evaluators.trees import boosting_kernel as kernel

        n_rows, is_binary, rows = len(split.train), bool(data.classes), np.concatenate(split)
        y, weights = y[rows], self.weights_of(data)[rows]
        weights = weights / (weights[:n_rows].mean() or 1)
        centre, unit = float(weights[:n_rows] @ y[:n_rows]) / n_rows, 1.0
        if is_binary:
            centre = math.log((centre * n_rows + 0.5) / ((1 - centre) * n_rows + 0.5))
        else:
            unit = float(np.abs(y[:n_rows] - centre).max()) or 1.0
            y = (y - centre) / unit
        bins, ranks = binning[1].take(rows, axis=1), {}
        centred = (weights * (y - weights[:n_rows] @ y[:n_rows] / n_rows))[:n_rows]
        for at in np.flatnonzero(data.categorical).tolist():
            n_codes = len(data.features[at].categories)
            codes = _codes(data.columns([at])[rows, 0], n_codes)
            ranks[at] = _ranks(codes[:n_rows], n_codes + 2, centred, weights[:n_rows])
            bins[at] = ranks[at][codes]
        if len(bins) > _MOST_FEATURES:  # The weakest become constant, and then cost nothing.
            merits = np.hstack([_merits(bins[some, :n_rows], centred) for some in strips(bins)])
            bins[np.argsort(-merits, kind="stable")[_MOST_FEATURES:]] = 0

        n_leaves = int(np.clip(math.sqrt(n_rows) / 4, 4, 64))
        draws = np.random.RandomState(self.seed).random(kernel.DRAWS + 2 * n_leaves + len(bins))
        penalty, patience = PENALTY / (4 if is_binary else 1), _PATIENCE / self.rate / kernel.STEP
        settings = is_binary, float(self.rate), penalty, float(FEWEST), DENSITY, patience
        cells, starts, offsets, usual = _layout(bins[:, :n_rows])
        problem = kernel.Problem(bins, cells, starts, offsets, usual, y, weights, draws, *settings)
        output = math.exp(-centre) if is_binary else 0.0
        growth = kernel.Growth.of(problem, math.ceil(count / kernel.STEP), n_leaves, output)
        trees = growth.trees
        n_cells = len(cells) + 10 * n_rows + growth.histograms.size
        at_once = int(LONGEST_CALL / (_CYCLES_A_CELL * n_cells)) + 1
        for first in range(0, len(trees), at_once):
            checkpoint()
            if not kernel.boost(problem, growth, first, min(first + at_once, len(trees))):
                break
        if len(split.test):
            trees = trees[: (growth.losses.argmin() + 1) * kernel.STEP].copy()
        return Booster(binning[0], ranks, trees, centre, unit)


def _codes(column: Floats, n_codes: int) -> Ints:
    """A code past the known ones counts as the next, and a missing one as the one after."""
    return np.asarray(np.fmin(column.clip(max=n_codes), n_codes + 1), np.intp)


def _ranks(codes: Ints, n_codes: int, centred: Floats, weights: Floats) -> Bins:
    """Each code's bin, in the order of the shrunk means of their targets."""
    sizes, sums = (np.bincount(codes, each, n_codes) for each in (weights, centred))
    means = (sizes >= FEWEST) * sums / (sizes + FEWEST)
    ranks = renumber(means)
    return np.asarray(ranks * min(BINS / (ranks.max() + 1), 1), np.uint8)


def _merits(bins: Bins, centred: Floats) -> Floats:
    """How far the target rises or bends with each feature's bins, in the units of its square."""
    line = bins - bins.mean(axis=1, keepdims=True)
    shapes = np.array([line, abs(line)])
    return np.asarray(((shapes @ centred) ** 2 / (shapes.var(axis=2) + 1e-12)).sum(axis=0))


def _edges(sample: Floats) -> Floats:
    """Features by distinct quantiles, and then infinity. A missing value is the lowest.

    Many features get fewer bins, so that a histogram stays in the cache.
    """
    X = np.fmax(sample.T, -np.inf, order="C")
    X.sort()
    n_bins = int(np.clip(_PLACES // len(X), BINS // 4, BINS))
    edges = np.full((len(X), BINS), np.inf)
    edges[:, 1 : n_bins - 1] = X[:, np.linspace(0, X.shape[1] - 1, n_bins - 2).astype(np.intp)]
    edges[:, 0] = np.nextafter(X[:, 0], -np.inf)  # For a rare low value that the sample lacks.
    edges[:, 1:][edges[:, 1:] == edges[:, :-1]] = np.inf
    return np.sort(edges)


def _layout(bins: Bins) -> tuple[NDArray[Any], Ints, Ints, Ints]:
    """A problem's cells, starts, offsets and usual bins."""
    offsets = np.append(0, (bins.max(axis=1).astype(np.intp) + 1).cumsum())
    # A bin that holds most rows holds the median too.
    some = np.sort(bins[:, :: bins.shape[1] // BINS + 1])
    rows, usual = np.ascontiguousarray(bins.T), some[:, some.shape[1] // 2]
    is_stored = rows != usual
    starts = np.append(0, np.count_nonzero(is_stored, axis=1).cumsum())
    firsts: Any = offsets[:-1].astype(np.uint16 if offsets[-1] <= 2**16 else np.uint32)
    return (rows + firsts)[is_stored], starts, offsets, offsets[:-1] + usual
