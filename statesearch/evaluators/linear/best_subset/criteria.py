"""`rss`, `aic` and `bic`, from the share of the misfit that a subset leaves, and its rank."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Branch, Details, Explored, Scorer, Traits
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.best_subset.quadratic import Matrices, QuadraticScorer, Terms
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.learners import Linear
from statesearch.evaluators.linear.logistic import Logistic
from statesearch.evaluators.linear.logistic.evaluator import Design, batches, fit_folds
from statesearch.evaluators.linear.logistic.likelihood import log_odds, probabilities
from statesearch.evaluators.linear.scorer import TOLERANCE, rounded
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.standardizing import standardize

Name = Literal["rss", "aic", "bic"]
RIDGE_A_ROW = 1e-11  # Gives separable classes and collinear columns one finite solution.
_MOST_TO_BOUND = 100  # In coefficients. Beyond that, a bound costs more than many small fits.
_FITS_A_SECOND = 2048
_NO_PARENT = Subset()


@attrs.frozen
class Criterion:
    """The misfit is the residual sum of squares, or for classes the deviance.

    Attributes:
        n_rows: Those that have weight.
        n_classes: 0 for a numeric target.
        null_deviance: -2 times the log likelihood without features.
    """

    name: Name
    n_rows: int
    n_classes: int
    null_deviance: float

    @property
    def price(self) -> float:
        """Of one parameter."""
        return {"rss": 0.0, "aic": 2.0, "bic": math.log(self.n_rows)}[self.name]

    def scores(self, shares: Floats, ranks: Ints) -> Floats:
        if self.name == "rss":
            return rounded(1 - shares)
        if self.n_classes:
            deviances = self.null_deviance * rounded(shares)
            return -deviances - self.price * (self.n_classes - 1) * (ranks + 1)
        # The intercept and the variance are parameters too.
        return (
            -self.null_deviance - self.n_rows * rounded(np.log(shares)) - self.price * (ranks + 2)
        )

    def error(self, share: float, its_error: float) -> float:
        """The score's standard error, from the share's."""
        if self.name == "rss":
            return its_error
        return its_error * (self.null_deviance if self.n_classes else self.n_rows / share)

    def traits(self, n_features: int, n_columns: int) -> Traits:
        if self.name == "rss":
            metric = "in-sample McFadden's R²" if self.n_classes else "in-sample R²"
            return Traits(metric, monotone=True, tolerance=TOLERANCE, weighted=True)
        rule = Extended(n_features, self.n_rows) if n_columns >= self.n_rows - 1 else None
        metric = f"minus {self.name.upper()}"
        return Traits(metric, answer_rule=rule, tolerance=TOLERANCE, weighted=True)


@attrs.frozen
class Extended:
    """With as many columns as rows, a perfect fit would always win (Chen and Chen 2008)."""

    n_features: int
    n_rows: int

    description = "the best subset once it has paid for the choice among so many (extended BIC)"

    def choose(self, leaders: Sequence[State]) -> State:
        small = [state for state in leaders if len(state.subset) <= self.n_rows / 4]
        return max(small or leaders[:1], key=self._extended)

    def _extended(self, state: State) -> float:
        return state.score - 2 * len(state.subset) * math.log(self.n_features)


def details_of(
    scorer: Any, criterion: Criterion, subset: Subset, losses: Floats, null: Floats, weights: Floats
) -> Details:
    """What lies behind a score, from each row's loss with the subset, and with no features."""
    total = float(weights @ null) or 1.0
    share = max(float(weights @ losses) / total, 1e-10)
    influence = weights * (losses - share * null) / total
    error = criterion.error(share, math.sqrt(influence @ influence))
    return Details(
        losses=losses,
        error=error,
        importances=scorer(subset) - scorer.score_removed(subset, np.array(subset.positions)),
    )


class LeastSquaresScorer(QuadraticScorer):
    """The value is R². Each row counts, and the weights average 1.

    A subset with a feature of too many labels for indicators is fitted apart, by sparse LSMR.
    """

    perfect = 1e-10

    def __init__(self, data: Dataset, name: Name) -> None:
        blocks, n = Blocks(data), data.n_rows
        weights = np.ones(n) if data.weights is None else data.weights
        self._data, self._labels, self._roots = data, blocks.labels, np.sqrt(weights / n)
        self._columns = self._normalize(blocks.table, weights)
        target, scale = standardize(np.asarray(data.y, np.float64)[:, None], data.weights)
        self._target = target[0] * self._roots
        # The intercept stands in for one indicator, and a constant column has no degree of freedom.
        varies = np.count_nonzero(self._columns, axis=1) > 0
        varies[blocks.starts[blocks.widths > 1]] = False
        spans = map(range, blocks.starts, blocks.starts + blocks.widths)
        vectors = (self._columns @ self._target)[None, :, None]
        super().__init__(
            Matrices([self._columns], np.ones((1, 1)), vectors, np.zeros(len(varies))),
            Terms(np.ones((1, 1)), np.zeros(1)),
            [[column for column in span if varies[column]] for span in spans],
        )
        log_spread = math.log(scale.spread[0]) if target.any() else 0.0
        deviance = n * (math.log(2 * math.pi) + 2 * log_spread + 1) - np.log(weights).sum()
        self.criterion = Criterion(name, n, 0, float(deviance))
        self.widths = np.array(list(map(len, self.of_feature)))
        for feature in blocks.labels:
            self.widths[feature] = len(blocks.levels[feature]) - 1
        self.traits = self.criterion.traits(data.n_features, int(self.widths.sum()))

    def _normalize(self, columns: Floats, weights: Floats) -> Floats:
        """In place: centred, weighted, and of length 1 or 0."""
        is_constant = np.ptp(columns, axis=1) == 0
        columns -= (columns @ weights / len(weights))[:, None]
        columns *= self._roots
        columns /= np.where(is_constant, np.inf, np.sqrt(np.vecdot(columns, columns)))[:, None]
        return columns

    def scores(self, values: Floats, ranks: Ints) -> Floats:
        return self.criterion.scores(1 - values, ranks)

    def loss_at(self, score: float) -> float:
        criterion = self.criterion
        if criterion.name == "rss":
            return 1 - score
        exponent = (-score - criterion.null_deviance - 2 * criterion.price) / criterion.n_rows
        return math.exp(min(exponent, 700))

    def prices(self, ranks: Ints) -> Floats:
        n_rows = self.criterion.n_rows
        return np.exp(self.criterion.price * np.minimum(ranks, n_rows) / n_rows)

    def measure(self, subsets: Sequence[Subset]) -> tuple[Floats, Ints]:
        values, ranks = super().measure(subsets)
        for at in np.flatnonzero(self._label_freedom(subsets)).tolist():
            residuals = self._residuals(subsets[at])
            values[at] = self._target @ self._target - max(residuals @ residuals, self.perfect)
        return np.maximum(values, 0), ranks + self._label_freedom(subsets)

    def score_added(self, base: Subset, features: Ints) -> Floats:
        children = [base | {feature} for feature in features.tolist()] if self._labels else []
        return self._mend(super().score_added(base, features), children)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        children = [base - {feature} for feature in features.tolist()] if self._labels else []
        return self._mend(super().score_removed(base, features), children)

    @property
    def can_explore(self) -> bool:
        return super().can_explore and not self._labels

    def details(self, subset: Subset) -> Details:
        """Each row's squared residual, and what the score would lose without each feature."""
        target, residuals = self._target / self._roots, self._residuals(subset) / self._roots
        spread = np.sqrt(np.cov(self._data.y, aweights=self._data.weights, ddof=0))
        details = details_of(self, self.criterion, subset, residuals**2, target**2, self._roots**2)
        return attrs.evolve(details, losses=(residuals * spread) ** 2)

    def ranks(self, subsets: Sequence[Subset]) -> Ints:
        """The subsets' degrees of freedom."""
        if self.can_explore and not self.nullity:
            return np.array([self.widths[list(subset)].sum() for subset in subsets], np.intp)
        return super().measure(subsets)[1] + self._label_freedom(subsets)

    @functools.cached_property
    def nullity(self) -> int:
        """How many of all the columns add nothing to the others."""
        everything = Subset(range(len(self.widths)))
        return len(self.columns(everything)) - int(super().measure([everything])[1][0])

    def _label_freedom(self, subsets: Sequence[Subset]) -> Ints:
        """The degrees of freedom of each subset's features of many labels."""
        if not self._labels:
            return np.zeros(len(subsets), np.intp)
        return np.array(
            [self.widths[list(self._labels.keys() & each)].sum() for each in subsets], np.intp
        )

    def _mend(self, scores: Floats, subsets: list[Subset]) -> Floats:
        apart = np.flatnonzero(self._label_freedom(subsets))
        scores[apart] = self.score_many([subsets[at] for at in apart])
        return scores

    def _residuals(self, subset: Subset) -> Floats:
        columns = self.columns(subset)
        basis = self.factor(np.array([columns], np.intp))[0][0, 0] @ self._columns[columns]
        if not (labelled := sorted(self._labels.keys() & subset)):
            return np.asarray(self._target - basis @ self._target @ basis)
        from scipy import sparse
        from scipy.sparse.linalg import lsmr

        parts = [sparse.csr_array(basis.T)]
        for labels in map(self._labels.__getitem__, labelled):
            entries = self._roots / np.sqrt(np.bincount(labels, self._roots**2))[labels]
            parts.append(sparse.csr_array((entries, (np.arange(len(labels)), labels))))
        design = sparse.hstack(parts)
        slopes = lsmr(design, self._target, atol=1e-12, btol=1e-12, maxiter=10_000)[0]
        return np.asarray(self._target - design @ slopes)


class DevianceScorer:
    """Each row counts, and the weights average 1."""

    def __init__(self, data: Dataset, name: Name) -> None:
        self._design = Design(data, RIDGE_A_ROW * data.n_rows)
        self._squares = LeastSquaresScorer(data, name)  # It knows a subset's rank.
        self._weights = np.ones(data.n_rows) if data.weights is None else data.weights
        sizes = np.bincount(data.y, self._weights)
        self._null = -np.log(sizes[data.y] / data.n_rows)
        deviance = 2 * float(self._weights @ self._null)
        self._criterion = Criterion(name, data.n_rows, int(np.count_nonzero(sizes)), deviance)
        n_columns = int(self._squares.widths.sum())
        traits = self._criterion.traits(data.n_features, n_columns)
        self.traits = attrs.evolve(traits, block=_FITS_A_SECOND)
        self.can_explore = n_columns * (self._criterion.n_classes - 1) <= _MOST_TO_BOUND

    def __call__(self, subset: Subset) -> float:
        return float(self.score_many([subset])[0])

    def score_many(self, subsets: Sequence[Subset], parent: Subset = _NO_PARENT) -> Floats:
        return self._criterion.scores(self._shares(subsets, parent), self._squares.ranks(subsets))

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return self.score_many([base | {feature} for feature in features.tolist()], base)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        return self.score_many([base - {feature} for feature in features.tolist()], base)

    def details(self, subset: Subset) -> Details:
        """Each row's log loss, and what the score would lose without each feature."""
        picks = np.array([self._design.picks(subset)])
        (fits,) = fit_folds(self._design, picks, _NO_PARENT, [0])
        train, rows = fits.fold.train, np.arange(len(self._null))
        chances = probabilities(log_odds(train.columns, fits.places, fits.solutions)[0])
        losses = -np.log(chances[train.y[rows], rows])
        return details_of(self, self._criterion, subset, losses, self._null, self._weights)

    def explore(
        self, base: Subset, free: Sequence[Subset], floors: Mapping[int, float], most: int
    ) -> Explored:
        """Open one branch, whose children are those that `leaps` describes."""
        whole = base | itertools.chain(*free)
        fixed, *widths = (int(self._squares.widths[list(each)].sum()) for each in (base, *free))
        wanted = np.array([floors.get(count, math.inf) for count in range(len(free) + 1)])
        share = self._shares([whole], _NO_PARENT)[0]
        counts = np.flatnonzero(self._bounds(share, fixed, widths) >= wanted).tolist()
        if sum(math.comb(len(free), count) for count in counts) <= 2 * len(free) + 1:
            choices = (each for count in counts for each in itertools.combinations(free, count))
            return Explored(self._best(base, list(choices), floors), [], 1)
        shares = self._shares([whole - each for each in free], whole)
        order = np.argsort(-shares.round(10), kind="stable").tolist()
        branches, widths = [], [widths[at] for at in order]
        for j, dropped in enumerate(order):
            bounds = self._bounds(shares[dropped], fixed + sum(widths[:j]), widths[j + 1 :])
            if (bounds >= wanted[j:-1]).any():
                branches.append(Branch(sorted(order[:j]), sorted(order[j + 1 :])))
        best = self._best(base, [free], floors) if len(free) in counts else []
        return Explored(best, branches[::-1], 1)

    def _bounds(self, share: float, fixed: int, widths: list[int]) -> Floats:
        """For each count of some features, the most that it scores if it leaves this share."""
        ranks = np.maximum(np.cumsum([fixed, *sorted(widths)]) - self._squares.nullity, 0)
        return self._criterion.scores(np.full(len(ranks), share - 1e-8), ranks)

    def _best(
        self, base: Subset, choices: list[Sequence[Subset]], floors: Mapping[int, float]
    ) -> list[State]:
        subsets = [base | itertools.chain(*each) for each in choices]
        states = map(State, subsets, self.score_many(subsets, base).tolist())
        best = {
            count: state for state, count in sorted(zip(states, map(len, choices), strict=True))
        }
        return [state for count, state in sorted(best.items()) if state.score >= floors[count]]

    def _shares(self, subsets: Sequence[Subset], parent: Subset) -> Floats:
        """Of the deviance without features, with the ridge's part, so that no feature raises it."""
        losses = np.empty(len(subsets))
        for at, picks in batches(self._design, subsets):
            (fits,) = fit_folds(self._design, picks, parent, [0])
            losses[at] = fits.losses
        null = self._criterion.null_deviance
        return np.clip(2 * losses / null, 0, 1) if null else np.ones(len(subsets))


@attrs.frozen
class _InSample:
    _name: ClassVar[Name]

    def bind(self, data: Dataset) -> Scorer:
        kind = DevianceScorer if data.classes else LeastSquaresScorer
        return kind(_counted(data), self._name)

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """The regression on the subset's features."""
        data = _counted(data)
        if not data.classes:
            return Linear().fit(data, subset)
        # It does not balance the classes, so where one is rare its likelihood says more.
        scoring = "accuracy" if data.metric == "accuracy" else "d2_log_loss_score"
        return Logistic(C=1 / (RIDGE_A_ROW * data.n_rows), scoring=scoring).fit(data, subset)


def _counted(data: Dataset) -> Dataset:
    """The rows that have weight. The weights average 1, so that their unit does not matter."""
    if data.weights is None:
        return data
    rows = np.flatnonzero(data.weights)
    weights = data.weights[rows]
    return attrs.evolve(data.take_rows(rows), weights=weights / weights.mean())


@attrs.frozen
class Rss(_InSample):
    """In-sample R² of least squares; for classes, McFadden's of a logistic regression.

    Monotone, so give a size, or read the best subset of each.
    """

    _name = "rss"


@attrs.frozen
class Aic(_InSample):
    """Minus Akaike's criterion, of least squares or, for classes, of a logistic regression."""

    _name = "aic"


@attrs.frozen
class Bic(_InSample):
    """Minus Schwarz's criterion, of least squares or, for classes, of a logistic regression."""

    _name = "bic"
