"""When a search must stop, and when it should not start."""

import math
from decimal import Decimal
from typing import Literal, NoReturn

from statesearch.engine.space.settings import Settings
from statesearch.errors import TooLargeError
from statesearch.machine.deadline import checkpoint, clock, seconds_left
from statesearch.machine.memory import total_memory

StopReason = Literal[
    "finished",
    "max_evaluations",
    "max_seconds",
    "target_score",
    "callback",
    "answer_rule",
    "stalled",
    "interrupted",
]

_DAY = 86_400
_FEWEST_SECONDS_A_SUBSET = 1e-8
_BYTES_A_STATE = 300
# The first pieces of a search are slowed by compiling and by starting workers.
_PIECES_BEFORE_FORECAST = 5


class Stop(BaseException):
    """Unwinds a strategy's `run`. It is no `Exception`, so that `except Exception` lets it by."""


class Budget:
    """Counts evaluations and seconds.

    Attributes:
        spent: How many distinct subsets have been scored or abandoned, and `n_partial`.
        n_partial: The evaluations that went on details and on single folds.
        n_by_helpers: Those of other evaluators, which no limit applies to.
        planned: How many there will be in the end, if that is known.
        stopped: Why the search was stopped, once it has been.
        forecasts: Whether the pace of the first evaluations may get the search refused.
    """

    def __init__(self, settings: Settings) -> None:
        self.max_evaluations: float = settings.max_evaluations or math.inf
        seconds = settings.max_seconds
        self.max_seconds = math.inf if seconds is None else min(seconds, seconds_left())
        self.spent = self.n_partial = self.n_by_helpers = 0
        self.planned: int | None = None
        self.stopped: StopReason | None = None
        self.forecasts = True
        self._began = self._last_tick = clock.now()
        self._spent_at_last_tick = 0
        self._paces: list[float] | None = None

    @property
    def seconds(self) -> float:
        return clock.now() - self._began

    def affordable(self, n_wanted: int) -> int:
        """How many of these evaluations the budget has room for."""
        room = self.max_evaluations - self.spent
        return n_wanted if n_wanted <= room else max(int(room), 0)

    def stop(self, reason: StopReason) -> NoReturn:
        self.stopped = self.stopped or reason
        raise Stop(self.stopped)

    def check(self) -> None:
        """Stop if time is up, or if a strategy has swallowed an earlier stop and carried on."""
        if self.stopped:
            raise Stop(self.stopped)
        checkpoint()
        if self._paces is not None and self.spent > self._spent_at_last_tick:
            self._forecast(self._paces, self.planned or 0, clock.now())

    def check_time(self) -> None:
        """Stop if time is up, once something has been scored."""
        if self.seconds > self.max_seconds and self.spent:
            self.stop("max_seconds")

    def plan(self, n_subsets: int, *, recorded: bool) -> None:
        """Expect this many more subsets. Refuse if no budget ends a search that could not end."""
        self.planned = self.spent + n_subsets
        if self.max_evaluations < math.inf or self.max_seconds < math.inf:
            return
        if n_subsets > _DAY / _FEWEST_SECONDS_A_SUBSET:
            _refuse(self.planned, "which could not end in a day")
        if recorded and n_subsets > 1_000_000 and n_subsets * _BYTES_A_STATE > total_memory():
            _refuse(self.planned, "whose record would not fit in memory")
        self._paces = [] if self.forecasts else None

    def refuse_over(self, most: int, n_subsets: int, why: str) -> None:
        """Refuse a search of more subsets than this, unless a budget ends it."""
        if n_subsets > most and self.max_evaluations == self.max_seconds == math.inf:
            _refuse(n_subsets, why)

    def _forecast(self, paces: list[float], planned: int, now: float) -> None:
        paces.append((now - self._last_tick) / (self.spent - self._spent_at_last_tick))
        self._last_tick, self._spent_at_last_tick = now, self.spent
        days = min(paces) * (planned - self.spent) / _DAY
        if days <= 1:
            self._paces = None
        elif len(paces) >= _PIECES_BEFORE_FORECAST and self.seconds > 1:
            _refuse(planned, f"which would take about {days:,.1f} days")


def _refuse(n_subsets: int, why: str) -> NoReturn:
    count = f"{n_subsets:,}" if n_subsets < 10**24 else f"{Decimal(n_subsets):.2e}"
    reason = f"this search would score {count} subsets, {why}"
    error = TooLargeError(
        f"{reason}. Narrow it with max_size or preselect, give it a budget (max_evaluations or "
        "max_seconds), or use a heuristic strategy such as best-first or sffs"
    )
    error.reason = reason
    raise error
