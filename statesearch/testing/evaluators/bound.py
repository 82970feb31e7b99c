"""An evaluator bound to one of the kit's data sets, with the scores that its checks compare to."""

import math
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from statesearch.core.scorers import traits_of
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.testing.strategies.landscape import all_subsets
from statesearch.testing.under_test import Broken, Excused, describe

_MOST_FEATURES_COMBINED = 3
_MOST_FEATURES = 12
_STRONG, _WEAK = 0.8, 0.25


class NotANumber(Broken):
    """A value that should have been a number, such as NaN."""


def copy_of(data: Dataset) -> Dataset:
    """The data with a target of its own, which a faulty evaluator may overwrite."""
    return attrs.evolve(data, y=data.y.copy())


def subsets_of(data: Dataset) -> list[Subset]:
    """Every subset of the first few features; of a wider table, also some that reach further."""
    n_features = min(data.n_features, _MOST_FEATURES)
    subsets = all_subsets(min(n_features, _MOST_FEATURES_COMBINED))
    if n_features > _MOST_FEATURES_COMBINED:
        subsets += [Subset({n_features - 1}), Subset(range(n_features))]
    return subsets


def as_number(value: Any, what: str) -> float:
    """The value, which must be one number. `what` begins the sentence that says otherwise."""
    if not hasattr(value, "__float__") or np.ndim(value) or math.isnan(value):
        raise NotANumber(f"{what} is {value!r}, which is not a number.")
    return float(value)


class Bound:
    """A scorer, and what it gives when it is called with one subset at a time.

    Attributes:
        subsets: Those that the checks try.
    """

    def __init__(self, evaluator: Any, data: Dataset) -> None:
        self.data = data
        self.subsets = subsets_of(data)
        self.scorer = evaluator.bind(data)
        if not callable(self.scorer):
            raise Broken(f"bind returned {self.scorer!r}, not a function.")
        self._scores: dict[Subset, float] = {}

    @classmethod
    def if_able(cls, evaluator: Any, data: Dataset, *methods: str, trait: str = "") -> "Bound":
        """Excused if it cannot score the data, has none of these methods, or lacks the trait."""
        try:
            bound = cls(evaluator, data)
            if methods and not any(hasattr(bound.scorer, method) for method in methods):
                raise Excused(f"Its scorer has no {' or '.join(methods)}.")
            if trait and not getattr(traits_of(bound.scorer), trait):
                raise Excused(f"Its traits do not declare {trait}.")
            bound.score_all()
        except Excused:
            raise
        except Exception as error:
            raise Excused(describe(error)) from error
        return bound

    def score(self, subset: Subset) -> float:
        if subset not in self._scores:
            self._scores[subset] = as_number(self.scorer(subset), f"The score of {list(subset)}")
        return self._scores[subset]

    def score_all(self) -> list[float]:
        return list(map(self.score, self.subsets))

    def slack(self, score: float) -> float:
        """How far the scorer's declared tolerance lets another route stray from this score."""
        if not math.isfinite(score):
            return 0.0
        return traits_of(self.scorer).tolerance * max(abs(score), 1)

    def is_close(self, score: float, other: float) -> bool:
        return score == other or abs(score - other) <= self.slack(score)

    def assert_same(self, subsets: Iterable[Subset], found: Any, route: str) -> None:
        """Raise unless these are the subsets' scores. `route` tells how they were got."""
        listed, values = list(subsets), np.ravel(found).tolist()
        if len(values) != len(listed):
            raise Broken(f"It gave {len(values)} scores for {len(listed)} subsets {route}.")
        for subset, value in zip(listed, values, strict=True):
            if not self.is_close(score := self.score(subset), value):
                raise Broken(f"{list(subset)} scores {score!r}, but {value!r} {route}.")

    def assert_agrees(self, scorer: Any, route: str) -> None:
        """Raise unless another scorer gives the same, when it is asked in reverse order."""
        backwards = self.subsets[::-1]
        self.assert_same(backwards, [scorer(subset) for subset in backwards], route)

    def clear_contrast(self) -> tuple[int, int] | None:
        """A feature that tells almost nothing, and one that tells much and scores higher."""
        X = self.data.X[:, :_MOST_FEATURES_COMBINED]
        with np.errstate(all="ignore"):
            strengths = np.abs(np.corrcoef(X.T, self.data.y)[-1, :-1])
        weak, strong = int(strengths.argmin()), int(strengths.argmax())
        if not (strengths[weak] < _WEAK and strengths[strong] > _STRONG):
            return None
        return (weak, strong) if self.score(Subset({strong})) > self.score(Subset({weak})) else None
