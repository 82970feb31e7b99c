"""The front door: select features of a table, maximize any function, score one subset."""

import hashlib
import inspect
import numbers
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from statesearch.core.operators import Add
from statesearch.core.scorers import Scorer, traits_of
from statesearch.core.subset import Subset, refuse_mask
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.engine.dispatch.failure import checked_score
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted, Problem, run_search
from statesearch.engine.search import Search, Strategy
from statesearch.engine.space.constraints import FeatureNames, build_space
from statesearch.engine.space.settings import FeatureKey, Settings, feature_keys
from statesearch.errors import OptionError, OptionTypeError, PluginError
from statesearch.specs import make_evaluator, make_strategy, spec_of

DEFAULT_STRATEGY = "best-first"
DEFAULT_EVALUATOR = "knn"
_LONGEST_IDENTITY = 200
_KEYWORDS_OF_LOAD = inspect.signature(load).parameters.keys()


def select(
    data: Any,
    strategy: str | Strategy = DEFAULT_STRATEGY,
    evaluator: Any = DEFAULT_EVALUATOR,
    *,
    preselect: Any = None,
    keep: int | None = None,
    **keywords: Any,
) -> Result:
    """Search for the best subset of a table's features.

    Args:
        data: A `Dataset`, or anything that `load` takes.
        strategy: A spec such as `"best-first:patience=10"`, or a strategy.
        evaluator: A spec such as `"knn:k=3"`, an evaluator, or a scikit-learn estimator.
        preselect: An evaluator that scores each feature alone, before the search.
        keep: How many of the best features `preselect` leaves for the search.
        keywords: Constraints, budgets and resources: the fields of `Settings`.

    Raises:
        Interrupted: On Ctrl-C. It is a `KeyboardInterrupt` whose `result` is the best so far.

    Examples:
        >>> select("wine", "sfs", max_size=3).features
        ['flavanoids', 'color_intensity', 'proline']
    """
    settings = table_settings(keywords)
    chosen, evaluator = make_strategy(strategy), make_evaluator(evaluator)
    data = load(data)
    build_space(data.feature_names, settings)  # Refuses contradictions before any work.
    described, dropped = settings.describe(), []
    if preselect is not None or keep is not None:
        preselect = None if preselect is None else make_evaluator(preselect)
        dropped = _preselect(data, preselect, keep, settings)
        settings = attrs.evolve(settings, excluded=(*settings.excluded, *dropped))
        described |= {"preselect": spec_of("evaluator", preselect), "keep": int(keep or 0)}
    result = run_search(
        _problem(data, evaluator), chosen, spec_of("strategy", chosen), settings, described
    )
    # A proof covers only the features that preselect kept.
    return attrs.evolve(result, optimal=False) if dropped else result


def table_settings(keywords: dict[str, Any]) -> Settings:
    """The settings of a search on a table, whose own keywords belong to `load`."""
    if misplaced := sorted(keywords.keys() & _KEYWORDS_OF_LOAD):
        name = misplaced[0]
        raise OptionTypeError(f"{name} is a keyword of load: pass load(source, {name}=...) as data")
    return Settings.from_keywords(keywords)


def maximize(
    f: Callable[[Subset], float],
    n_features: int,
    strategy: str | Strategy = DEFAULT_STRATEGY,
    *,
    feature_names: Sequence[str] | None = None,
    **keywords: Any,
) -> Result:
    """Search for the subset of `range(n_features)` on which a function is highest.

    Args:
        f: From a `Subset`, never empty, to a float. It is called once for each subset.
        n_features: How many features there are.
        strategy: A spec, or a strategy.
        feature_names: By default `x0`, `x1` and so on.
        keywords: Constraints, budgets and resources: the fields of `Settings`.

    Examples:
        >>> maximize(lambda subset: -abs(sum(subset) - 12), n_features=8).indices
        [5, 7]
    """
    if not callable(f):
        raise OptionTypeError(f"maximize takes a function of a subset, not {f!r}")
    _check_count("n_features", n_features)
    names = [f"x{i}" for i in range(n_features)] if feature_names is None else list(feature_names)
    if not len(set(names)) == len(names) == n_features:
        raise OptionError(f"feature_names must be {n_features} different names")
    settings, chosen = Settings.from_keywords(keywords), make_strategy(strategy)
    label = getattr(f, "__qualname__", type(f).__qualname__)
    problem = Problem(scorer=f, names=list(map(str, names)), evaluator=label)
    return run_search(problem, chosen, spec_of("strategy", chosen), settings, settings.describe())


@attrs.frozen
class SubsetScorer:
    """Scores subsets of one table's features, given by name or position."""

    _scorer: Scorer
    _features: FeatureNames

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
            raise OptionError("the empty subset has no score; name at least one feature")
        return checked_score(self._scorer(subset), subset.positions, self._features.names)


def scorer(data: Any, evaluator: Any = DEFAULT_EVALUATOR) -> SubsetScorer:
    """A function from some of a table's features to their score.

    Examples:
        >>> round(scorer("wine")(["flavanoids", "color_intensity", "proline"]), 3)
        0.966
    """
    evaluator, data = make_evaluator(evaluator), load(data)
    return SubsetScorer(_problem(data, evaluator).scorer, FeatureNames(data.feature_names))


def _problem(data: Dataset, evaluator: Any) -> Problem:
    spec = spec_of("evaluator", evaluator)
    bound = evaluator.bind(data)
    if not callable(bound):
        raise PluginError(f"{spec}: bind must return a function of a subset, not {bound!r}")
    identity = {"data": data.fingerprint, "evaluator": _identity(evaluator, spec)}
    return Problem(scorer=bound, names=data.feature_names, evaluator=spec, identity=identity)


def _identity(evaluator: Any, spec: str) -> str:
    """What a journal knows an evaluator by. Its spot check covers what this cannot show.

    The spec serves where it can, since a later release's new option leaves it as it was.
    """
    values = attrs.astuple(evaluator, recurse=False) if attrs.has(type(evaluator)) else ()
    is_spelled_whole = all(isinstance(value, str | numbers.Real | None) for value in values)
    stable = spec if is_spelled_whole else re.sub(r" at 0x[0-9a-fA-F]+", "", repr(evaluator))
    if len(stable) <= _LONGEST_IDENTITY:
        return stable
    return f"{stable[:_LONGEST_IDENTITY]} {hashlib.sha256(stable.encode()).hexdigest()[:16]}"


def _check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise OptionError(f"{name} must be a whole number, at least 1, not {value!r}")


class _EachAlone:
    def run(self, search: Search) -> None:
        search.plan(search.n_features)
        search.expand(search.evaluate(()), Add())


def _preselect(data: Dataset, evaluator: Any, keep: int | None, settings: Settings) -> list[int]:
    """The features to leave out. Required ones, and those in `start`, stay besides the best."""
    if evaluator is None or keep is None:
        raise OptionError("preselect and keep go together: an evaluator, and how many it keeps")
    _check_count("keep", keep)
    space = build_space(data.feature_names, settings)
    if keep < space.min_size:
        raise OptionError(f"keep={keep} leaves too few features for the size that was asked for")
    if keep >= space.n_features:
        return []
    journal = settings.journal
    alone = Settings(
        size=1,
        excluded=(*settings.excluded, *settings.required),
        feature_groups=settings.feature_groups,
        n_jobs=settings.n_jobs,
        journal=f"{journal}.preselect" if isinstance(journal, str | os.PathLike) else None,
        progress=bool(settings.progress),
    )
    try:
        singles = run_search(_problem(data, evaluator), _EachAlone(), "preselect", alone, {}).states
    except KeyboardInterrupt:
        raise Interrupted from None  # The best single feature is no partial answer.
    start = set(space.feature_map.unfold(space.start))
    rest = sorted(singles, key=lambda state: state.rank)[keep:]
    return [position for state in rest for position in state.subset if position not in start]
