"""How far a search has come, for the line that a long wait shows."""

import contextlib
import math

from statesearch.engine.ledger import Ledger
from statesearch.output.waiting import waiting

_ADVICE = "max_seconds, max_size or preselect would shorten it"


def showing_progress(title: str, ledger: Ledger) -> contextlib.AbstractContextManager[object]:
    """Show the subsets scored and the best score; and the time left, if the length is known."""
    budget, leaders = ledger.budget, ledger.leaders

    def status() -> tuple[str, float]:
        total = min(budget.planned or math.inf, budget.max_evaluations)
        text = f"{budget.spent:,}"
        if budget.spent <= total < 10**15:
            text += f" of {total:,}"
        text += " scored"
        if leaders.top_score > -math.inf:
            text += f", best {leaders.top_score:.4g}"
        share_of_time = budget.seconds / (budget.max_seconds + 1e-9)
        return text, max(budget.spent / min(total, 10**300), share_of_time)

    return waiting(title, status=status, advice=_ADVICE)
