"""A search turned inside out: it runs in a thread, and pauses whenever it lacks a score."""

import contextlib
import itertools
import os
import threading
from collections.abc import Mapping
from typing import Any

from statesearch.core.subset import Positions
from statesearch.engine.budget import Stop
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.calls import Take
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.result import Result
from statesearch.engine.run import RunningSearch
from statesearch.engine.search import Strategy
from statesearch.engine.space.batch import Batch, Listing, key_terms
from statesearch.engine.space.settings import Settings
from statesearch.errors import SearchError


class _Closed(BaseException):
    """Unwinds the strategy of a search that was closed."""


class PausingSearch:
    """The source of a search's scores, when they are told from outside.

    The caller and the search's thread take turns, so they never run at the same time.

    Attributes:
        asked: The user's subsets in the latest batch, with their keys.
        told: Every score, by key, with those of the journal.
    """

    def __init__(
        self, objective: Objective, label: str, settings: Settings, described: Mapping[str, Any]
    ) -> None:
        with contextlib.ExitStack() as resources:
            self._run = RunningSearch(objective, label, settings, described, resources)
            self._run.open_journal(spot_check=False)  # That would ask for two scores again.
            self._resources = resources.pop_all()
        ledger = self._run.ledger
        ledger.budget.forecasts = False  # Days are no reason to refuse.
        self._journal = ledger.dispatcher.cache or ScoreCache()
        ledger.dispatcher.cache, ledger.dispatcher.source = None, self
        self._terms = key_terms(len(objective.names))
        self.asked: dict[Positions, int] = {}
        self.told = dict(self._journal.scores)
        self.is_closed = self.has_ended = False
        self._result: Result | None = None
        self._error: BaseException | None = None
        self._turn = threading.Condition()
        self._is_searching = False
        self._process = os.getpid()

    def start(self, strategy: Strategy) -> None:
        self._is_searching = True
        threading.Thread(target=self._search, args=(strategy,), daemon=True).start()
        self.wait()

    def wait(self) -> None:
        """Return once the search has paused or ended, and raise the error that ended it."""
        if os.getpid() != self._process:
            raise SearchError("an AskTell belongs to the process that made it; ask and tell there")
        with self._turn:
            self._turn.wait_for(lambda: not self._is_searching)
        if self.has_ended and not self.pending():
            self._resources.close()
        if self._error is not None:
            error, self._error = self._error, None
            raise error

    def key(self, positions: Positions) -> int:
        return sum(map(self._terms.__getitem__, positions))

    def pending(self) -> list[Positions]:
        return [positions for positions, key in self.asked.items() if key not in self.told]

    def result(self) -> Result | None:
        return self._result if self.has_ended else self._run.result("interrupted", copy=True)

    def tell(self, scores: Mapping[Positions, float]) -> None:
        """Store new scores of pending subsets, and let the search go on."""
        listing = Listing(list(scores), [self.asked[positions] for positions in scores])
        self._journal.add(listing, list(scores.values()))
        self._journal.sync()
        self.told.update(zip(listing.keys, scores.values(), strict=True))
        self._resume()

    def close(self) -> None:
        self.is_closed = True
        if os.getpid() != self._process:
            return  # A forked child has no searching thread to wait for.
        with self._resources:
            self.wait()
            self._resume()

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        """Runs in the search's thread."""
        self.asked = dict(zip(batch, batch.keys, strict=True))
        keys, done = batch.keys, 0
        while done < len(keys):
            ready = list(
                map(self.told.__getitem__, itertools.takewhile(self.told.__contains__, keys[done:]))
            )
            if ready:
                take(done, ready)
                done += len(ready)
            else:
                self._pause()

    def _resume(self) -> None:
        with self._turn:
            self._is_searching = not self.has_ended
            self._turn.notify_all()
        self.wait()

    def _pause(self) -> None:
        if not self.is_closed:
            with self._turn:
                self._is_searching = False
                self._turn.notify_all()
                self._turn.wait_for(lambda: self._is_searching)
        if self.is_closed:
            raise _Closed

    def _search(self, strategy: Strategy) -> None:
        try:
            try:
                self._result = self._run.to_the_end(strategy)
            except _Closed:
                self._result = self._with_the_unfinished_batch()
        except BaseException as error:
            self._error, self._result = error, self._run.result("interrupted")
        with self._turn:
            self.has_ended, self._is_searching = True, False
            self._turn.notify_all()

    def _with_the_unfinished_batch(self) -> Result | None:
        """Scores that were told ahead of their turn belong in the last result too."""
        from_user = self._run.ledger.space.feature_map.from_user
        early = [from_user(positions) for positions, key in self.asked.items() if key in self.told]
        with contextlib.suppress(Stop):
            self._run.search.evaluate_many(early)
        return self._run.result("interrupted")
