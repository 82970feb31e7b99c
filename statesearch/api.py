"""The front door: select features of a table, maximize any function, score one subset."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack

import attrs

from statesearch.auto.procedure import AUTO, Auto, is_auto
from statesearch.core.scorers import Scorer, traits_of
from statesearch.core.subset import Subset, refuse_mask
from statesearch.data.load import load
from statesearch.engine.dispatch.calls import checked_score
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.result import Result
from statesearch.engine.run import run_search
from statesearch.engine.search import Strategy, make_strategy
from statesearch.engine.space.constraints import FeatureNames
from statesearch.engine.space.settings import (
    FeatureKey,
    ProcedureKeywords,
    SearchKeywords,
    Settings,
    feature_keys,
)
from statesearch.errors import OptionError, OptionTypeError
from statesearch.evaluators.protocols import make_evaluator
from statesearch.machine.cores import on_cores
from statesearch.plugins.options import check_count
from statesearch.plugins.specs import spec_of
from statesearch.procedure import (
    DEFAULT_EVALUATOR,
    DEFAULT_STRATEGY,
    BaseProcedure,
    Procedure,
    with_scoring,
)

_SMALL_BUDGET = 500
_KEYWORDS_OF_LOAD = inspect.signature(load).parameters.keys()


def select(
    data: Any,
    strategy: str | Strategy | None = None,
    evaluator: Any = None,
    **keywords: Unpack[ProcedureKeywords],
) -> Result:
    """Search for the best subset of a table's features.

    With neither a strategy nor an evaluator, both are chosen from the data, and so is the size.
    A strategy alone gets `knn` for classes and `additive` for numbers. An evaluator alone gets
    `best-first`, or `rfe` if it is an estimator on over 15 features. `"auto"` tries several.

    Args:
        data: A `Dataset`, or anything that `load` takes.
        strategy: A spec such as `"best-first:patience=10"`, or a strategy.
        evaluator: A spec such as `"knn:k=3"`, an evaluator, or a scikit-learn estimator.
        keywords: Constraints, budgets and resources: the fields of `Settings`. Also `preselect`,
            an evaluator that scores each feature alone, and `keep`, how many of the best it leaves
            for the search. And `scoring`, any scikit-learn scoring or scorer, which steers the
            default, or becomes the evaluator's own.

    Raises:
        Interrupted: On Ctrl-C. It is a `KeyboardInterrupt` whose `result` is the best so far.

    Examples:
        >>> select("wine", "sfs", max_size=3).features
        ['flavanoids', 'color_intensity', 'proline']
    """
    return make_procedure(strategy, evaluator, keywords).run(data)


def make_procedure(
    strategy: str | Strategy | None, evaluator: Any, keywords: Mapping[str, Any]
) -> BaseProcedure:
    """The procedure that a caller's arguments name. With neither named, both are `auto`."""
    fields = procedure_fields(keywords)
    if strategy is None and evaluator is None:
        return Auto(**fields)
    unnamed = "strategy" if strategy is None else "evaluator" if evaluator is None else None
    strategy = DEFAULT_STRATEGY if strategy is None else strategy
    if evaluator is None:
        evaluator = DEFAULT_EVALUATOR if fields["scoring"] is None else AUTO
    if not is_auto(evaluator):
        evaluator = with_scoring(evaluator, fields["scoring"])
    if not (is_auto(strategy) or is_auto(evaluator)):
        return Procedure(strategy, evaluator, unnamed=unnamed, **fields)
    return Auto(
        None if is_auto(strategy) else make_strategy(strategy),
        None if is_auto(evaluator) else make_evaluator(evaluator),
        **fields,
    )


def procedure_fields(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The `settings`, `preselect`, `keep` and `scoring` that a caller's keywords spell."""
    if misplaced := sorted(keywords.keys() & _KEYWORDS_OF_LOAD):
        name = misplaced[0]
        raise OptionTypeError(f"{name} is a keyword of load: pass load(source, {name}=...) as data")
    rest = dict(keywords)
    own = {name: rest.pop(name, None) for name in ("preselect", "keep", "scoring")}
    return {"settings": Settings.from_keywords(rest), **own}


def maximize(
    f: Callable[[Subset], float],
    n_features: int,
    strategy: str | Strategy | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    **keywords: Unpack[SearchKeywords],
) -> Result:
    """Search for the subset of `range(n_features)` on which a function is highest.

    Args:
        f: From a `Subset`, empty only under `min_size=0`, to a float.
            It is called once for each subset.
        n_features: How many features there are.
        strategy: A spec, or a strategy. By default `best-first`, or `bayesian` if
            `max_evaluations` is 500 or less.
        feature_names: By default `x0`, `x1` and so on.
        keywords: Constraints, budgets and resources: the fields of `Settings`.

    Examples:
        >>> maximize(lambda subset: -abs(sum(subset) - 12), n_features=8).indices
        [5, 7]
    """
    if not callable(f):
        raise OptionTypeError(f"maximize takes a function of a subset, not {f!r}")
    objective = function_objective(f, n_features, feature_names)
    settings = Settings.from_keywords(keywords)
    chosen = strategy_for_function(strategy, settings)
    label = spec_of("strategy", chosen)
    with on_cores(settings.n_jobs, is_built_in=False):
        return run_search(objective, chosen, label, settings, settings.describe())


def strategy_for_function(given: str | Strategy | None, settings: Settings) -> Strategy:
    """The one that was given; or else the best for the budget."""
    if given is None:
        is_small = (settings.max_evaluations or math.inf) <= _SMALL_BUDGET
        given = "bayesian" if is_small else DEFAULT_STRATEGY
    return make_strategy(given)


def function_objective(f: Scorer, n_features: int, names: Sequence[str] | None) -> Objective:
    """A bare function as the engine takes it."""
    check_count("n_features", n_features)
    names = [f"x{i}" for i in range(n_features)] if names is None else list(map(str, names))
    if not len(set(names)) == len(names) == n_features:
        raise OptionError(f"feature_names must be {n_features} different names")
    return Objective(f, names, getattr(f, "__qualname__", type(f).__qualname__))


@attrs.frozen(repr=False)
class SubsetScorer:
    """Scores subsets of one table's features, given by name or position."""

    _scorer: Scorer
    _features: FeatureNames
    _is_built_in: bool

    @property
    def metric(self) -> str:
        """The name of the score."""
        return traits_of(self._scorer).metric

    def subset(self, features: Iterable[FeatureKey]) -> Subset:
        """The positions of these features."""
        refuse_mask(keys := feature_keys(features), len(self._features.names), "features")
        return Subset(self._features.position(key, "features") for key in keys)

    def __call__(self, features: Iterable[FeatureKey]) -> float:
        if not (subset := self.subset(features)):
            if not hasattr(self._scorer, "empty_score"):
                raise OptionError("the empty subset has no score; name at least one feature")
            return float(self._scorer.empty_score)
        with on_cores(None, is_built_in=self._is_built_in):
            score = self._scorer(subset)
        return checked_score(score, subset.positions, self._features.names)

    def __repr__(self) -> str:
        return f"<scorer of {self.metric} on {len(self._features.names):,} features>"


def scorer(data: Any, evaluator: Any = DEFAULT_EVALUATOR) -> SubsetScorer:
    """A function from some of a table's features to their score.

    Examples:
        >>> round(scorer("wine")(["flavanoids", "color_intensity", "proline"]), 3)
        0.966
    """
    procedure, data = Procedure(evaluator=evaluator), load(data)
    with procedure.resources():
        bound = procedure.objective(data)
    return SubsetScorer(bound.scorer, FeatureNames(data.feature_names), bound.maker == "built-in")
