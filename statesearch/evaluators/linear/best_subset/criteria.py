"""`rss`, `aic` and `bic`, from the share of the misfit that a subset leaves, and its rank."""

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
from statesearch.data.dataset import Dataset, Feature
from statesearch.evaluators.linear.best_subset.quadratic import Matrices, QuadraticScorer, Terms
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.columns.forms import (
    block_products,
    dense,
    indicators,
    less,
    stacked,
)
from statesearch.evaluators.linear.learners import Linear
from statesearch.evaluators.linear.logistic import Logistic
from statesearch.evaluators.linear.logistic.fitting import Design, Regressions
from statesearch.evaluators.linear.scorer import TOLERANCE, probabilities_of, rounded
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.standardizing import standardize
from statesearch.machine.cores import in_turn, share

Name = Literal["rss", "aic", "bic"]
RIDGE_A_ROW = 1e-11  # Gives separable classes and collinear columns one finite solution.
_MOST_TO_BOUND = 100  # In coefficients. Beyond that, a bound costs more than many small fits.
_FITS_A_SECOND = 2048
_LEAST_SINGULAR = 1e-13  # Columns of length 1 that leave less differ by rounding alone.
_NO_PARENT = Subset()


@attrs.frozen
class Criterion:
    """The misfit is the residual sum of squares, or for classes the deviance.

    Attributes:
        n_rows: Those that have weight, or the sum of their counts.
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
        deviances = self.null_deviance + self.n_rows * rounded(np.log(shares))
        return -deviances - self.price * (ranks + 2)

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
    importances = scorer(subset) - scorer.score_removed(subset, np.array(subset.positions))
    return Details(losses=losses, error=error, importances=importances)


class _UnitColumns:
    """A table's columns, made at hand: centred, weighted, and of length 1 or 0."""

    def __init__(self, table: Any, roots: Floats) -> None:
        self._table, self._roots, self.shape = table, roots, table.shape
        self._means, self._every = table @ roots**2, np.arange(table.shape[0])
        squares = block_products(table, self._every[:, None], roots**2, [slice(0, None)]).ravel()
        variances = less(squares, self._means**2)  # No column is far from 0, but a constant one.
        self.scales = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))

    def __getitem__(self, columns: Ints | slice) -> Floats:
        columns = self._every[columns]
        values = dense(self._table[columns.ravel()]).reshape(*columns.shape, self.shape[1])
        values -= self._means[columns, None]
        values *= self.scales[columns, None]
        values *= self._roots
        return values


class LeastSquaresScorer(QuadraticScorer):
    """The value is R². Each row has weight.

    A feature of too many labels for indicators is taken out of the other columns, by sparse LSMR.
    """

    perfect = 1e-10
    _rotation: Floats | None = None

    def __init__(self, data: Dataset, name: Name) -> None:
        blocks, n = Blocks(data), _count_rows(data)
        weights = np.ones(n) if data.weights is None else data.weights
        self._data, self._labels, self._roots = data, blocks.labels, np.sqrt(weights / n)
        self.most_rank, self.apart = data.n_rows - 1, frozenset(blocks.labels)
        self._columns = _UnitColumns(blocks.table, self._roots)
        target, scale = standardize(np.asarray(data.y, np.float64)[:, None], data.weights)
        self._target = target[0] * self._roots
        # The intercept stands in for one indicator, and a constant column has no degree of freedom.
        varies = self._columns.scales > 0
        varies[blocks.starts[blocks.widths > 1]] = False
        # A number far from 0 has lost digits in being stored, so less of it can be its own.
        self._precisions, numbers = np.ones(len(varies)), blocks.numeric
        offsets = np.abs(blocks.scale.centre / blocks.scale.spread)[numbers]
        self._precisions[blocks.starts[numbers]] = 1 / np.hypot(1, offsets.clip(max=1e8))
        spans = map(range, blocks.starts, blocks.starts + blocks.widths)
        vector = blocks.table @ (self._target * self._roots) * self._columns.scales
        super().__init__(
            Matrices(
                [self._columns], np.ones((1, 1)), vector[None, :, None], np.zeros(len(varies))
            ),
            Terms(np.ones((1, 1)), np.zeros(1)),
            [[column for column in span if varies[column]] for span in spans],
        )
        log_spread = math.log(scale.spread[0]) if target.any() else 0.0
        deviance = n * (math.log(2 * math.pi) + 2 * log_spread + 1)
        if not _are_counts(weights):  # They are then the inverses of the rows' variances.
            deviance -= np.log(weights).sum()
        self.criterion = Criterion(name, n, 0, float(deviance))
        self.widths = np.array(list(map(len, self.of_feature)), np.intp)
        for feature in blocks.labels:
            self.widths[feature] = len(blocks.levels[feature]) - 1
        self.traits = self.criterion.traits(data.n_features, int(self.widths.sum()))
        self.empty_score = float(self.scores(np.zeros(1), np.zeros(1, np.intp))[0])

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

    def measure_exactly(self, subsets: Sequence[Subset]) -> tuple[Floats, Ints]:
        """By singular values, from the rows themselves."""
        left, ranks = np.empty(len(subsets)), np.empty(len(subsets), np.intp)
        is_labelled = np.array([not self.apart.isdisjoint(each) for each in subsets])
        for at in np.flatnonzero(is_labelled).tolist():
            residuals, ranks[at] = self._residuals(subsets[at])
            left[at] = residuals @ residuals
        others = np.flatnonzero(~is_labelled)
        lists = [self.columns(subsets[at]) for at in others.tolist()]
        n_all = len(self._precisions)
        for some, columns in self._batches(lists, min(n_all, self._data.n_rows)):
            # The shape alone decides, so that a subset gets the same digits by every route.
            if n_all <= max(64, 8 * columns.shape[1]) and n_all < self._data.n_rows:
                values, target = self._rotated()[columns], self._rotated()[-1]
            else:
                values, target = self._stored(columns), self._target
            basis = _basis(values, _LEAST_SINGULAR)
            left[others[some]] = target @ target - np.square(basis @ target).sum(axis=1)
            ranks[others[some]] = basis.any(axis=2).sum(axis=1)
        return (1 - left.clip(self.perfect, 1)) * self._target.any(), ranks

    def in_own_basis(self, subset: Subset) -> Floats | None:
        """Rows by columns that span the subset's, if those are too nearly collinear to be used."""
        columns = np.array([self.columns(subset)], np.intp)
        if not self.apart.isdisjoint(subset) or self._is_sure(subset, self.factor(columns)[1]):
            return None
        basis = _basis(self._stored(columns[0]), _LEAST_SINGULAR)
        return np.asarray(basis[basis.any(axis=1)] / self._roots).T

    def details(self, subset: Subset) -> Details:
        """Each row's squared residual, and what the score would lose without each feature."""
        target, residuals = self._target / self._roots, self._residuals(subset)[0] / self._roots
        spread = np.sqrt(np.cov(self._data.y, aweights=self._data.weights, ddof=0))
        details = details_of(self, self.criterion, subset, residuals**2, target**2, self._roots**2)
        return attrs.evolve(details, losses=(residuals * spread) ** 2)

    def _stored(self, columns: Ints) -> Floats:
        """The columns, each scaled so that its rounding errors are about those of a float."""
        return self._columns[columns] * self._precisions[columns, None]

    def _rotated(self) -> Floats:
        """Every `_stored` column and then the target, in a basis that leaves few rows."""
        if self._rotation is None:  # Threads that race to make it make the same.
            values = np.vstack([self._stored(np.arange(len(self._precisions))), self._target])
            self._rotation = np.transpose(np.linalg.qr(values.T, "r"))
        return self._rotation

    def _residuals(self, subset: Subset) -> tuple[Floats, int]:
        """And the subset's rank."""
        values = np.vstack([self._stored(np.array(self.columns(subset), np.intp)), self._target])
        least, rank = _LEAST_SINGULAR, 0
        if labels := [self._labels[each] for each in subset if each in self.apart]:
            values, least, rank = _without(labels, values, self._roots), 1e-9, _rank_of(labels)
        basis, target = _basis(values[:-1], least), values[-1]
        return target - basis @ target @ basis, rank + int(basis.any(axis=1).sum())


def _basis(columns: Floats, least: float) -> Floats:
    """Orthonormal rows for each singular value above `least`, and zeros for the others."""
    _, singular, basis = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis * (singular > least)[..., None])


def _without(labels: list[Ints], columns: Floats, roots: Floats) -> Floats:
    """What a fit on the indicators of these labels leaves of each column."""
    from scipy.sparse.linalg import lsmr

    design = stacked([indicators(each, each.max() + 1) for each in labels])
    design = (design * roots * (1 / np.sqrt(design @ roots**2))[:, None]).tocsr().T
    limits = {"atol": 1e-13, "btol": 1e-13, "maxiter": 10_000}
    fits = in_turn(lambda each: design @ lsmr(design, each, **limits)[0], list(columns))
    return np.asarray(columns - fits)


def _rank_of(labels: list[Ints]) -> int:
    """That of the labels' indicators, beside an intercept.

    Two features lose one for each connected set of their levels (Abowd, Creecy and Kramarz 2002).
    Each further one is held against those before it singly, which may leave its rank too high.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    def n_sets(ours: Ints, theirs: Ints) -> int:
        theirs = theirs + ours.max() + 1
        links = coo_array((np.ones(len(ours)), (ours, theirs)), (theirs.max() + 1,) * 2)
        return int(connected_components(links, directed=False)[0])

    labels = sorted(labels, key=np.max, reverse=True)
    return sum(
        int(ours.max()) + 1 - max((n_sets(ours, theirs) for theirs in labels[:at]), default=1)
        for at, ours in enumerate(labels)
    )


class DevianceScorer:
    """For classes, from the likelihood of a logistic regression. Each row has weight."""

    def __init__(self, data: Dataset, name: Name) -> None:
        self._data, n = data, _count_rows(data)
        self._design = Design(data, RIDGE_A_ROW * n)
        self._squares = LeastSquaresScorer(data, name)  # It knows a subset's rank.
        self._weights = np.ones(n) if data.weights is None else data.weights
        sizes = np.bincount(data.y, self._weights)
        self._null = -np.log(sizes[data.y] / n)
        deviance = 2 * float(self._weights @ self._null)
        self._criterion = Criterion(name, n, int(np.count_nonzero(sizes)), deviance)
        n_columns = int(self._squares.widths.sum())
        traits = self._criterion.traits(data.n_features, n_columns)
        self.traits = attrs.evolve(traits, block=_FITS_A_SECOND)
        self.can_explore = n_columns * (self._criterion.n_classes - 1) <= _MOST_TO_BOUND
        # How many of all the columns add nothing to the others.
        self._nullity, every = n_columns, Subset(range(data.n_features))
        if self.can_explore and not self._squares.apart:
            self._nullity -= int(self._squares.measure([every])[1][0])
        self.empty_score = float(self._criterion.scores(np.ones(1), np.zeros(1, np.intp))[0])

    def __call__(self, subset: Subset) -> float:
        return float(self.score_many([subset])[0])

    def score_many(self, subsets: Sequence[Subset], parent: Subset = _NO_PARENT) -> Floats:
        ranks = self._squares.measure(subsets)[1]
        return self._criterion.scores(self._shares(subsets, parent), ranks)

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return self.score_many([base | {feature} for feature in features.tolist()], base)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        return self.score_many([base - {feature} for feature in features.tolist()], base)

    def details(self, subset: Subset) -> Details:
        """Each row's log loss, and what the score would lose without each feature."""
        picks = np.array([self._design.picks(subset)])
        fits = self._fit_in_basis(subset) or next(self._design.fit(picks))
        train, rows = fits.fold.train, np.arange(len(self._null))
        logits = np.pad(fits.solutions[0] @ train.columns[fits.places[0]], ((1, 0), (0, 0)))
        chances = probabilities_of(logits, logits=True)
        losses = -np.log(chances[train.y[rows].astype(np.intp), rows])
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
        ranks = np.maximum(np.cumsum([fixed, *sorted(widths)]) - self._nullity, 0)
        return self._criterion.scores(np.full(len(ranks), share - 1e-8), ranks)

    def _best(
        self, base: Subset, choices: list[Sequence[Subset]], floors: Mapping[int, float]
    ) -> list[State]:
        subsets = [base | itertools.chain(*each) for each in choices]
        states = map(State, subsets, self.score_many(subsets, base).tolist())
        ranked = sorted(zip(states, map(len, choices), strict=True))
        best = {count: state for state, count in ranked}
        return [state for count, state in sorted(best.items()) if state.score >= floors[count]]

    def _fit_in_basis(self, subset: Subset) -> Regressions | None:
        """The fit, if the columns are so nearly collinear that the ridge would flatten them."""
        if (X := self._squares.in_own_basis(subset)) is None:
            return None
        features = tuple(Feature(str(at)) for at in range(X.shape[1]))
        data = attrs.evolve(self._data, X=X, features=features, given=None)
        design = Design(data, RIDGE_A_ROW * self._criterion.n_rows, n_fits=1)
        return next(design.fit(np.arange(len(features) + 1)[None]))

    def _shares(self, subsets: Sequence[Subset], parent: Subset) -> Floats:
        """Of the deviance without features, with the ridge's part, so that no feature raises it."""
        losses, start = np.empty(len(subsets)), self._design.parent(parent)

        def fit(batch: tuple[Ints, Ints]) -> None:
            losses[batch[0]] = next(self._design.fit(batch[1], start)).losses

        share(fit, self._design.batches(subsets))
        for at in np.flatnonzero(self._squares.measure_quickly(subsets)[2]).tolist():
            if fits := self._fit_in_basis(subsets[at]):
                losses[at] = fits.losses[0]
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
    """The rows that have weight. Weights that are not counts average 1, so their unit is lost."""
    if data.weights is None:
        return data
    rows = np.flatnonzero(data.weights)
    weights = data.weights[rows].astype(np.float64)
    unit = 1 if _are_counts(weights) else weights.mean()
    return attrs.evolve(data.take_rows(rows), weights=weights / unit)


def _are_counts(weights: Floats) -> bool:
    return bool((weights % 1 == 0).all() and weights.sum() < 2**53)


def _count_rows(data: Dataset) -> int:
    return data.n_rows if data.weights is None else round(data.weights.sum())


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
