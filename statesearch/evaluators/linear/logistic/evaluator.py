"""The evaluator `logistic`: many subsets fitted on fold after fold, from the best start at hand.

A child starts from its parent's solution, and in later folds from its own in the fold before. No
fit depends on which others are made with it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.learners import FastLearner, need_classes
from statesearch.evaluators.linear.logistic.likelihood import (
    MOST_FOR_NEWTON,
    Likelihood,
    log_odds,
    quasi_newton,
)
from statesearch.evaluators.linear.model import Function, LinearClassifier
from statesearch.evaluators.linear.scorer import Judge, OutputScorer, balancing
from statesearch.evaluators.standardizing import standardize
from statesearch.machine.cores import pieces, share
from statesearch.machine.deadline import checkpoint
from statesearch.options import option
from statesearch.resampling.folds import Split
from statesearch.resampling.metrics import make_metric

_NO_PARENT = Subset()
_STRIP = 64  # The kernel takes rows in such strips. Those that fill the last have no weight.
_MOST_KEPT = 1 << 25
_NEVER = -1e4  # The logit of a class that training lacked.
_MOST_OUTPUTS = 1 << 23
_MOST_IN_CACHE = 1 << 16
_FEWEST_TO_PROJECT = 12  # With so many coefficients, the parent's Hessian repays its cost.
_DEAR_HESSIAN = 5e6  # In products. Removals then make do with the parent's.


@attrs.frozen(kw_only=True, repr=False)
class Logistic(FastLearner):
    """Logistic regression, cross-validated."""

    C: float = option(1.0, "The inverse of the penalty on the weights.", at_least=1e-12)

    def _check(self, data: Dataset) -> None:
        need_classes("logistic", data)

    def _scorer(self, data: Dataset, name: str, splits: Sequence[Split]) -> Scorer:
        judge = Judge(make_metric(name, data, splits), logits=True)
        return LogisticScorer(data, judge, splits, self._ridge, balanced=self._is_balanced(data))

    def _model(self, data: Dataset, name: str, subset: list[int]) -> Any:
        fitted = fit_logits(data, subset, self._ridge, balanced=self._is_balanced(data))
        return LinearClassifier(*fitted, name, True)

    @property
    def _ridge(self) -> float:
        return max(1 / self.C, 1e-10)  # With none, separable classes would have no solution.

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.linear_model import LogisticRegression

        weight = "balanced" if self._is_balanced(data) else None
        model = LogisticRegression(class_weight=weight, max_iter=1000)
        # scikit-learn 1.10 replaces C with its inverse.
        penalty = {"alpha": 1 / self.C} if "alpha" in model.get_params() else {"C": self.C}
        return model.set_params(**penalty)


class LogisticScorer(OutputScorer):
    """Every route fits its subsets together, to convergence, and children start from the parent."""

    def __init__(
        self, data: Dataset, judge: Judge, splits: Sequence[Split], ridge: float, *, balanced: bool
    ) -> None:
        super().__init__(data, judge)
        self._design = Design(data, ridge, splits, balanced=balanced)
        self._ridge, self._balanced = ridge, balanced
        self._starts = np.searchsorted(judge.metric.fold, np.arange(len(splits) + 1))

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return self._score([(*base, feature) for feature in features.tolist()], base)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        return self._score([base - {feature} for feature in features.tolist()], base)

    def score_fold(self, subset: Subset, fold: int) -> float:
        metric = self._judge.metric
        if metric.name.startswith("roc_auc"):  # Small folds are ranked together.
            return super().score_fold(subset, fold)
        folds = range(fold, len(self._design.splits), self.n_folds)
        outputs = self._logits(np.array([self._design.picks(subset)]), _NO_PARENT, folds)
        losses = metric.losses(self._judge.said(outputs[0]))
        inside = metric.fold % self.n_folds == fold
        return float(metric.score_losses(losses * inside * self.n_folds))

    def _outputs(self, features: Ints) -> Floats:
        return np.asarray(self._logits(np.array([self._design.picks(features)]), _NO_PARENT)[0])

    def _importances(self, features: Ints) -> Floats:
        data, subset = self._data, features.tolist()
        blocks, function = fit_logits(data, subset, self._ridge, balanced=self._balanced)
        return function.importances(blocks, np.arange(len(subset)), data.weights)

    def _score_each(self, subsets: list[Ints]) -> Floats:
        return self._score([each.tolist() for each in subsets], _NO_PARENT)

    def _score(self, subsets: Sequence[Iterable[int]], parent: Subset) -> Floats:
        scores = np.empty(len(subsets))
        for at, picks in batches(self._design, subsets):
            scores[at] = self._judge.score(self._logits(picks, parent))
        return scores

    def _logits(self, picks: Ints, parent: Subset, folds: range | None = None) -> Floats:
        """Subsets by outputs by the metric's rows. Those outside `folds` get 0."""
        design, n_classes = self._design, self._design.n_classes
        folds = folds or range(len(design.splits))
        logits = np.zeros((len(picks), n_classes if n_classes > 2 else 1, self._starts[-1]))
        every_fit = fit_folds(design, picks, parent, folds)
        for index, (fold, places, solutions, _) in zip(folds, every_fit, strict=True):
            odds = log_odds(fold.test, places, solutions)
            rows = slice(self._starts[index], self._starts[index + 1])
            logits[..., rows] = as_logits(odds, fold.classes, n_classes)
        return logits


def fit_logits(
    data: Dataset, subset: Sequence[int], ridge: float, *, balanced: bool
) -> tuple[Blocks, Function]:
    """The subset's columns, and the logits' function of them."""
    design = Design(data, ridge, balanced=balanced, features=subset)
    picks = np.array(design.picks(range(len(subset))))
    (fits,) = fit_folds(design, picks[None], Subset(), [0])
    classes = fits.fold.classes
    # The logits where every column is 0, and what a unit of each adds to them.
    odds = fits.solutions + np.append(0, np.ones(len(picks) - 1)) * fits.solutions[..., :1]
    logits = as_logits(odds, classes, design.n_classes)[0]
    if design.n_classes > 2:
        logits[classes] -= logits[classes].mean(axis=0)
    slopes = logits - logits[:, :1]
    effects = {
        feature: np.pad(slopes[:, np.isin(picks, design.of_feature[feature])], ((0, 0), (0, 1)))
        for feature in design.blocks.labels
    }
    is_dense = (picks > 0) & (picks < design.n_dense)
    return design.blocks, Function(picks[is_dense], slopes[:, is_dense], logits[:, 0], effects)


@attrs.frozen(eq=False)
class FoldColumns:
    """Some columns, standardized by one split's training rows.

    Attributes:
        numbers: The columns' numbers in the `Design`, ascending.
        classes: Those that the training rows have.
    """

    numbers: Ints
    train: Likelihood
    test: Any
    classes: Ints

    def places(self, picks: Ints) -> Ints:
        return np.searchsorted(self.numbers, picks)


class Design:
    """Numbers each feature's columns, and makes the folds. Column 0 is the intercept's.

    A feature of many labels has sparse indicators, numbered after all the dense columns.
    """

    def __init__(
        self,
        data: Dataset,
        ridge: float,
        splits: Sequence[Split] | None = None,
        *,
        balanced: bool = False,
        features: Sequence[int] | None = None,
    ) -> None:
        """Without `splits`, one fold trains on all the rows."""
        self.n_fits = data.n_features * len(splits or [0]) if features is None else 1
        splits = splits or [Split(np.arange(data.n_rows), np.arange(0))]
        self.blocks = blocks = Blocks(data, features, spare=1)
        blocks.table[0] = 1
        self.splits, self.n_dense, self.n_rows = splits, len(blocks.table), data.n_rows
        self.n_classes = len(data.classes)
        self.of_feature = list(map(range, blocks.starts, blocks.starts + blocks.widths))
        end = self.n_dense
        for feature in blocks.labels:
            self.of_feature[feature] = range(end, end := end + len(blocks.levels[feature]))
        self._data, self._ridge, self._balanced = data, ridge, balanced
        self._number_at = np.full(self.n_dense, -1)
        self._number_at[blocks.starts[blocks.numeric]] = blocks.positions[blocks.numeric]
        self._keeps = len(splits) * blocks.table.size <= _MOST_KEPT
        self._kept: dict[int, FoldColumns] = {}

    def picks(self, subset: Iterable[int]) -> list[int]:
        return [0, *(column for feature in subset for column in self.of_feature[feature])]

    def fold(self, index: int, numbers: Ints) -> FoldColumns:
        """One that has at least these ascending columns."""
        if not self._keeps or numbers[-1] >= self.n_dense:
            return self._make(index, numbers)
        if index not in self._kept:
            self._kept[index] = self._make(index, np.arange(self.n_dense))
        return self._kept[index]

    def _make(self, index: int, numbers: Ints) -> FoldColumns:
        data, (train, test) = self._data, self.splits[index]
        weights = np.ones(len(train)) if data.weights is None else data.weights[train]
        train, weights = train[weights > 0], weights[weights > 0]
        padding = -len(train) % _STRIP
        train = np.append(train, np.repeat(train[:1], padding))
        weights = np.append(weights, np.zeros(padding))
        dense = numbers[numbers < self.n_dense]
        features = self._number_at[dense][self._number_at[dense] >= 0]
        X = data.columns(features)
        scores, scale = standardize(X[train], weights)
        unseen = self._columns(numbers, test, scale(X[test]).T)
        classes, y = np.unique(data.y[train], return_inverse=True)
        if self._balanced:
            weights = weights * balancing(np.bincount(y, weights).astype(np.float64))[y]
        seen = Likelihood(
            self._columns(numbers, train, scores), y, weights, len(classes), self._ridge
        )
        return FoldColumns(numbers, seen, unseen, classes)

    def _columns(self, numbers: Ints, rows: Ints, scores: Floats) -> Any:
        """These columns on these rows, given the z-scores of those that are numeric."""
        dense = numbers[numbers < self.n_dense]
        is_number = self._number_at[dense] >= 0
        columns = np.empty((len(dense), len(rows)))
        columns[~is_number] = self.blocks.table[dense[~is_number]][:, rows]
        np.copyto(scores, 0, where=np.isnan(scores))
        columns[is_number] = scores.clip(-1e150, 1e150, out=scores)
        return columns if len(dense) == len(numbers) else self._with_labels(columns, numbers, rows)

    def _with_labels(self, columns: Floats, numbers: Ints, rows: Ints) -> Any:
        from scipy import sparse

        parts = [sparse.csr_array(columns)]
        for feature, labels in self.blocks.labels.items():
            if self.of_feature[feature].start in numbers:
                # The last level is that of rows without weight, which no fit has seen.
                levels = sparse.eye_array(len(self.blocks.levels[feature]) + 1, format="csc")
                parts.append(levels[:-1, labels[rows]])
        return sparse.vstack(parts, format="csr")


def as_logits(odds: Floats, classes: Ints, n_classes: int) -> Floats:
    """Log odds against the first of `classes` as outputs: one for two classes, else one each."""
    if n_classes == len(classes) == 2:
        return odds
    logits = np.full((len(odds), n_classes, odds.shape[2]), _NEVER)
    logits[:, classes[0]], logits[:, classes[1:]] = 0, odds
    return logits[:, 1:] - logits[:, :1] if n_classes == 2 else logits


class Regressions(NamedTuple):
    """Some subsets' regressions on one fold. `places` are their columns there."""

    fold: FoldColumns
    places: Ints
    solutions: Floats
    losses: Floats


def batches(design: Design, subsets: Sequence[Iterable[int]]) -> Iterator[tuple[Ints, Ints]]:
    """Subsets of one width, a bounded amount at a time: their positions, and their columns."""
    picks = [design.picks(subset) for subset in subsets]
    kinds: dict[tuple[int, bool], list[int]] = {}
    for at, columns in enumerate(picks):
        kinds.setdefault((len(columns), max(columns) < design.n_dense), []).append(at)
    at_once = max(_MOST_OUTPUTS // (design.n_rows * design.n_classes), 1)
    for alike in kinds.values():
        for start in range(0, len(alike), at_once):
            some = alike[start : start + at_once]
            yield np.array(some), np.array([picks[at] for at in some])


def fit_folds(
    design: Design, picks: Ints, parent: Subset, folds: Iterable[int]
) -> Iterator[Regressions]:
    """Fit subsets that each add to `parent`, or each take from it. It may be empty."""
    inherited = np.array([design.picks(parent)])
    numbers = np.union1d(picks, inherited)
    place_in_parent = np.full(numbers[-1] + 1, -1)
    place_in_parent[inherited] = np.arange(inherited.size)
    kept = place_in_parent[picks]
    own = shift = np.empty((0, 0, 0))
    n_fits = max(len(picks), design.n_fits)
    for index in folds:
        checkpoint()
        fold = design.fold(index, numbers)
        rows, places, above = fold.train, fold.places(picks), fold.places(inherited)
        if own.shape[1] != rows.n_classes - 1 or not len(own):
            own = np.zeros((1, rows.n_classes - 1, inherited.size))
            shift = np.zeros((len(picks), rows.n_classes - 1, picks.shape[1]))
        if parent:
            _solve(rows, above, own, n_fits)
        starts = np.where(kept[:, None] < 0, 0.0, own[0].T[kept].mT)
        removals = None
        can_project = own.size >= _FEWEST_TO_PROJECT and rows.affords_hessian(own.size)
        if can_project and picks.shape[1] < inherited.size:
            removals = _Removals.of(rows.hessian(above[0], own[0]), kept, inherited.size)
            starts = removals.project(np.tile(own.ravel(), (len(picks), 1))).reshape(starts.shape)
        solutions = np.ascontiguousarray(starts + shift)
        is_dear = own.size > MOST_FOR_NEWTON or len(rows.y) * own.size**2 > _DEAR_HESSIAN
        losses = _solve(rows, places, solutions, n_fits, removals if is_dear else None)
        shift = solutions - starts
        yield Regressions(fold, places, solutions, losses)


@attrs.frozen(eq=False)
class _Removals:
    """The inverse of the parent's Hessian, as each child has it without some coefficients."""

    inverse: Floats
    kept: Ints
    gone: Ints
    blocks: Floats  # The inverse of the part of `inverse` that is gone.

    @classmethod
    def of(cls, hessian: Floats, columns: Ints, n_columns: int) -> "_Removals":
        is_kept = np.zeros((len(columns), n_columns), bool)
        np.put_along_axis(is_kept, columns, True, 1)
        is_kept = np.tile(is_kept, len(hessian) // n_columns)
        kept, gone = (np.nonzero(each)[1].reshape(len(columns), -1) for each in (is_kept, ~is_kept))
        inverse = np.asarray(np.linalg.inv(hessian), np.float64)
        blocks = np.asarray(np.linalg.inv(inverse[gone[:, :, None], gone[:, None]]), np.float64)
        return cls(inverse, kept, gone, blocks)

    def take(self, some: Ints | slice) -> "_Removals":
        return _Removals(self.inverse, self.kept[some], self.gone[some], self.blocks[some])

    def project(self, points: Floats) -> Floats:
        """The nearest points, by the Hessian, at which what is gone is 0."""
        rows, pulls = np.arange(len(points))[:, None], np.zeros(points.shape)
        pulls[rows, self.gone] = (self.blocks @ points[rows, self.gone, None])[..., 0]
        return np.asarray((points - pulls @ self.inverse)[rows, self.kept])

    def __call__(self, some: Ints, vectors: Floats) -> Floats:
        whole = np.zeros((len(some), len(self.inverse)))
        whole[np.arange(len(some))[:, None], self.kept[some]] = vectors
        return self.take(some).project(whole @ self.inverse)


def _solve(
    rows: Likelihood,
    picks: Ints,
    solutions: Floats,
    n_fits: int,
    removals: _Removals | None = None,
) -> Floats:
    """Converge in place, and return the losses. A step of a search makes about `n_fits`."""
    losses, size, n_odds = np.zeros(len(picks)), solutions[0].size, rows.n_classes - 1
    if not size:
        return losses
    cycles = len(picks) * len(rows.y) * (40 * n_odds + size * min(size, MOST_FOR_NEWTON) / 3)
    is_small = size <= MOST_FOR_NEWTON and not removals and isinstance(rows.columns, np.ndarray)
    seconds = n_fits * (1.5e-4 * n_odds + 5e-9 * cycles / len(picks))
    if is_small and use_kernels(seconds):
        from statesearch.evaluators.linear.logistic.newton import newton

        labelled = rows.columns, rows.y.astype(np.float64), rows.weights

        def by_kernel(at: slice) -> None:
            newton(*labelled, picks[at], rows.ridge, rows.coupling, solutions[at], losses[at])

        share(by_kernel, pieces(len(picks), cycles))
        return losses

    def plainly(at: slice) -> None:
        used, places = np.unique(picks[at], return_inverse=True)
        some = attrs.evolve(rows, columns=rows.columns[used])
        losses[at] = quasi_newton(some, places, solutions[at], removals and removals.take(at))

    step = max(_MOST_IN_CACHE * (1 + size // 100) // (len(rows.y) * n_odds), 1)
    share(plainly, [slice(first, first + step) for first in range(0, len(picks), step)])
    return losses
