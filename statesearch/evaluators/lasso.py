"""The evaluator `lasso`, for tables of very many columns that are mostly zeros.

It minimizes  mean(w (y - b - X beta)^2) / 2 + penalty sum(scale |beta|)  by accelerated proximal
steps (Beck and Teboulle 2009). A column's scale is the spread of its values other than 0, over its
inverse document frequency: a z-score would blow up a rare word. Classes are fitted as indicators.

The folds and all the rows are solved at once, as columns of one matrix of slopes, along a path of
falling penalties. scikit-learn's solver takes longer over 100,000 columns for each single fit.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.codes import evened
from statesearch.data.dataset import Dataset
from statesearch.evaluators.models import Baseline
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.validation import ValidatedScorer, validation_splits
from statesearch.machine.deadline import checkpoint
from statesearch.options import option
from statesearch.resampling.folds import Split
from statesearch.resampling.metrics import check_metric

_FALL = 0.7  # From one penalty to the next.
_MOST_PENALTIES, _STEPS = 25, 12
_LEAST_GAIN = 0.002  # The path ends when the held-out loss falls by a smaller share.


@attrs.frozen(eq=False)
class _Design:
    """Makes a subset's sparse columns: numbers, with the mean for a gap, and then indicators."""

    numbers: Ints
    means: Floats
    widths: dict[int, int]

    @classmethod
    def of(cls, data: Dataset, subset: Subset) -> "_Design":
        positions = np.array(subset.positions, np.intp)
        numbers = positions[~data.categorical[positions]]
        X = _stored(data, numbers)
        gaps = np.isnan(X.data)
        sums = np.bincount(owners := _owners(X), np.where(gaps, 0, X.data), len(numbers))
        means = sums / (data.n_rows - np.bincount(owners, gaps, len(numbers))).clip(1)
        labelled = positions[data.categorical[positions]].tolist()
        widths = {
            at: int(np.fmax.reduce(data.columns([at]), None, initial=0)) + 2 for at in labelled
        }
        return cls(numbers, means, widths)

    def __call__(self, data: Dataset) -> Any:
        import scipy.sparse

        parts = [X := _stored(data, self.numbers)]
        X.data = np.where(np.isnan(X.data), self.means[_owners(X)], X.data)
        for at, width in self.widths.items():  # The last indicator is for a gap.
            codes = data.columns([at])[:, 0]
            rows = np.flatnonzero(~(codes >= width - 1))
            cells = rows, np.nan_to_num(codes[rows], nan=width - 1).astype(np.intp)
            parts.append(scipy.sparse.csc_array((np.ones(len(rows)), cells), (len(codes), width)))
        return scipy.sparse.hstack(parts, format="csc") if self.widths else X

    @property
    def features(self) -> Ints:
        """The feature that each column stands for."""
        return np.append(
            self.numbers,
            np.repeat(np.array(list(self.widths), np.intp), list(self.widths.values())),
        )


def _stored(data: Dataset, positions: Ints) -> Any:
    import scipy.sparse

    return scipy.sparse.csc_array(data.store.matrix[:, positions])


def _owners(X: Any) -> Ints:
    return np.repeat(np.arange(X.shape[1]), np.diff(X.indptr))


@attrs.frozen(eq=False, repr=False)
class LassoModel:
    """A linear function of the columns, to a number or to the classes' indicators."""

    _design: _Design
    _kept: Ints
    _slopes: Floats
    _intercepts: Floats
    importances: Floats
    metric: str

    def predict(self, data: Dataset) -> NDArray[Any]:
        return (
            self.predict_proba(data).argmax(axis=1) if data.classes else self._outputs(data)[:, 0]
        )

    def predict_proba(self, data: Dataset) -> Floats:
        return _shares(self._outputs(data))

    def decision_function(self, data: Dataset) -> Floats:
        """Indicators run from -1 to 1 here, as they do for `ridge`."""
        outputs = 2 * self._outputs(data) - 1
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _outputs(self, data: Dataset) -> Floats:
        return np.asarray(self._design(data)[:, self._kept] @ self._slopes + self._intercepts)


def _shares(outputs: Floats) -> Floats:
    outputs = np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs
    outputs = outputs.clip(1e-12, 1)
    return np.asarray(outputs / outputs.sum(axis=1, keepdims=True))


@attrs.frozen(kw_only=True)
class Lasso:
    """Least squares with an L1 penalty that inner folds choose. Sparse columns stay sparse.

    Source: Tibshirani 1996.
    """

    scoring: str | None = option(
        None, "Such as d2_brier_score or roc_auc. By default the table's usual metric."
    )
    seed: int = option(0, "The seed of the folds.", at_least=0, at_most=2**32 - 1)

    def bind(self, data: Dataset) -> Scorer:
        def validate(subset: Subset, splits: Sequence[Split]) -> tuple[Floats, Floats]:
            models, outputs = self.fit_all(data, subset, splits)
            return _shares(outputs) if data.classes else outputs, models[-1].importances

        return ValidatedScorer(validate, data, self.scoring or data.metric, self.seed)

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """The slopes for all the rows, under the penalty that suits the inner folds."""
        if not subset:
            return Baseline.fit(data, self.scoring)
        return self.fit_all(data, subset, validation_splits(data, self.seed))[0][-1]

    def fit_all(
        self, data: Dataset, subset: Subset, splits: Sequence[Split]
    ) -> tuple[list[LassoModel], Floats]:
        """A model for each split, and last one for all the rows; and the held-out outputs."""
        check_metric(metric := self.scoring or data.metric, data)
        design, weights = _Design.of(data, subset), np.ones(data.n_rows)
        weights = weights if data.weights is None else data.weights
        weights = evened(data.y, weights) if metric.startswith("balanced") else weights
        codes = np.arange(len(data.classes) == 2, len(data.classes))
        Y = np.asarray(data.y[:, None] == codes if data.classes else data.y[:, None], float)
        trains, tests = np.zeros((2, data.n_rows, len(splits) + 1, 1))
        trains[:, -1, 0] = weights
        for at, (train, test) in enumerate(splits):
            trains[train, at, 0], tests[test, at, 0] = weights[train], weights[test]
        trains /= trains.sum(axis=0).clip(1e-300)
        rows = np.concatenate([test for _, test in splits])
        tested = rows, np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        path, losses = [], []
        for solution in _path(design(data), Y, trains):
            said = solution.outputs[tested]
            misses = (said.clip(0, 1) if data.classes else said) - Y[tested[0]]
            losses.append(tests[tested][:, 0] * np.square(misses).sum(axis=1))
            path.append(solution._replace(outputs=said))
            totals = np.sum(losses, axis=1)
            if len(path) > 2 and totals[-1] > (1 - _LEAST_GAIN) * totals[:-1].min():
                break
        # A lower penalty brings in more columns, so the highest within a paired error is taken.
        excess = np.array(losses) - losses[totals.argmin()]
        is_good = excess.sum(axis=1) <= excess.std(axis=1) * math.sqrt(excess.shape[1])
        kept, slopes, intercepts, said, spreads = path[is_good.argmax()]
        owners = np.searchsorted(subset.positions, design.features[kept])
        importances = np.bincount(owners, np.abs(slopes[:, -1]).sum(axis=1) * spreads, len(subset))
        models = [
            LassoModel(design, kept, slopes[:, at], intercepts[at], importances, metric)
            for at in range(len(splits) + 1)
        ]
        return models, said


class _Solution(NamedTuple):
    """Slopes are kept columns by fits by outputs, and `outputs` rows by fits by outputs."""

    kept: Ints
    slopes: Floats
    intercepts: Floats
    outputs: Floats
    spreads: Floats


def _path(X: Any, Y: Floats, weights: Floats) -> Iterator[_Solution]:
    """The solutions for falling penalties. `weights` is rows by fits by 1, with sums of 1."""
    whole, shape = weights[:, -1, 0], (len(Y), weights.shape[1], Y.shape[1])
    means, stored = whole @ X, whole @ (X != 0)
    variances = (whole @ X.power(2) - means**2).clip(0)
    variances[variances <= 1e-12 * means**2] = np.inf  # A constant column never enters.
    stored = stored.clip(1e-300, 1)
    scales = np.sqrt(variances / stored) / (1 - np.log(stored))

    def fitted(part: Any, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        """The intercepts, the outputs, and the weighted residuals as a matrix."""
        outputs = (part @ slopes).reshape(shape)
        intercepts = np.einsum("rf,rfo->fo", weights[..., 0], Y[:, None] - outputs)
        outputs += intercepts
        return intercepts, outputs, (weights * (Y[:, None] - outputs)).reshape(len(Y), -1)

    kept, slopes = np.empty(0, np.intp), np.empty((0, shape[1] * shape[2]))
    part, penalty = X[:, kept], None
    for _ in range(_MOST_PENALTIES):
        intercepts, outputs, residuals = fitted(part, slopes)
        spreads = np.sqrt(variances[kept])
        yield _Solution(kept, slopes.reshape(-1, *shape[1:]), intercepts, outputs, spreads)
        pulls = np.abs(X.T @ residuals).max(axis=1) / scales
        fall = _FALL if len(kept) < X.shape[1] else _FALL**4  # No column is left to come in.
        penalty = fall * (pulls.max() if penalty is None else penalty)
        # Only the columns that are in, or that the residuals pull in, take part.
        new = np.setdiff1d(np.flatnonzero(pulls > penalty), kept, assume_unique=True)
        kept, slopes = (
            np.append(kept, new),
            np.vstack([slopes, np.zeros((len(new), slopes.shape[1]))]),
        )
        if not len(kept):
            return
        part, spreads = X[:, kept], np.sqrt(variances[kept])
        across = part.T
        steps = (1 / (_curvature(part, whole, spreads) * variances[kept]))[:, None]
        limits, ahead = steps * penalty * scales[kept, None], slopes
        for step in range(_STEPS):
            checkpoint()
            moved = ahead + steps * (across @ fitted(part, ahead)[2])
            moved -= moved.clip(-limits, limits)
            ahead, slopes = moved + step / (step + 3) * (moved - slopes), moved


def _curvature(X: Any, weights: Floats, spreads: Floats) -> float:
    """A bound on the largest eigenvalue of the columns' correlations, by power iteration.

    It is raised by half, since it converges from below and a fold's rows are not all the rows.
    """
    vector, across = np.random.RandomState(0).normal(size=len(spreads)), X.T
    for _ in range(8):
        outputs = X @ (vector / (np.linalg.norm(vector) * spreads))
        vector = across @ (weights * (outputs - weights @ outputs)) / spreads
    return 1.5 * float(np.linalg.norm(vector))
