"""`rss`, `aic` and `bic` for classes, from the likelihood of a logistic regression."""

import itertools
import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Branch, Details, Explored
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.best_subset.criteria import Criterion, Name, details_of
from statesearch.evaluators.linear.best_subset.least_squares import LeastSquaresScorer
from statesearch.evaluators.linear.logistic.folds import Design, batches, fit_folds
from statesearch.evaluators.linear.logistic.likelihood import log_odds, probabilities

RIDGE_A_ROW = 1e-11  # Gives separable classes and collinear columns one finite solution.
_MOST_TO_BOUND = 100  # In coefficients. Beyond that, a bound costs more than many small fits.
_FITS_A_SECOND = 2048
_NO_PARENT = Subset()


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
