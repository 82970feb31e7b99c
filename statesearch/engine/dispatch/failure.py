"""What the user is told when an evaluator fails, or gives something that is no score."""

import math
from collections.abc import Sequence
from typing import Any

from statesearch.core.subset import Positions
from statesearch.errors import EvaluatorError, ScoreError, caused_by

_MOST_NAMES = 30


def spell(positions: Positions, names: Sequence[str]) -> str:
    """A subset, by position and by name."""
    shown = positions[:_MOST_NAMES]
    more = ", ..." if len(positions) > _MOST_NAMES else ""
    listed = ", ".join(map(str, shown))
    return f"[{listed}{more}] ({', '.join(names[i] for i in shown)}{more})"


def evaluator_error(cause: BaseException, subset: str) -> EvaluatorError:
    """An error that names the subset on which the evaluator raised."""
    message = f"the evaluator failed on the subset {subset}: {type(cause).__name__}: {cause}"
    return caused_by(cause, message)


def checked_score(value: Any, positions: Positions, names: Sequence[str]) -> float:
    """The value as a float, or an error that names the subset."""
    try:
        if not math.isnan(value):
            return float(value)
        problem = "NaN"
    except (TypeError, OverflowError):
        problem = f"{value!r}, which is no number"
    raise ScoreError(f"the evaluator scored the subset {spell(positions, names)} as {problem}")
