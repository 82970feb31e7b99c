"""Problems small enough to write down: a table of scores, constraints, and made-up rows."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.api import function_objective
from statesearch.arrays import Floats
from statesearch.core.scorers import Details, Traits
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset, Feature, Task
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.result import Result
from statesearch.engine.run import run_search
from statesearch.engine.search import Strategy, make_strategy
from statesearch.engine.space.settings import Settings
from statesearch.errors import DataError, OptionError, StateSearchError
from statesearch.output.text_table import aligned
from statesearch.plugins.specs import spec_of
from statesearch.procedure import Procedure

_ROWS = 80
_PRICE_OF_A_FEATURE = 0.06  # More than noise explains of half the rows, and less than any signal.
# They sum to 0, and add to a whole number without rounding.
_FOLD_OFFSETS = (-0.25, 0.125, 0.0, 0.25, -0.125)


def all_subsets(n_features: int) -> list[Subset]:
    """Every subset but the empty one, in the order in which ties are settled."""
    by_size = (itertools.combinations(range(n_features), n + 1) for n in range(n_features))
    return list(map(Subset, itertools.chain(*by_size)))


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

    scores: tuple[float, ...] = attrs.field(converter=tuple[float, ...])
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

    @functools.cached_property
    def _strengths(self) -> tuple[float, ...]:
        """From 1 to 4 for a feature that raises the scores' ranks, else 0; but 4 for the best."""
        ranks = np.unique(self.scores, return_inverse=True)[1]
        cube = np.append(0, ranks).reshape([2] * self.n_features).T
        # The first rise is that from the empty subset, which has no score.
        gains = [float(np.diff(cube, axis=at).ravel()[1:].sum()) for at in range(cube.ndim)]
        top = max(gains)
        return tuple(4 if gain == top else 1 + 3 * gain / top if gain > 0 else 0 for gain in gains)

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
        return Landscape((np.argsort(order) + 1).tolist())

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
        rows = [(list(state.subset), state.score) for state in self.states]
        return "\n".join(aligned(["subset", "score"], rows))


@attrs.frozen(repr=False)
class Rejecting:
    """An `accept` or `feasible` function that takes every subset but these, and prints as code."""

    subsets: Sequence[Sequence[int]]

    def __call__(self, subset: Iterable[int]) -> bool:
        return sorted(subset) not in map(sorted, self.subsets)

    def __repr__(self) -> str:
        return f"Rejecting({[sorted(subset) for subset in self.subsets]})"


@attrs.frozen(repr=False)
class Case:
    """A landscape with keywords of `maximize`, in which features are given by position.

    Examples:
        >>> case = Case(Landscape([1, 2, 3]), max_size=1)
        >>> case.run("sbs").indices == list(case.optimum.subset) == [1]
        True
    """

    landscape: Landscape
    min_size: int | None = None
    max_size: int | None = None
    required: Sequence[int] = ()
    excluded: Sequence[int] = ()
    feature_groups: Mapping[str, Sequence[int]] | None = None
    start: Sequence[int] = ()
    accept: Callable[[Subset], object] | None = None
    seed: int = 0
    feasible: Callable[[Subset], object] | None = None

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        given = attrs.asdict(self, recurse=False)
        return {name: value for name, value in given.items() if value and name != "landscape"}

    @property
    def optimum(self) -> State | None:
        """The best state that may be the answer, found without the engine; None if none may."""
        return max((s for s in self.landscape.states if self.allows(s.subset)), default=None)

    def rescaled(self, new_score: Callable[[float], float]) -> "Case":
        """The case with a function applied to each score."""
        return attrs.evolve(self, landscape=self.landscape.rescaled(new_score))

    def allows(self, subset: Iterable[int]) -> bool:
        """Whether a subset meets every constraint."""
        held = set(subset)
        groups = [set(each) for each in (self.feature_groups or {}).values() if held & set(each)]
        size = len(held) - sum(len(group) - 1 for group in groups)
        return (
            held.issuperset(itertools.chain(self.required, *groups))
            and held.isdisjoint(self.excluded)
            and (self.min_size or 1) <= size <= (self.max_size or size)
            and all(test(Subset(held)) for test in (self.accept, self.feasible) if test)
        )

    def run(self, strategy: str | Strategy, *, with_data: bool = False, **keywords: Any) -> Result:
        """Search the landscape. More keywords, such as a budget, may be given.

        With `with_data`, the strategy also finds made-up data, details and folds, as in the checks.
        """
        data = made_up_table(self.landscape) if with_data else None
        return run_on(self, make_strategy(strategy), data, [], keywords)

    def __repr__(self) -> str:
        keywords = "".join(f", {name}={value!r}" for name, value in self.keywords.items())
        return f"Case({self.landscape!r}{keywords})"


def run_on(
    case: Case, strategy: Strategy, data: Dataset | None, scored: list[list[int]], keywords: Any
) -> Result:
    """Search a case. Each subset that reaches its landscape is added to `scored`."""
    scorer = (_Function if data is None else _Learner)(case.landscape, scored)
    objective = function_objective(scorer, case.landscape.n_features, None)
    objective.data, objective.bind_helper = data, None if data is None else _bind_helper
    settings = Settings.from_keywords(case.keywords | keywords)
    label = spec_of("strategy", strategy)
    return run_search(objective, strategy, label, settings, settings.describe())


@attrs.frozen
class _Function:
    landscape: Landscape
    scored: list[list[int]]

    @property
    def traits(self) -> Traits:
        return self.landscape.traits

    def __call__(self, subset: Subset) -> float:
        self.scored.append(list(subset))
        return self.landscape(subset)


class _Learner(_Function):
    n_folds = len(_FOLD_OFFSETS)

    def score_fold(self, subset: Subset, fold: int) -> float:
        return self.landscape(subset) + _FOLD_OFFSETS[(fold + sum(subset)) % self.n_folds]

    def details(self, subset: Subset) -> Details:
        lowest, highest = self.landscape.span
        shortfall = (highest - self.landscape(subset)) / (highest - lowest or 1)
        is_wrong = np.arange(_ROWS) < _ROWS * (0.1 + 0.4 * shortfall)
        return Details(
            losses=np.roll(is_wrong, sum(subset)).astype(np.float64),
            error=float(np.std(_FOLD_OFFSETS, ddof=1) / np.sqrt(self.n_folds)),
            importances=0.01 + np.take(self.landscape._strengths, list(subset)),
        )


@functools.lru_cache(maxsize=128)
def made_up_table(
    landscape: Landscape, task: Task = "classification", shuffled: tuple[int, ...] = ()
) -> Dataset:
    """Positive columns, in which the halves of the rows lie a feature's strength apart.

    The `shuffled` columns tell nothing, whatever the landscape says.
    """
    rng, halves, strengths = np.random.default_rng(0), np.arange(_ROWS) % 2, landscape._strengths
    # Noise that is exactly uncorrelated with the halves, and from one column to the next.
    drawn = [np.ones(_ROWS), halves, *rng.normal(size=(len(strengths), _ROWS))]
    noise = np.linalg.qr(np.transpose(drawn))[0][:, 2:] * np.sqrt(_ROWS)
    X = 10 + noise + np.outer(halves, strengths)
    y = halves if task == "classification" else halves + rng.normal(0, 0.1, _ROWS)
    y.flags.writeable = False
    X[:, shuffled] = rng.permutation(X[:, shuffled])
    features = tuple(Feature(f"x{i}") for i in range(len(strengths)))
    classes = ("0", "1") if task == "classification" else ()
    return Dataset(X=X, y=y, features=features, classes=classes, independent=True)


class _Correlations:
    """Scores a subsearch on a table of the strategy's making, of which no landscape knows."""

    def bind(self, data: Dataset) -> Callable[[Subset], float]:
        X, y = data.X - data.X.mean(axis=0), data.y - data.y.mean()
        explained = (y @ X) ** 2 / np.maximum((X**2).sum(axis=0) * (y @ y), 1e-300)
        return lambda subset: float(np.sum(explained[subset] - _PRICE_OF_A_FEATURE))


def _bind_helper(evaluator: Any, table: Dataset) -> Objective:
    try:
        chosen = _Correlations() if evaluator is None else evaluator
        return Procedure(evaluator=chosen).objective(table)
    except StateSearchError as error:  # As a DataError, it counts as a refusal, not as a crash.
        raise DataError(f"its helper cannot be used: {error}") from error
