"""Scores in strict JSON, which has no infinities."""

import math
from collections.abc import Iterable


def json_score(score: float) -> float | str:
    """The score, or "inf" or "-inf". `float` reads either back."""
    return score if math.isfinite(score) else str(score)


def json_scores(scores: Iterable[float]) -> list[float | str]:
    return [json_score(score) for score in scores]
