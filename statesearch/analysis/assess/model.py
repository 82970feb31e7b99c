"""The model to take away: a learner fitted on all rows and the chosen features."""

import logging
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.data.load import load_like
from statesearch.errors import OptionError
from statesearch.evaluators.models import own_labels
from statesearch.output.text import first_few, printable
from statesearch.specs import spec_of

_MOST_SHOWN = 20


class FinalModel:
    """A learner, fitted on all rows and the chosen features. It can be pickled.

    A table to predict is anything that `load` takes. It needs only the chosen columns, in any
    order, and no target.

    Attributes:
        learner: The learner's spec.
        target: The name of what it predicts.
        features: The columns that it reads.
        classes: The labels, in the order of `predict_proba`'s columns; empty for a numeric target.
        fitted: What the learner's `fit` returned.
    """

    def __init__(self, learner: Any, data: Dataset, subset: Subset) -> None:
        self.learner = spec_of("evaluator", learner)
        self.target = data.target
        names = (data.feature_names[at] for at in subset)
        self.features = [data.origin.keys.get(name, name) for name in names]
        self.classes = own_labels(data)
        self.fitted = learner.fit(data, subset)
        self._data, self._subset = _outline(data), subset

    def predict(self, table: Any) -> NDArray[Any]:
        """For each row, its label or its number."""
        said = np.asarray(self.fitted.predict(self._read(table)))
        return self.classes[said.astype(np.intp)] if len(self.classes) else said

    def predict_proba(self, table: Any) -> Floats:
        """For each row, the probability of each of `classes`."""
        if not self.has_probabilities:
            raise OptionError(
                f"{self.learner} gives no probabilities; use predict, or a judge such as logistic"
                if len(self.classes)
                else f'the target "{self.target}" is numeric; use predict'
            )
        return np.asarray(self.fitted.predict_proba(self._read(table)))

    @property
    def has_probabilities(self) -> bool:
        """Whether `predict_proba` works."""
        return bool(len(self.classes)) and hasattr(self.fitted, "predict_proba")

    @property
    def coefficients(self) -> Mapping[str, Any] | None:
        """A linear model's weight for each column, in the column's own units; else None."""
        return getattr(self.fitted, "coefficients", None)

    @property
    def intercept(self) -> Any:
        """A linear model's constant; else None."""
        return getattr(self.fitted, "intercept", None)

    def __repr__(self) -> str:
        names = first_few(list(map(str, self.features)))
        lines = [f'{self.learner}, predicting "{self.target}" from {names}']
        if self.coefficients is not None:
            terms = [("(intercept)", self.intercept), *self.coefficients.items()]
            width = max(len(name) for name, _ in terms[:_MOST_SHOWN])
            for name, weights in terms[:_MOST_SHOWN]:
                if weights is not None:
                    shown = " ".join(f"{each:>11.5g}" for each in np.ravel(weights))
                    lines.append(f"  {name:<{width}} {shown}")
            if len(terms) > _MOST_SHOWN:
                lines.append(f"  and {len(terms) - _MOST_SHOWN:,} more, in coefficients")
        return "\n".join(map(printable, lines))

    def _read(self, table: Any) -> Dataset:
        rows = load_like(self._data, table, features=list(self._subset), labelled=False)
        for notice in rows.notices:
            if notice.kind == "unlike":
                logging.getLogger("statesearch").warning("%s", notice)
        return rows


def _outline(data: Dataset) -> Dataset:
    """Enough to read a new table by: the columns, and two rows that hold their ranges."""
    given = data.given and attrs.evolve(data.given, table=None, target=None)
    ranges = np.array([np.fmin.reduce(data.X), np.fmax.reduce(data.X)])
    two_rows = attrs.evolve(data, given=given).take_rows(np.zeros(2, np.intp))
    return attrs.evolve(two_rows, X=ranges, origin=data.origin)
