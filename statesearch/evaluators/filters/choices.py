"""The values that the filters' options may take."""

from typing import Literal

Cut = Literal["mdl", "width", "frequency"]
Measure = Literal["scatter", "mahalanobis", "bhattacharyya"]
