"""A search's progress, on standard error."""

import datetime
import math
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from statesearch.engine.budget import Budget

_SECONDS_BETWEEN_UPDATES = 0.1
# Where no bar can be redrawn, as in a log file, a line is printed now and then.
_SECONDS_BEFORE_FIRST_LINE = 2.0
_SECONDS_BETWEEN_LINES = 15.0


class ProgressBar:
    """Shows the subsets scored and the best score; and the time left, if the length is known."""

    def __init__(self, label: str, budget: Budget) -> None:
        self._label = label
        self._budget = budget
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._is_live = self._console.is_terminal or self._console.is_jupyter
        self._due = time.monotonic() + (0 if self._is_live else _SECONDS_BEFORE_FIRST_LINE)
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(label, total=None, status="")

    def __enter__(self) -> "ProgressBar":
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_live:
            self._bar.stop()

    def update(self, top_score: float) -> None:
        if time.monotonic() < self._due:
            return
        budget = self._budget
        total = min(budget.planned or math.inf, budget.max_evaluations)
        parts = [f"{budget.spent:,}" + (f" of {total:,}" if total < 10**15 else "") + " scored"]
        if top_score > -math.inf:
            parts.append(f"best {top_score:.4g}")
        share = max(
            budget.spent / min(total, 10**300), budget.seconds / (budget.max_seconds + 1e-9)
        )
        if known := 1e-9 < share <= 1:
            left = datetime.timedelta(seconds=round(budget.seconds * (1 - share) / share))
            parts.append(f"{left} left")
        status = ", ".join(parts)
        if self._is_live:
            self._bar.update(self._task, total=1 if known else None, completed=share, status=status)
        else:
            self._console.print(f"{self._label}: {status}", soft_wrap=True)
        pause = _SECONDS_BETWEEN_UPDATES if self._is_live else _SECONDS_BETWEEN_LINES
        self._due = time.monotonic() + pause
