"""What one learner, with one subset, makes of one split's test rows."""

import contextlib
import math
import warnings
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.evaluators.models import ask, metric_of
from statesearch.resampling.folds import dealt, units_of
from statesearch.resampling.metrics import FORMS


@attrs.frozen(eq=False)
class Prediction:
    """Either what was said about each row, or, under a scoring that is a closed box, its scores.

    Attributes:
        credit: For each row, whether its class was predicted; None for a numeric target.
        said: In the form that the metric takes; None for a closed box.
        score: The closed box's score on all the rows.
        without_block: Its score with each block of rows left out: a jackknife.
        shuffled: Its scores with the target shuffled among the rows.
        ranking: What gives the AUC, if the model ranks the rows and was asked to.
    """

    metric: str
    credit: Floats | None
    said: Floats | None = None
    score: float = math.nan
    without_block: Floats = attrs.Factory(lambda: np.empty(0))
    shuffled: Floats = attrs.Factory(lambda: np.empty(0))
    ranking: Floats | None = None


def predict_by_model(model: Any, test: Dataset, metric: str | None, n_blocks: int) -> Prediction:
    """Under this metric, or else the model's own.

    With `n_blocks`, the rows are also ranked, and a closed box is probed so many times.
    """
    metric, is_unfamiliar = metric or metric_of(model, test), has_unfamiliar_target(test)
    made = Prediction(metric, ask(model, test, "credit") if test.classes else None)
    if n_blocks and test.classes and not is_unfamiliar:
        with contextlib.suppress(OptionError):  # It gives only labels.
            made = attrs.evolve(made, ranking=ask(model, test, FORMS[auc_of(test)]))
    if metric not in FORMS or is_unfamiliar:
        return _probe(made, model.score, test, n_blocks)
    form = FORMS[metric]
    return attrs.evolve(made, said=made.credit if form == "credit" else ask(model, test, form))


def auc_of(data: Dataset) -> str:
    return "roc_auc" if len(data.classes) == 2 else "roc_auc_ovr"


def has_unfamiliar_target(data: Dataset) -> bool:
    """Whether the target is one that only the user's own estimator understands."""
    return data.given is not None and data.given.target is not None


def _probe(
    prediction: Prediction, score: Callable[[Dataset], float], test: Dataset, n_blocks: int
) -> Prediction:
    whole = float(score(test))
    if not n_blocks or not math.isfinite(whole):
        return attrs.evolve(prediction, score=whole)

    def tried(rows: Dataset) -> float:
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(score(rows))
        except (ValueError, ZeroDivisionError):  # The rows that are left may allow no score.
            return math.nan

    units = units_of(test)
    labels = test.y if test.classes else np.zeros_like(units)
    block = dealt(units, labels, min(n_blocks, int(units.max()) + 1), seed=0)
    rest = [np.flatnonzero(block != at) for at in range(block.max() + 1)]
    random = np.random.RandomState(0)
    orders = (random.permutation(test.n_rows) for _ in range(n_blocks))
    return attrs.evolve(
        prediction,
        score=whole,
        without_block=np.array([tried(test.take_rows(rows)) for rows in rest if len(rows)]),
        shuffled=np.array([tried(_with_targets_of(test, order)) for order in orders]),
    )


def _with_targets_of(data: Dataset, rows: Ints) -> Dataset:
    given = data.given
    if given is not None and given.target is not None:
        target = given.target.copy()
        target[given.rows] = given.target[given.rows[rows]]
        given = attrs.evolve(given, target=target)
    weights = None if data.weights is None else data.weights[rows]
    return attrs.evolve(data, y=data.y[rows], weights=weights, given=given)
