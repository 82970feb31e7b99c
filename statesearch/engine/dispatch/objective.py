"""What a search maximizes: a bound evaluator, with its abilities resolved once."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from statesearch.core.scorers import Scorer, traits_of
from statesearch.core.subset import Subset
from statesearch.errors import DataError, PluginError
from statesearch.machine.deadline import uninterrupted
from statesearch.machine.workers import Maker


@attrs.define(eq=False, slots=False, repr=False)
class Objective:
    """A scorer, and all that the engine must know about it.

    Each optional method of `core.scorers` is an attribute, which is None if the scorer lacks it.

    Attributes:
        names: The features' names.
        evaluator: What made the scorer, for people to read.
        identity: `data` and `evaluator`, as a journal compares them; empty for a bare function.
        data: The table that the scorer is bound to. The engine only hands it to the strategy.
        bind_helper: Binds an evaluator to a table. None stands for this evaluator.
        recalls: Whether a strategy may learn what earlier searches left in the journal.
        maker: Whose code the scorer is.
        upgraded: Puts the header of an earlier release's journal in today's terms.
        n_folds: How many folds `score_fold` has; 0 without it.
    """

    scorer: Scorer
    names: Sequence[str]
    evaluator: str = "function"
    identity: Mapping[str, str] = attrs.Factory(dict)
    data: Any = None
    bind_helper: Callable[..., "Objective"] | None = None
    maker: Maker = "other"
    upgraded: Callable[[dict[str, Any]], dict[str, Any]] = dict
    recalls: bool = True

    def __attrs_post_init__(self) -> None:
        scorer, name = self.scorer, self.evaluator
        if not callable(scorer):
            raise PluginError(f"{name}: bind must return a function of a subset, not {scorer!r}")
        self.traits = traits_of(scorer)
        if getattr(self.data, "weights", None) is not None and not self.traits.weighted:
            raise DataError(
                f"the rows have weights, which {name} does not honour; use another "
                "evaluator, such as auto, ridge or extra-trees, or load the table without weights. "
                "A plugin that does honour them says so with Traits(weighted=True)"
            )
        self.score_added = self._method("score_added")
        self.score_removed = self._method("score_removed")
        self.score_many = self._method("score_many")
        self.best_extensions = self._method("best_extensions")
        self.explore = self._method("explore") if getattr(scorer, "can_explore", False) else None
        self.with_threads = self._method("with_threads")
        self.details = self._method("details")
        self.score_fold = self._method("score_fold")
        self.fit_fold = self._method("fit_fold") if self.maker == "wrapper" else None
        self.n_folds = int(getattr(scorer, "n_folds", 0)) if self.score_fold else 0

    def score_empty(self, subset: Subset) -> float:
        score: float | None = getattr(self.scorer, "empty_score", None)
        return self.scorer(subset) if score is None else score

    def on_threads(self, n_threads: int) -> "Objective":
        """The same objective on this many threads, if its scorer has threads of its own."""
        threaded = self.with_threads
        return attrs.evolve(self, scorer=threaded(n_threads)) if threaded else self

    def calling(self) -> contextlib.AbstractContextManager[None]:
        """Around a call of the scorer, which no checkpoint may end unless it is ours."""
        return uninterrupted() if self.maker == "other" else contextlib.nullcontext()

    def _method(self, name: str) -> Callable[..., Any] | None:
        method = getattr(self.scorer, name, None)
        return method if callable(method) else None
