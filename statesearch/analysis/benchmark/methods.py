"""What competes in a benchmark: a procedure, or a scikit-learn selector."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from statesearch.analysis.assess.judges import final_learner
from statesearch.analysis.assess.leaks.bound_scorers import refuse_bound_scorers
from statesearch.api import make_procedure
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.errors import OptionError, OptionTypeError
from statesearch.machine.workers import Maker
from statesearch.procedure import BaseProcedure

# The features that a method chose, and its learner and search if it has any.
Choice = tuple[Subset, Any, Result | None]


@attrs.frozen
class Searching:
    procedure: BaseProcedure

    def choose(self, train: Dataset, seed: int, n_jobs: int | None) -> Choice:
        procedure = self.procedure.changing(seed=self.procedure.settings.seed + seed)
        procedure = procedure.on_worker(n_jobs)
        result = procedure.run(train)
        return result.subset, final_learner(procedure, None, train), result

    @property
    def maker(self) -> Maker:
        # On threads, runs would take time from one another, and so change their answers.
        return self.procedure.maker if self.procedure.settings.max_seconds is None else "other"


@attrs.frozen
class Selecting:
    """A selector gets indicators for categories, and medians in gaps unless it takes NaN."""

    selector: Any
    maker: ClassVar[Maker] = "other"

    def choose(self, train: Dataset, seed: int, n_jobs: int | None) -> Choice:
        from statesearch.evaluators.wrappers.encoding import Indicators
        from statesearch.evaluators.wrappers.parameters import parameters_of, seeded

        selector = seeded(self.selector, seed)
        if isinstance(own_seed := parameters_of(selector).get("seed"), int):
            selector.set_params(seed=own_seed + seed)
        encoding = Indicators(train)
        X = encoding(train)
        if np.isnan(X).any() and not _takes_nan(selector):
            from sklearn.impute import SimpleImputer

            X = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(X)
        weights = {} if train.weights is None else {"sample_weight": train.weights}
        selector.fit(X, train.y, **weights)
        return Subset(encoding.owners[_kept(selector, X.shape[1])].tolist()), None, None


Method = Searching | Selecting


def make_method(given: Any, shared: Mapping[str, Any]) -> Method:
    """From keywords of `select`, a strategy or its spec, a procedure, or a selector.

    The `shared` keywords apply to the first two, where they do not give their own.
    """
    if hasattr(given, "fit"):
        last = given.steps[-1][1] if hasattr(given, "steps") else given
        if not hasattr(last, "get_support") or isinstance(last, type):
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
