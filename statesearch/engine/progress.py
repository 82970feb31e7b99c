"""How far a search has come, for the line that a long wait shows."""

import contextlib
import math

from statesearch.engine.ledger import Ledger
from statesearch.output.waiting import waiting

QUICK_SECONDS = 30  # In what a slow run suggests.


def advice_for(max_seconds: float | None) -> str:
    """What a run that proves long suggests. One that has a budget is as long as was asked for."""
    return f"quicker: max_seconds={QUICK_SECONDS}" if max_seconds in (None, math.inf) else ""


def showing_progress(title: str, ledger: Ledger) -> contextlib.AbstractContextManager[object]:
    """Show the subsets scored and the best score; and the time left, if the length is known."""
    budget, leaders = ledger.budget, ledger.leaders

    def status() -> tuple[str, float]:
        total = min(budget.planned or math.inf, budget.max_evaluations)
        of_total = f" of {total:,}" if budget.spent <= total < 10**15 else ""
        text = f"{budget.spent:,}{of_total} scored"
        if leaders.top_score > -math.inf:
            text += f", best {leaders.top_score:.4g}"
        return text, budget.spent / min(total, 10**300)

    most = budget.max_seconds
    return waiting(title, shown=True, status=status, most_seconds=most, advice=advice_for(most))
