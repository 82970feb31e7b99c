"""A search of a landscape: its constraints, and made-up rows, details and folds."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.api import function_objective
from statesearch.core.scorers import Details, Traits
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset, Feature, Task
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.result import Result
from statesearch.engine.run import run_search
from statesearch.engine.search import Strategy
from statesearch.engine.space.settings import Settings
from statesearch.errors import DataError, StateSearchError
from statesearch.procedure import Procedure
from statesearch.specs import make_strategy, spec_of
from statesearch.testing.strategies.landscape import Landscape

_ROWS = 40
# They sum to 0, and add to a whole number without rounding.
_FOLD_OFFSETS = (-0.25, 0.125, 0.0, 0.25, -0.125)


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
        return run_on(self.landscape, strategy, self.keywords | keywords, with_data=with_data)

    def __repr__(self) -> str:
        keywords = "".join(f", {name}={value!r}" for name, value in self.keywords.items())
        return f"Case({self.landscape!r}{keywords})"


def run_on(
    landscape: Landscape,
    strategy: str | Strategy,
    keywords: Mapping[str, Any],
    *,
    with_data: bool,
    task: Task = "classification",
    scored: list[list[int]] | None = None,
) -> Result:
    """Search a landscape. Each subset that reaches it is added to `scored`."""
    scorer = (_Learner if with_data else _Function)(landscape, [] if scored is None else scored)
    objective = function_objective(scorer, landscape.n_features, None)
    if with_data:
        # Taking every row makes a copy, so that a strategy that writes into it spoils no other.
        objective.data = data = _data(_relevances(landscape), task).take_rows(np.arange(_ROWS))
        objective.bind_helper = functools.partial(_bind_helper, data)
    settings, chosen = Settings.from_keywords(keywords), make_strategy(strategy)
    return run_search(objective, chosen, spec_of("strategy", chosen), settings, settings.describe())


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
            importances=np.take(_relevances(self.landscape), list(subset)),
        )


def _relevances(landscape: Landscape) -> tuple[float, ...]:
    """Numbers above 0 and up to 1, in the order of the single features' scores."""
    alone = [landscape([i]) for i in range(landscape.n_features)]
    levels = sorted(set(alone))
    return tuple((levels.index(score) + 1) / len(levels) for score in alone)


@functools.lru_cache(maxsize=128)
def _data(relevances: tuple[float, ...], task: Task) -> Dataset:
    """Positive columns, each of which tells as much about the target as its relevance says."""
    rng, halves = np.random.default_rng(0), np.arange(_ROWS) % 2
    noise = rng.normal(size=(_ROWS // 2, 2, len(relevances)))
    noise = ((noise - noise.mean(axis=0)) / noise.std(axis=0)).reshape(_ROWS, -1)
    X = 10 + noise + np.outer(halves, 1 + 2 * np.array(relevances))
    y = halves if task == "classification" else halves + rng.normal(0, 0.1, _ROWS)
    features = tuple(Feature(f"x{i}") for i in range(len(relevances)))
    classes = ("0", "1") if task == "classification" else ()
    return Dataset(X=X, y=y, features=features, classes=classes, independent=True)


def _bind_helper(data: Dataset, evaluator: Any) -> Objective:
    try:
        return Procedure(evaluator=evaluator).objective(data)
    except StateSearchError as error:  # As a DataError, it counts as a refusal, not as a crash.
        raise DataError(f"its helper cannot be used: {error}") from error
