"""The model to take away: a learner fitted on all rows and the chosen features."""

import logging
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.analysis.assess.scoreboard import Scoreboard
from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.data.description import summarize
from statesearch.data.load import load_like
from statesearch.data.messages import listed, quoted
from statesearch.data.table import as_arrow
from statesearch.errors import OptionError
from statesearch.evaluators.blend.model import BlendedModel
from statesearch.evaluators.models import own_labels
from statesearch.output.text import first_few, printable
from statesearch.plugins.specs import spec_of

_MOST_SHOWN = 20
_UNLIKELY = 0.01
_IDENTIFYING = ("identifier", "row numbers", "row_groups", "time", "dates")


class FinalModel:
    """A learner, fitted on all rows and the chosen features. It can be pickled.

    A table to predict is anything that `load` takes, a record, or a list of records. It needs only
    the chosen columns, in any order, and no target. A category that the model never saw, a column
    that has gone blank, or one in other units draws a warning from the logger `statesearch`.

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
        self._blank_shares = summarize(data.store.take_columns(subset))[0] / data.n_rows

    def predict(self, table: Any) -> NDArray[Any]:
        """For each row, its label or its number."""
        return self._predict(self._read(table))

    def predictions(self, table: Any) -> dict[str, list[Any]]:
        """Columns to hand on: the table's identifiers, the predictions, and any probabilities."""
        rows, found = self._read(table), {}
        cells = rows.origin.table
        for column in self._data.left_out:
            if cells and column.kind in _IDENTIFYING and column.name in cells.positions:
                found[column.name] = as_arrow(cells.cells(column.name)).to_pylist()
        found[self.target] = self._predict(rows).tolist()
        if self.has_probabilities:
            names = (f"P({self.target}={label})" for label in self._data.classes)
            found.update(zip(names, self.fitted.predict_proba(rows).T.tolist(), strict=True))
        return found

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
        if isinstance(self.fitted, BlendedModel):
            lines.append(f"  {self.fitted}")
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

    def _predict(self, rows: Dataset) -> NDArray[Any]:
        said = np.asarray(self.fitted.predict(rows))
        return self.classes[said.astype(np.intp)] if len(self.classes) else said

    def _read(self, table: Any) -> Dataset:
        rows = load_like(self._data, _as_table(table), features=list(self._subset), labelled=False)
        changes = [str(notice) for notice in rows.notices if notice.kind == "unlike"]
        gaps = summarize(rows.store.take_columns(self._subset))[0]
        for at, n_gaps, usual in zip(self._subset, gaps, self._blank_shares, strict=True):
            known, name = self._data.features[at], quoted(self._data.feature_names[at])
            if n_gaps == rows.n_rows and usual**rows.n_rows < _UNLIKELY:
                changes.append(
                    f"column {name} is blank in every row, but {usual:.0%} blank in training"
                )
            unseen = rows.features[at].categories[len(known.categories) :]
            if unseen and not any(name in each for each in changes):
                changes.append(f"column {name} holds {listed(unseen)}, which the model never saw")
        for text in changes:
            logging.getLogger("statesearch").warning("%s", text)
        return rows


def fit_final(board: Scoreboard, data: Dataset, subset: Subset) -> FinalModel:
    """A blend's probabilities are also checked against the folds, but never a test table."""
    model, outer = FinalModel(board.learner, data, subset), board.held_out.outer
    if isinstance(model.fitted, BlendedModel) and board.auc and outer.unseen is outer.known:
        chances = np.concatenate([np.asarray(it.ranking) for it in board.selection.predictions])
        rows = outer.unseen.take_features(()).take_rows(board.held_out.rows)
        model.fitted = model.fitted.recalibrated(chances, rows)
    return model


def _as_table(given: Any) -> Any:
    """A record, or a list of them, as columns. What a record leaves out is missing."""
    if hasattr(given, "to_dict") and getattr(given, "ndim", 2) == 1:  # A frame's row.
        given = given.to_dict()
    if isinstance(given, Mapping) and not any(map(np.ndim, given.values())):
        given = [given]
    if not (isinstance(given, list) and given and all(isinstance(it, Mapping) for it in given)):
        return given
    names = dict.fromkeys(name for record in given for name in record)
    return {name: [record.get(name) for record in given] for name in names}


def _outline(data: Dataset) -> Dataset:
    """Enough to read a new table by: the columns, and two rows that hold their ranges."""
    given = data.given and attrs.evolve(data.given, table=None, target=None)
    ranges = type(data.store)(np.array(summarize(data.store)[1:]))
    two_rows = attrs.evolve(data, given=given).take_rows(np.zeros(2, np.intp))
    return attrs.evolve(two_rows, X=ranges, origin=data.origin)
