"""What competes in a benchmark, a procedure or a scikit-learn selector, and one run of it."""

import inspect
import math
import time
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.analysis.assess.held_out import Entry, HeldOut
from statesearch.analysis.assess.judges import judge_of_filters, most_rows_for_filters
from statesearch.analysis.assess.leaks.bound_scorers import refuse_bound_scorers
from statesearch.analysis.benchmark.outcome import Outcome
from statesearch.api import make_procedure
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.errors import OptionError, OptionTypeError, StateSearchError
from statesearch.evaluators.protocols import Learner
from statesearch.procedure import BaseProcedure
from statesearch.resampling.outer_folds import OuterSplits
from statesearch.specs import identity_of, spec_of

# What attrs and dataclasses write from the fields says nothing more, and varies between processes.
_GENERATED = ("__hash__", "__eq__", "__repr__", "__setattr__", "__delattr__")


class Choice(NamedTuple):
    """The features that a method chose, and its evaluator and search if it has any."""

    subset: Subset
    evaluator: Any
    result: Result | None


@attrs.frozen
class Searching:
    procedure: BaseProcedure

    def choose(self, train: Dataset, seed: int) -> Choice:
        procedure = self.procedure.changing(seed=self.procedure.settings.seed + seed)
        result = procedure.run(train)
        return Choice(result.subset, procedure.learner_for(result), result)

    def on_one_core(self) -> "Searching":
        return Searching(self.procedure.changing(n_jobs=1))

    @property
    def identity(self) -> str:
        procedure = self.procedure
        plugins = [
            getattr(procedure, name, None) for name in ("strategy", "evaluator", "preselect")
        ]
        settings = procedure.settings
        functions = [settings.accept, settings.feasible, settings.callback]
        parts = [procedure.describe(), *map(full_identity, plugins + functions)]
        return f"{type(procedure).__name__} {parts}"


@attrs.frozen
class Selecting:
    """A selector gets indicators for categories, and medians in gaps unless it takes NaN."""

    selector: Any

    def choose(self, train: Dataset, seed: int) -> Choice:
        from statesearch.evaluators.wrappers.encoding import Indicators, Rows
        from statesearch.evaluators.wrappers.parameters import parameters_of, seeded

        selector, rows = seeded(self.selector, seed), Rows.of(train)
        if isinstance(own_seed := parameters_of(selector).get("seed"), int):
            selector.set_params(seed=own_seed + seed)
        encoding = Indicators(rows, range(train.n_features))
        X = encoding(rows)
        if np.isnan(X).any() and not _takes_nan(selector):
            from sklearn.impute import SimpleImputer

            X = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(X)
        weights = {} if train.weights is None else {"sample_weight": train.weights}
        selector.fit(X, train.y, **weights)
        subset = Subset(encoding.owners[_kept(selector, X.shape[1])].tolist())
        return Choice(subset, None, None)

    def on_one_core(self) -> "Selecting":
        return self

    @property
    def identity(self) -> str:
        return full_identity(self.selector)


Method = Searching | Selecting


def make_method(given: Any, shared: Mapping[str, Any]) -> Method:
    """From keywords of `select`, a strategy or its spec, a procedure, or a selector.

    The `shared` keywords apply to the first two, where they do not give their own.
    """
    if hasattr(given, "fit"):
        if not _last_step_selects(given):
            raise OptionTypeError(
                f"{type(given).__name__} selects no features: it has no get_support. Wrap it in "
                "SelectFromModel, or give dict(evaluator=...) to search with it"
            )
        return Selecting(given)
    if not isinstance(given, BaseProcedure):
        keywords = {**shared, **(given if isinstance(given, Mapping) else {"strategy": given})}
        plugins = keywords.pop("strategy", None), keywords.pop("evaluator", None)
        given = make_procedure(*plugins, keywords)
    if given.settings.journal is not None:
        raise OptionError("a benchmark resumes from its folder; give folder in place of journal")
    refuse_bound_scorers(getattr(given, "strategy", None))
    return Searching(given.changing(progress=False))


def run_once(method: Method, outer: OuterSplits, seed: int, judge: Any) -> Outcome:
    """Choose on the training rows of the one split, and score on its test rows."""
    try:
        return _run(method, outer, seed, judge)
    except Exception as error:  # Whatever one method does, the others still run.
        is_ours = isinstance(error, StateSearchError)
        return Outcome(error=str(error) if is_ours else f"{type(error).__name__}: {error}")


def _run(method: Method, outer: OuterSplits, seed: int, judge: Any) -> Outcome:
    data, (split,) = outer.known, outer.splits
    train, began = data.take_rows(split.train), time.perf_counter()
    subset, evaluator, result = method.choose(train, seed)
    seconds = time.perf_counter() - began
    learner = evaluator if judge is None else judge
    if not isinstance(learner, Learner):
        learner = judge_of_filters(train, train.n_rows)
        outer = outer.sampled(most_rows_for_filters(outer), seed=0)
    # Without one judge, the learners' scorings may differ, and a table needs one for all.
    held_out = HeldOut(outer, data.metric if judge is None else None, probing=False)
    score = held_out.score_alone(Entry(learner, subset))
    return Outcome(
        score=score,
        own_score=math.nan if result is None else result.score,
        size=len(subset),
        n_evaluations=None if result is None else result.n_evaluations,
        seconds=seconds,
        metric=held_out.metric,
        judge=spec_of("evaluator", learner),
        features=tuple(data.feature_names[position] for position in subset),
        curve=() if result is None else result.curve,
    )


def full_identity(value: Any) -> str:
    """An object's options, and its code unless it is built in: an edited plugin runs again."""
    if value is None:
        return ""
    from statesearch.evaluators.wrappers.description import describe

    kind = type(value)
    options = identity_of(value) if attrs.has(kind) else describe(value)
    owners = [each for each in kind.__mro__ if not _is_packaged(each)]
    members = [value, *(member for each in owners for member in vars(each).values())]
    functions = [it for it in members if inspect.isfunction(it) and it.__name__ not in _GENERATED]
    return f"{options} {[(list(_code(each.__code__)), _constants(each)) for each in functions]}"


def _constants(function: Any) -> list[object]:
    """The plain values that tell apart functions made by one line, as in a loop."""
    captured = inspect.getclosurevars(function).nonlocals.values()
    values = [*(function.__defaults__ or ()), *captured]
    return [each for each in values if isinstance(each, str | int | float)]


def _is_packaged(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    return package in ("builtins", "sklearn", "statesearch", "statesearch_strategies")


def _code(code: types.CodeType) -> Iterator[object]:
    yield code.co_code.hex(), code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code(constant)
        else:
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _last_step_selects(estimator: Any) -> bool:
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    return hasattr(last, "get_support") and not isinstance(last, type)


def _kept(selector: Any, n_columns: int) -> Any:
    """The columns that a fitted selector keeps. A pipeline's are traced by their names."""
    if hasattr(selector, "get_support"):
        return np.flatnonzero(selector.get_support())
    positions = {f"x{at}": at for at in range(n_columns)}
    names = selector.get_feature_names_out(list(positions))
    if not positions.keys() >= set(names):
        raise OptionError("the pipeline makes new columns, so it selects none of the table's")
    return np.array([positions[name] for name in names], dtype=np.intp)


def _takes_nan(selector: Any) -> bool:
    from sklearn.utils import get_tags

    return hasattr(selector, "__sklearn_tags__") and bool(get_tags(selector).input_tags.allow_nan)
