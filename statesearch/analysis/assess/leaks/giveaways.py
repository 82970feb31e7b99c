"""A quick screen for columns that all but fix the target by themselves."""

from collections.abc import Iterable

import numpy as np

from statesearch.analysis.assess.predictions import has_unfamiliar_target
from statesearch.arrays import Floats
from statesearch.resampling.outer_folds import OuterSplits

# Shares of the loss of guessing at random. Below the first, a column is named whatever the others
# can do; below the second, only if they cannot do much.
FIXES = 0.04
NEARLY_FIXES = 0.15
_SQUARED_LOSS_SCALE = 4  # So that those are an R^2 of 0.99 and of about 0.96.
_MOST_ROWS = 2000
_MOST_SPLITS = 10


class Screen:
    """Predicts each held-out row from the training row that is nearest in one column."""

    def __init__(self, outer: OuterSplits) -> None:
        self._outer = outer.sampled(_MOST_ROWS, seed=0)
        known, unseen = outer.known, outer.unseen
        self._has_classes = bool(known.classes)
        self._splits, self._by_chance = [], 0.0
        step = -(-len(outer.splits) // _MOST_SPLITS) if outer.most_rows > _MOST_ROWS else 1
        for train, test in self._outer.splits[::step]:
            taught, truth = known.y[train], unseen.y[test]
            if self._has_classes:
                shares = np.bincount(taught, minlength=len(unseen.classes)) / len(taught)
                guessing = 1 - shares[truth]
            else:
                # Ranks, since the few largest values of a skewed target have no near neighbours.
                order = np.sort(taught)
                taught, truth = (np.searchsorted(order, y) / len(order) for y in (taught, truth))
                guessing = (truth - taught.mean()) ** 2 + taught.var()
            self._splits.append((train, test, taught, truth, guessing))
            self._by_chance += float(guessing.sum())

    def suspects(self, features: Iterable[int]) -> dict[int, float]:
        """Those that leave under `NEARLY_FIXES` of the loss of guessing, with what they leave."""
        if not self._by_chance or has_unfamiliar_target(self._outer.known):
            return {}
        return {at: left for at in features if (left := self._loss_left(at)) <= NEARLY_FIXES}

    def _loss_left(self, feature: int) -> float:
        known, unseen = self._outer.known, self._outer.unseen
        left = 0.0
        for train, test, taught, truth, guessing in self._splits:
            seen, asked = _filled(known.X[train, feature]), _filled(unseen.X[test, feature])
            order = np.argsort(seen, kind="stable")
            seen, taught = seen[order], taught[order]
            above = np.searchsorted(seen, asked).clip(max=len(seen) - 1)
            below = (above - 1).clip(min=0)
            nearest = np.where(asked - seen[below] < seen[above] - asked, below, above)
            # Spread over the rows of one value, so that no single odd row speaks for it.
            first, last = (np.searchsorted(seen, seen[nearest], side) for side in ("left", "right"))
            said = taught[first + np.arange(len(asked)) * 7919 % (last - first)]
            if self._has_classes:
                losses = said != truth
            else:
                losses = _SQUARED_LOSS_SCALE * (said - truth) ** 2
            if known.categorical[feature]:
                losses = np.where(seen[nearest] == asked, losses, guessing)
            left += losses.sum() / self._by_chance
            if left > NEARLY_FIXES:
                break
        return left


def _filled(column: Floats) -> Floats:
    """Missing becomes a value of its own, since a gap can give the target away too."""
    return np.where(np.isnan(column), np.finfo(np.float64).max / 4, column)
