"""A score for every subset of a few features, small enough to write down."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.scorers import Traits
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.errors import OptionError


def all_subsets(n_features: int) -> list[Subset]:
    """Every subset but the empty one, in the order in which ties are settled."""
    features = range(n_features)
    return [
        Subset(each) for last in features for each in itertools.combinations(features, last + 1)
    ]


def _as_tuple(scores: Iterable[float]) -> tuple[float, ...]:
    return tuple(scores)


@attrs.frozen(repr=False, slots=False)
class Landscape:
    """A score for every subset of a few features. Call it with a subset, or give it to `maximize`.

    Attributes:
        scores: In binary counting order: [0], [1], [0, 1], [2], [0, 2] and so on.

    Examples:
        >>> landscape = Landscape([1, 3, 2])
        >>> print(landscape)
        subset  score
        [0]     1
        [1]     3
        [0, 1]  2
        >>> landscape.optimum
        State(subset=Subset([1]), score=3)
    """

    scores: tuple[float, ...] = attrs.field(converter=_as_tuple)
    _code: str | None = attrs.field(default=None, eq=False)  # Shorter than a list of the scores.

    def __attrs_post_init__(self) -> None:
        if not self.scores or len(self.scores) != 2**self.n_features - 1:
            raise OptionError(f"a landscape has 1, 3, 7, 15, ... scores, not {len(self.scores)}")

    @classmethod
    def of(cls, f: Callable[[Subset], float], n_features: int) -> "Landscape":
        """The table of a function."""
        masks = range(1, 2**n_features)
        return cls(f(Subset(i for i in range(n_features) if mask >> i & 1)) for mask in masks)

    @classmethod
    def additive(cls, weights: Sequence[float], base: float = 0) -> "Landscape":
        """The landscape in which a subset scores `base` and the weights of its features."""
        scores = [base]
        for weight in weights:
            scores += [score + weight for score in scores]
        return cls(scores[1:], f"Landscape.additive({list(weights)}, base={base})")

    @property
    def n_features(self) -> int:
        return len(self.scores).bit_length()

    @functools.cached_property
    def traits(self) -> Traits:
        """Declares the landscape monotone if it is."""
        return Traits(monotone=np.array_equal(self._best_within(), self.scores))

    @functools.cached_property
    def span(self) -> tuple[float, float]:
        """The lowest score and the highest."""
        return min(self.scores), max(self.scores)

    @property
    def states(self) -> list[State]:
        """Every subset with its score, smallest first."""
        return [State(subset, self(subset)) for subset in all_subsets(self.n_features)]

    @property
    def optimum(self) -> State:
        """The best state. `Case.optimum` is the best under constraints."""
        return max(self.states)

    def rescaled(self, new_score: Callable[[float], float]) -> "Landscape":
        """The landscape with a function applied to each score."""
        return Landscape(map(new_score, self.scores))

    def without_ties(self) -> "Landscape":
        """Ranks from 1 in place of scores. A superset wins a tie, so monotone stays monotone."""
        order = sorted(range(len(self.scores)), key=self.scores.__getitem__)
        ranks = {index: rank for rank, index in enumerate(order, 1)}
        return Landscape(ranks[index] for index in range(len(order)))

    def made_monotone(self) -> "Landscape":
        """The same scores, moved so that adding a feature never loses."""
        if self.traits.monotone:
            return self
        ranks = np.argsort(np.argsort(self._best_within(), kind="stable"))
        return Landscape(map(sorted(self.scores).__getitem__, ranks.tolist()))

    def _best_within(self) -> Floats:
        """For each subset, the highest score of it and its parts."""
        best = np.array([-np.inf, *self.scores]).reshape([2] * self.n_features)
        for axis in range(self.n_features):
            best = np.maximum.accumulate(best, axis)
        return best.ravel()[1:]

    def __call__(self, subset: Iterable[int]) -> float:
        if not (mask := sum(1 << position for position in subset)):
            raise OptionError("the empty subset has no score")
        return self.scores[mask - 1]

    def __repr__(self) -> str:
        return self._code or f"Landscape({list(self.scores)})"

    def __str__(self) -> str:
        rows = [("subset", "score"), *((str(list(s.subset)), str(s.score)) for s in self.states)]
        width = max(len(subset) for subset, _ in rows)
        return "\n".join(f"{subset:{width}}  {score}" for subset, score in rows)
