"""Scores and settings in strict JSON, which has no infinities."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any


def json_score(score: float) -> float | str:
    """The score, or "inf" or "-inf". `float` reads either back."""
    return score if math.isfinite(score) else str(score)


def json_scores(scores: Iterable[float]) -> list[float | str]:
    return [json_score(score) for score in scores]


def json_values(value: Any) -> Any:
    """Nested values as JSON's own types. Anything else, such as a function, is given by name."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return json_score(float(value))
    if isinstance(value, Mapping):
        return {str(key): json_values(each) for key, each in value.items()}
    if hasattr(value, "tolist"):
        return json_values(value.tolist())
    if isinstance(value, Iterable):
        return [json_values(each) for each in value]
    return getattr(value, "__qualname__", type(value).__qualname__)
