"""A column whose cells are typed."""

from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data.dataset import Feature
from statesearch.notices import Notice


@attrs.define(eq=False)
class Column:
    """Numbers, or codes that index `categories`. Missing is NaN. The other kinds have no values."""

    kind: Literal["numeric", "categorical", "dates", "nested"]
    values: NDArray[Any] = attrs.field(factory=lambda: np.empty(0))
    categories: tuple[str, ...] = ()
    notice: Notice | None = None


def feature_of(name: str, column: Column) -> Feature:
    return Feature(name, "categorical" if column.categories else "numeric", column.categories)


def are_whole(values: NDArray[Any]) -> bool:
    """Whether all the values that are present are integers."""
    return all(((part == np.floor(part)) | np.isnan(part)).all() for part in (values[:8], values))


def spelled(value: float) -> str:
    """The shortest text that reads back as this value."""
    return repr(float(value) + 0.0).removesuffix(".0")
