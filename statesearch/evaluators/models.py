"""What all learners' models share: the baseline, and how any model is asked and scored."""

import re
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.resampling.metrics import FORMS, Form, make_metric


@attrs.frozen(eq=False)
class Baseline:
    """The model of no features: the training rows' mean, or their shares of the classes.

    Attributes:
        split_ties: Whether each of t commonest classes earns 1/t, and not the first all.
    """

    guess: Floats
    metric: str
    split_ties: bool = False

    @classmethod
    def fit(cls, data: Dataset, metric: str | None = None, *, split_ties: bool = False) -> Self:
        if data.classes:
            sizes = np.bincount(data.y, data.weights, len(data.classes))
            guess = sizes / sizes.sum()
        else:
            guess = np.array([np.average(data.y, weights=data.weights)])
        return cls(guess, metric or data.metric, split_ties)

    def predict(self, data: Dataset) -> NDArray[Any]:
        return np.full(data.n_rows, self.guess.argmax() if data.classes else self.guess[0])

    def predict_proba(self, data: Dataset) -> Floats:
        return np.tile(self.guess, (data.n_rows, 1))

    def credit(self, data: Dataset) -> Floats:
        if not self.split_ties:
            return np.asarray(self.predict(data) == data.y, np.float64)
        leads = self.guess == self.guess.max()
        return np.asarray(leads[data.y] / leads.sum())


def own_labels(data: Dataset) -> NDArray[Any]:
    """For each class, the user's label. Those of a file are numbers or booleans if they can be."""
    given = data.given
    if given is not None and given.labels is not None and len(given.labels) == len(data.classes):
        return given.labels
    if all(re.fullmatch(r"-?\d{1,15}(\.0)?", label) for label in data.classes):
        whole = np.array([int(float(label)) for label in data.classes])
        if len(set(whole.tolist())) == len(whole):
            return whole
    if sorted(label.lower() for label in data.classes) == ["false", "true"]:
        return np.array([label.lower() == "true" for label in data.classes])
    return np.array(data.classes)


def metric_of(model: Any, data: Dataset) -> str:
    """The name of the scoring that the model was made for."""
    return getattr(model, "metric", None) or data.metric


def score_model(model: Any, data: Dataset) -> float:
    """The model's score on these rows under its own scoring; NaN if they do not allow one."""
    name = metric_of(model, data)
    if name not in FORMS:
        return float(model.score(data))
    return float(make_metric(name, data).score(ask(model, data, FORMS[name])))


def ask(model: Any, data: Dataset, form: Form) -> Floats:
    """What the model says about the rows, in the form that a metric takes."""
    if form == "numbers":
        said = model.predict(data)
    elif form == "credit":
        said = model.credit(data) if hasattr(model, "credit") else model.predict(data) == data.y
    elif form == "ranking" and hasattr(model, "decision_function"):
        said = model.decision_function(data)
    elif not hasattr(model, "predict_proba"):
        raise OptionError(
            f"scoring={metric_of(model, data)} needs class probabilities, which this learner "
            "does not give; choose another scoring or learner"
        )
    else:
        said = model.predict_proba(data)
        if form == "ranking":
            said = said[:, 1]
    return np.asarray(said, np.float64)
