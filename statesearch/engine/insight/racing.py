"""Scoring one fold at a time, and dropping the subsets that fall clearly behind."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from statesearch.arrays import Floats, Mask
from statesearch.engine.ledger import Ledger
from statesearch.engine.space.batch import Batch, Listing
from statesearch.engine.space.space import Located
from statesearch.errors import OptionError

_STANDARD_ERRORS_BEHIND = 2.0
_FEWEST_DEGREES_OF_FREEDOM = 4


class Racing:
    """The single folds of one search. Each is scored once, and counts as its share of a subset."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.n_folds = ledger.dispatcher.objective.n_folds
        self._scores: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self._n_counted = 0
        self._noise = 0.0  # The variance that the last race found.

    def fold_scores(self, located: Sequence[Located], fold: int) -> list[float]:
        """Each subset's score on one fold, less its penalty."""
        if fold not in range(self.n_folds):
            evaluator = self._ledger.dispatcher.objective.evaluator
            raise OptionError(f"no fold {fold!r}: search.n_folds is {self.n_folds} for {evaluator}")
        space, scores = self._ledger.space, self._scores[fold]
        # The key 0 is the empty subset's, which has no folds.
        new = Listing.of(each for each in located if each[1] and each[1] not in scores)
        self._learn(space.split_feasible(new)[0], fold)
        cost = space.penalty.of if space.penalty else lambda positions: 0.0
        return [scores.get(key, -math.inf) - float(cost(positions)) for positions, key in located]

    def survivors(self, batches: Sequence[Batch]) -> set[int]:
        """The keys of those that do not drop out. The last fold is left to the whole score."""
        ledger = self._ledger
        located = [each for batch in batches for each in zip(batch, batch.keys, strict=True)]
        new = Listing.of(each for each in located if each[1] not in ledger.nodes)
        field = ledger.space.split_feasible(new)[0]
        alive = list(zip(field, field.keys, strict=True))
        table, noise = np.empty((len(alive), 0)), self._noise
        for fold in range(self.n_folds - 1):
            if len(alive) < 2:
                break
            table = np.column_stack([table, self.fold_scores(alive, fold)])
            noise = _noise_of(table) or noise
            if fold == 1:  # Among those that survive more folds, it would seem smaller.
                self._noise = noise
            stays = _may_catch_up(table, noise, self.n_folds)
            alive, table = list(itertools.compress(alive, stays)), table[stays]
        return {key for _, key in located}.difference(field.keys).union(key for _, key in alive)

    def _learn(self, batch: Batch, fold: int) -> None:
        ledger, budget, total = self._ledger, self._ledger.budget, len(batch.keys)
        if not total:
            ledger.note_idle(1)
            return
        budget.check()
        paid_for = -self._n_counted % self.n_folds
        affordable = min(total, paid_for + self.n_folds * budget.affordable(total))

        def take(start: int, piece: list[float]) -> None:
            keys = batch.keys[start : start + len(piece)]
            self._scores[fold].update(zip(keys, piece, strict=True))
            n_paid = math.ceil(self._n_counted / self.n_folds)
            self._n_counted += len(piece)
            ledger.count_partial(math.ceil(self._n_counted / self.n_folds) - n_paid)
            budget.check()

        part = ledger.space.feature_map.batch_to_user(batch.cut(0, affordable))
        ledger.dispatcher.score(part, take, fold)
        if affordable < total:
            budget.stop("max_evaluations")


def _noise_of(table: Floats) -> float:
    """The variance of a subset's score on a fold, less the effects of the subset and of the fold.

    It is pooled over the subsets, as in a two-way analysis of variance, so two folds suffice. It
    is 0 if there are too few scores to tell.
    """
    table = table[np.isfinite(table).all(axis=1)]
    degrees = (len(table) - 1) * (table.shape[1] - 1)
    if degrees < _FEWEST_DEGREES_OF_FREEDOM:
        return 0.0
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    return float(np.square(residuals).sum() / degrees)


def _may_catch_up(table: Floats, noise: float, n_folds: int) -> Mask:
    """Which rows are near enough to the leader, given the folds that are still to come."""
    n_done = table.shape[1]
    if not noise:
        return np.ones(len(table), dtype=bool)
    with np.errstate(invalid="ignore"):
        means = table.mean(axis=1)
    error = math.sqrt(2 * noise * (n_folds - n_done) / (n_folds * n_done))
    stays: Mask = ~(means < means.max() - _STANDARD_ERRORS_BEHIND * error)
    return stays
