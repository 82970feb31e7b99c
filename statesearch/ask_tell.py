"""A search whose scores come from outside, such as from a laboratory or a job queue."""

import contextlib
import numbers
import os
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from statesearch.api import function_objective, strategy_for_function
from statesearch.core.subset import Positions, Subset, from_sorted
from statesearch.engine.budget import Stop
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.calls import Take, checked_score, spell
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.result import Result
from statesearch.engine.run import RunningSearch
from statesearch.engine.search import Strategy
from statesearch.engine.space.batch import Batch, Listing, key_of
from statesearch.engine.space.settings import SearchKeywords, Settings
from statesearch.errors import OptionError, SearchError
from statesearch.plugins.specs import spec_of


def measured(subset: Subset) -> float:
    """Stands for the function that nobody can call."""
    raise SearchError("the scores of an AskTell come from tell")


class AskTell(contextlib.AbstractContextManager["AskTell"]):
    """`maximize` without a function: ask for subsets, measure them, and tell their scores.

    Any strategy works, and takes the path that it takes in `maximize`. With a `journal`, each score
    is on the disk when `tell` returns, and the same call resumes without asking for it again.

    Args:
        n_features: How many features there are.
        strategy: A spec, or a strategy; by default as for `maximize`.
        feature_names: By default `x0`, `x1` and so on.
        keywords: Constraints and budgets, as for `maximize`.

    Examples:
        >>> with AskTell(8) as lab:
        ...     while subsets := lab.ask():
        ...         lab.tell(subsets, [-abs(sum(subset) - 12) for subset in subsets])
        >>> lab.result.indices
        [5, 7]
    """

    def __init__(
        self,
        n_features: int,
        strategy: str | Strategy | None = None,
        *,
        feature_names: Sequence[str] | None = None,
        **keywords: Unpack[SearchKeywords],
    ) -> None:
        objective = function_objective(measured, n_features, feature_names)
        settings = Settings.from_keywords(keywords)
        chosen = strategy_for_function(strategy, settings)
        label, described = spec_of("strategy", chosen), settings.describe()
        self._names = objective.names
        self._search = PausingSearch(objective, label, settings, described)
        self._close = weakref.finalize(self, self._search.close)
        threading.Thread(target=self._search.run, args=(chosen,), daemon=True).start()
        self._search.wait()

    def ask(self) -> list[Subset]:
        """The subsets whose scores the search is waiting for; none once it has ended.

        They can all be measured at once. Until a subset's score is told, it is listed every time.
        """
        self._search.wait()
        return [] if self._search.has_ended else list(map(from_sorted, self._search.pending()))

    def tell(self, subsets: Iterable[Iterable[int]], scores: Iterable[float]) -> None:
        """Give the scores of any of the subsets asked for, in any order. Higher is better.

        If one of them is refused, none is stored. Tell minus infinity for a failed measurement.
        """
        search = self._search
        if search.is_closed:
            raise SearchError("this search is closed; open it again with the same journal")
        search.wait()
        if isinstance(scores, numbers.Real):
            raise OptionError("tell takes two lists; for one subset, tell([subset], [score])")
        subsets, scores = list(subsets), list(scores)
        if len(subsets) != len(scores):
            raise OptionError(f"tell got {len(scores)} scores for {len(subsets)} subsets")
        new: dict[Positions, float] = {}
        for subset, value in zip(subsets, scores, strict=True):
            positions = Subset(subset).positions
            before = new.get(positions, search.told(positions))
            score = checked_score(value, positions, self._names)
            if before is None:
                new[positions] = score
            elif before != score:
                raise OptionError(
                    f"the subset {spell(positions, self._names)} was told as {before}, and now as "
                    f"{score}; a subset has one score, so average its measurements first"
                )
        if new:
            search.tell(new)

    @property
    def result(self) -> Result | None:
        """The result; before the end, the best so far, or None while nothing is within bounds."""
        self._search.wait()
        return self._search.result()

    def close(self) -> None:
        """Stop the search, and release its journal. `result` stays."""
        self._close()

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Closed(BaseException):
    """Unwinds the strategy of a search that was closed."""


class PausingSearch:
    """The source of a search's scores, when they are told from outside.

    The caller and the search's thread take turns, so they never run at the same time.
    """

    def __init__(
        self, objective: Objective, label: str, settings: Settings, described: Mapping[str, Any]
    ) -> None:
        self._resources = contextlib.ExitStack()
        dispatcher = Dispatcher(objective, 1, self._resources)
        self._run = RunningSearch(dispatcher, label, settings, described)
        self._run.open_journal(spot_check=False)  # That would ask for two scores again.
        self._run.ledger.budget.forecasts = False  # Days are no reason to refuse.
        self._journal = dispatcher.journal or ScoreCache()
        self._journal.keep_in_memory()
        dispatcher.cache, dispatcher.source = None, self
        self._asked: dict[Positions, int] = {}  # The user's subsets in the latest batch, with keys.
        self.is_closed = self.has_ended = False
        self._result: Result | None = None
        self._error: BaseException | None = None
        self._is_at_rest, self._may_go_on = threading.Event(), threading.Semaphore(0)
        self._n_features, self._process = len(objective.names), os.getpid()

    def wait(self) -> None:
        """Return once the search has paused or ended, and raise the error that ended it."""
        if os.getpid() != self._process:
            raise SearchError("an AskTell belongs to the process that made it; ask and tell there")
        self._is_at_rest.wait()
        if self.has_ended and not self.pending():
            self._resources.close()
        error, self._error = self._error, None
        if error is not None:
            raise error

    def pending(self) -> list[Positions]:
        return [subset for subset, key in self._asked.items() if key not in self._journal.scores]

    def told(self, positions: Positions) -> float | None:
        """The score told before, or None if it is awaited."""
        if max(positions, default=0) < self._n_features:
            score = self._journal.scores.get(key_of(positions, self._n_features))
            if score is not None or positions in self._asked:
                return score
        raise OptionError(f"the subset {list(positions)} was not asked for; tell those of ask()")

    def result(self) -> Result | None:
        return self._result if self.has_ended else self._run.result("interrupted", copy=True)

    def tell(self, scores: Mapping[Positions, float]) -> None:
        """Store new scores of pending subsets, and let the search go on."""
        listing = Listing(list(scores), [self._asked[positions] for positions in scores])
        self._journal.add(listing, list(scores.values()))
        self._journal.sync()
        self._resume()

    def close(self) -> None:
        self.is_closed = True
        if os.getpid() == self._process:  # A forked child has no searching thread to wait for.
            with self._resources:
                self.wait()
                self._resume()

    def _resume(self) -> None:
        if not self.has_ended:
            self._is_at_rest.clear()
            self._may_go_on.release()
        self.wait()

    def run(self, strategy: Strategy) -> None:
        """In the search's thread, as `score` is."""
        run = self._run
        try:
            self._result = run.to_the_end(strategy)
        except _Closed:  # Scores that were told ahead of their turn belong in the last result too.
            early = [subset for subset in self._asked if self.told(subset) is not None]
            with contextlib.suppress(Stop):
                run.search.evaluate_many(map(run.ledger.space.feature_map.from_user, early))
            self._result = run.result("interrupted")
        except BaseException as error:
            self._error, self._result = error, run.result("interrupted")
        finally:
            self.has_ended = True
            self._is_at_rest.set()

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        self._asked, known = dict(zip(batch, batch.keys, strict=True)), self._journal.scores
        for index, key in enumerate(batch.keys):
            while key not in known:
                if self.is_closed:
                    raise _Closed
                self._is_at_rest.set()
                self._may_go_on.acquire()
            take(index, [known[key]])
