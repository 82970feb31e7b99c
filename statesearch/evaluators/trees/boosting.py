"""The evaluator `boosted-trees`: gradient boosting that stops by itself."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.trees.forest import MOST_ROWS, Forest, Singles
from statesearch.evaluators.trees.model import Encoding, Ensemble, TreesModel, strips_of
from statesearch.evaluators.validation import CrossFit, SelfValidating
from statesearch.machine.cores import LONGEST_CALL, share
from statesearch.machine.deadline import checkpoint
from statesearch.plugins.options import option
from statesearch.resampling.folds import Split

Bins = NDArray[np.uint8]

BINS = 128
FEWEST = 10  # Rows in a leaf, or of a category that is told apart from the others.
PENALTY = 20.0
SHARE_TRIED = 0.5  # Of the features, at each node.
_PLACES = 12_000  # Of a histogram.
_STEP, _MOST_STEPS = 10, 100  # The held-out loss is taken after each step of rounds.
_PATIENCE = 2.0  # It ends once so many rounds, times the rate, have gained nothing.
_CYCLES_A_CELL = 10


@attrs.frozen(kw_only=True)
class BoostedTrees(SelfValidating):
    """Gradient boosting that stops when held-out rows no longer gain. It gives importances.

    Of more than two classes, each is boosted against the rest.
    Source: Friedman 2001; Ke et al. 2017.
    """

    rate: float = option(0.1, "The learning rate.", at_least=1e-3, at_most=1)

    def cross_fit(self, data: Dataset, subset: Subset, splits: Sequence[Split]) -> CrossFit:
        """All the rows get as many trees as the splits have on average."""
        n_classes, weights = len(data.classes), self.weights_of(data)
        codes = range(n_classes == 2, n_classes)
        targets = [1.0 * (data.y == code) for code in codes] or [data.y]

        def fit(split: Split, steps: Sequence[int]) -> TreesModel:
            def grow(at: int) -> Ensemble:
                return self._boost(data, subset, targets[at], weights, split, steps[at])

            parts = share(grow, range(len(targets)))
            return TreesModel(subset, parts, self.metric_of(data), has_log_odds=bool(n_classes))

        def refit() -> TreesModel:
            counts = np.mean([[each.n_trees for each in it.parts] for it in models], axis=0)
            whole = Split(np.arange(data.n_rows), np.empty(0, np.intp))
            return fit(whole, np.ceil(counts / _STEP).astype(int).tolist())

        def importances() -> Floats:
            forests = [each.forest for model in models for each in model.parts]
            gains = [
                np.bincount(it.features, it.gains * (it.children > 0), len(subset))
                for it in forests
            ]
            return np.asarray(np.mean(gains, axis=0) / data.n_rows)

        models = share(lambda split: fit(split, [_MOST_STEPS] * len(targets)), splits)
        return CrossFit(models, refit, importances)

    def _boost(
        self, data: Dataset, subset: Subset, y: Floats, weights: Floats, split: Split, steps: int
    ) -> Ensemble:
        """So many steps on the training rows; or fewer, if there are test rows to say so."""
        from statesearch.evaluators.trees import boosting_kernel as kernel

        n_rows, is_binary, rows = len(split.train), bool(data.classes), np.concatenate(split)
        y, weights = y[rows], weights[rows] / (weights[split.train].mean() or 1)
        centre, unit = float(weights[:n_rows] @ y[:n_rows]) / n_rows, 1.0
        if is_binary:
            start = centre = math.log((centre * n_rows + 0.5) / ((1 - centre) * n_rows + 0.5))
        else:
            unit = float(np.abs(y[:n_rows] - centre).max()) or 1.0
            start, y = 0.0, (y - centre) / unit
        data, everything = data.take_features(subset).take_rows(rows), Subset(range(len(subset)))
        sample = data.take_rows(np.arange(0, n_rows, n_rows // MOST_ROWS + 1)).columns(everything)
        means = _category_means(data, y[:n_rows], weights[:n_rows])
        encoding = attrs.evolve(Encoding.of(sample), means=means)
        edges = _edges(encoding(sample))
        bins = np.hstack([kernel.binned(encoding(X), edges) for X in strips_of(data, everything)])
        targets, settings = (y[:n_rows], weights[:n_rows]), (self.rate, PENALTY, float(FEWEST))
        problem = kernel.Problem(bins, *_layout(bins[:, :n_rows]), *targets, is_binary, *settings)

        n_leaves, outputs = int(np.clip(math.sqrt(n_rows) / 8, 4, 128)), np.full(len(rows), start)
        histograms = np.empty((n_leaves, problem.offsets[-1]), complex)
        scratch = np.empty(n_rows, complex), histograms, np.empty(2 * len(rows) + 1, np.uint32)
        at_once = int(LONGEST_CALL / (_CYCLES_A_CELL * (len(problem.cells) + 10 * n_rows))) + 1
        random, grown, losses = np.random.RandomState(self.seed), [], []
        for step in range(steps):
            grown.append(trees := np.zeros((_STEP, 2 * n_leaves - 1, kernel.N_COLUMNS)))
            tried = random.random_sample((_STEP, 2 * n_leaves + len(subset))) < SHARE_TRIED
            tried |= len(subset) < 4
            for some in (slice(first, first + at_once) for first in range(0, _STEP, at_once)):
                checkpoint()
                kernel.boost(problem, tried[some], trees[some], outputs, *scratch)
            said, truth = outputs[n_rows:], y[n_rows:]
            misses = np.logaddexp(0, said) - truth * said if is_binary else (said - truth) ** 2
            losses.append(weights[n_rows:] @ misses if len(misses) else -step)
            if (step - np.argmin(losses)) * _STEP * self.rate >= _PATIENCE:
                break
        trees = np.concatenate(grown[: np.argmin(losses) + 1])
        lasts = trees[..., [kernel.FEATURE, kernel.LAST_BIN]].astype(np.intp)
        trees[..., kernel.LAST_BIN] = edges[lasts[..., 0], lasts[..., 1]]
        forest = _as_forest(trees[..., : kernel.GAIN + 1])
        return Ensemble(encoding, forest, len(trees), 1, centre, unit * len(trees))


def _category_means(data: Dataset, y: Floats, weights: Floats) -> dict[int, Floats]:
    """A category counts as the shrunk mean of its targets, which are those of the first rows."""
    means, centred = {}, weights * (y - weights @ y / len(y))
    for at in np.flatnonzero(data.categorical).tolist():
        column = data.columns([at])[: len(y), 0]
        n_codes = int(np.fmax.reduce(column, initial=0)) + 1
        codes = np.fmin(column, n_codes + 1).astype(np.intp)
        sizes, sums = (np.bincount(codes, each, n_codes + 2) for each in (weights, centred))
        means[at] = (sizes >= FEWEST) * sums / (sizes + FEWEST)
    return means


def _edges(sample: Singles) -> Singles:
    """Features by the highest value of each bin: distinct quantiles, and then infinity.

    Many features get fewer bins, so that a histogram stays in the cache.
    """
    X = sample.T.copy()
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
