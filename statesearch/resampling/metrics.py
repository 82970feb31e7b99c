"""Metrics in plain NumPy, equal to scikit-learn's, for many subsets' predictions at once.

What a learner says about the rows comes in the form that the metric takes. Any axes before these
stand for subsets:

    credit          (rows,)          1 if right, 0 if wrong, 1/t in a tie of t classes
    numbers         (rows,)          the predicted number
    probabilities   (rows, classes)
    ranking         (rows,)          anything that rises with the chance of the second class
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.core.arithmetic import meant
from statesearch.core.scorers import Details
from statesearch.data.codes import mid_ranks, renumber
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.resampling.estimates import Estimate, count_units
from statesearch.resampling.folds import LeaveOneOut, Split

Form = Literal["credit", "numbers", "probabilities", "ranking"]

FORMS: dict[str, Form] = {
    "accuracy": "credit",
    "balanced_accuracy": "credit",
    "r2": "numbers",
    "neg_mean_squared_error": "numbers",
    "d2_brier_score": "probabilities",
    "balanced_d2_brier_score": "probabilities",
    "neg_brier_score": "probabilities",
    "d2_log_loss_score": "probabilities",
    "neg_log_loss": "probabilities",
    "roc_auc": "ranking",
    "roc_auc_ovr": "probabilities",
}
_EPSILON = float(np.finfo(np.float64).eps)


def make_metric(
    name: str, data: Dataset, splits: Sequence[Split] | None = None, *, pooled: bool = False
) -> "Metric":
    """One of `FORMS`, as the mean over the splits' test rows, or else over all of `data`.

    It is taken over all the test rows at once if `pooled`, under leave-one-out, and where folds
    are too small for scores of their own.
    """
    check_metric(name, data)
    if splits is None:
        rows, fold = np.arange(data.n_rows), np.zeros(data.n_rows, np.intp)
    elif isinstance(splits, LeaveOneOut):
        rows = np.argsort(splits.units, kind="stable")
        fold, pooled = splits.units[rows], True
    else:
        rows = np.concatenate([test for _, test in splits])
        fold = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    kind: type[Metric] = _Share
    if name.startswith("roc_auc"):
        kind = _Area
    elif name.startswith("neg_"):
        kind = _MeanLoss
    elif FORMS[name] != "credit":
        kind = _Skill
    metric = kind(name, data, rows, fold, pooled)
    return metric if metric.is_defined or pooled else kind(name, data, rows, fold, True)


def check_metric(name: str, data: Dataset) -> None:
    """Refuse one of `FORMS` that cannot score this target."""
    if (FORMS[name] == "numbers") == bool(data.classes):
        fact = "holds classes; use accuracy" if data.classes else "is numeric; use r2"
    elif FORMS[name] == "ranking" and len(data.classes) > 2:
        fact = f"has {len(data.classes)} classes; use roc_auc_ovr"
    else:
        return
    raise OptionError(f'scoring={name} does not suit the target "{data.target}", which {fact}')


def mean(scores: Sequence[float]) -> float:
    """The mean of the fractions that the scores stand for, so that equal means come out equal."""
    if not all(map(math.isfinite, scores)):
        return sum(scores)
    return float(sum(meant(float(score)) for score in scores) / len(scores))


class Metric:
    """A metric, prepared for some rows. Its score is `best - losses(said) @ shares`.

    Attributes:
        form: The form of what is said about the rows.
        rows: The rows' positions in the table, fold after fold. What is said has this order.
        fold: Each of those rows' fold.
        y: Their target.
        best: The score of no loss.
        shares: How much each row's loss takes from the score. It includes the row's weight.
        is_defined: False if the rows allow no score, as those of one class allow no AUC.
    """

    best = 1.0
    shares: Floats

    def __init__(self, name: str, data: Dataset, rows: Ints, fold: Ints, pooled: bool) -> None:
        self.name, self.form = name, FORMS[name]
        self.rows, self.fold, self.y = rows, fold, data.y[rows]
        self._n_classes = len(data.classes)
        self._weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
        self._units = rows if data.outer_groups is None else data.outer_groups[rows]
        self._part = np.zeros_like(fold) if pooled else fold  # Each has a score of its own.
        self._prepare()
        self.is_defined = bool(self.shares.any())

    def losses(self, said: Any) -> Floats:
        """Each row's loss."""
        if self.form == "credit":
            return np.asarray(1.0 - said)
        if self.form == "numbers":
            return np.asarray(np.square(said - self.y))
        own: Floats = said[..., np.arange(len(self.y)), self.y]
        if "log_loss" in self.name:
            return -np.log(np.clip(own, _EPSILON, 1 - _EPSILON))
        brier: Floats = np.einsum("...c,...c->...", said, said) - 2 * own + 1
        return brier / 2 if self._n_classes < 3 else brier

    def score(self, said: Any) -> Any:
        """A float for one subset, or else an array. NaN where it is not defined."""
        return self.score_losses(self.losses(said))

    def score_losses(self, losses: Floats) -> Any:
        """The same, from the rows' losses."""
        return (self.best if self.is_defined else math.nan) - losses @ self.shares

    def estimate(self, said: Any) -> Estimate:
        """One subset's score, with its standard error."""
        units = renumber(self._units)
        n_units = count_units(self.y, units, self._n_classes)
        return Estimate(float(self.score(said)), self._influence(said), (self.fold, units), n_units)

    def details(self, said: Any) -> Details:
        """One subset's standard error, and its losses in the order of the table's rows."""
        order = np.argsort(self.rows, kind="stable")
        return Details(losses=self.losses(said)[order], error=self.estimate(said).error)

    def best_constant(self) -> Floats:
        """What to say about every row, had one known the rows' own mean or classes."""
        if self.form == "numbers":
            return np.full(len(self.y), np.average(self.y, weights=self._weights))
        sizes = np.bincount(self.y, self._weights, self._n_classes)
        if self.form == "probabilities":
            return np.tile(sizes / sizes.sum(), (len(self.y), 1))
        if self.form == "ranking":
            return np.zeros(len(self.y))
        return np.asarray(self.y == sizes.argmax(), np.float64)

    def _prepare(self) -> None:
        """Set `shares`."""
        raise NotImplementedError

    def _influence(self, said: Any) -> Floats:
        losses = self.losses(said)
        return np.asarray(self.shares * (losses @ self.shares - losses))


class _MeanLoss(Metric):
    best = 0.0

    def _prepare(self) -> None:
        totals = np.bincount(self._part, self._weights)
        self.shares = _ratio(self._weights, totals[self._part] * np.count_nonzero(totals))


class _Share(Metric):
    """The mean recall of the classes, each over the folds that have it.

    Accuracy is the case of one class that holds every row. Counts stay whole numbers up to one
    last division, so that equal scores come out equal.
    """

    def _prepare(self) -> None:
        self._class = self.y if self.name == "balanced_accuracy" else np.zeros_like(self.y)
        shape = (self._part.max() + 1, self._class.max() + 1)
        self._cell = np.ravel_multi_index((self._part, self._class), shape)
        sizes = np.bincount(self._cell, self._weights, math.prod(shape)).reshape(shape)
        self._divisors = (sizes * np.count_nonzero(sizes, axis=0) * sizes.any(axis=0).sum()).ravel()
        self.shares = _ratio(self._weights, self._divisors[self._cell])
        self._total, self._counts = 1, self.shares
        if (self._weights % 1 == 0).all():
            self._total = math.lcm(*map(int, self._divisors[self._divisors > 0]))
            if self._total < 2**53:
                self._counts = _ratio(self._weights * self._total, self._divisors[self._cell])

    def score_losses(self, losses: Floats) -> Any:
        if self._total < 2**53:
            return (self._total - losses @ self._counts) / self._total
        return np.apply_along_axis(self._in_fractions, -1, losses)[()]

    def _in_fractions(self, losses: Floats) -> float:
        lost = zip(np.bincount(self._cell, losses * self._weights), self._divisors, strict=False)
        return float(1 - sum(Fraction(part) / int(whole) for part, whole in lost if whole))

    def _influence(self, said: Any) -> Floats:
        losses = self.losses(said)
        usual = _means(losses, self._class, self.shares)
        return np.asarray(self.shares * (usual[self._class] - losses))


class _Skill(Metric):
    """One less the loss over that of the fold's own mean, or its own shares of the classes."""

    def _prepare(self) -> None:
        if self.name.startswith("balanced"):  # In each fold, the classes weigh alike.
            cell = self._part * self._n_classes + self.y
            self._weights = _ratio(self._weights, np.bincount(cell, self._weights)[cell])
        part, y, weights = self._part, self.y, self._weights
        self._unit = 1.0
        if self.form == "numbers":
            if np.ptp(y) and not 1e-100 < np.ptp(y) < 1e100:
                self._unit = float(np.ptp(y))  # Squares would leave the range of floats.
            constant = _means(y, part, weights)[part]
        else:
            counts = np.zeros((part.max() + 1, self._n_classes))
            np.add.at(counts, (part, y), weights)
            constant = _ratio(counts, counts.sum(axis=1, keepdims=True))[part]
        self._null = self.losses(constant)
        totals = np.bincount(part, weights * self._null)
        self.shares = _ratio(weights, totals[part] * len(totals))
        counted = weights > 0
        varies = (np.diff(y[counted]) != 0) & (np.diff(part[counted]) == 0)
        if not np.bincount(part[counted][1:], varies, len(totals)).all():
            self.shares[:] = 0

    def losses(self, said: Any) -> Floats:
        if self._unit == 1:
            return super().losses(said)
        return np.asarray(np.square((said - self.y) / self._unit))

    def score_losses(self, losses: Floats) -> Any:
        if self.name == "r2" and not self.is_defined:  # This is scikit-learn's convention.
            return 1.0 - losses.any(axis=-1)
        return super().score_losses(losses)

    def _influence(self, said: Any) -> Floats:
        losses = self.losses(said)
        return np.asarray(self.shares * ((losses @ self.shares) * self._null - losses))


class _Area(Metric):
    """The area under the ROC curve, of each class against the rest, in the folds that have both.

    A row's loss is the share of the rows on the other side that it is ranked wrongly against,
    which gives the standard error of DeLong, DeLong and Clarke-Pearson (1988).
    """

    def _prepare(self) -> None:
        starts = np.searchsorted(self._part, np.arange(self._part.max() + 2)).tolist()
        classes = [1] if self.form == "ranking" else range(self._n_classes)
        contests: dict[int, list[tuple[slice, Mask]]] = {}
        for code in classes:
            for rows in map(slice, starts, starts[1:]):
                inside = self.y[rows] == code
                if self._weights[rows][inside].any() and self._weights[rows][~inside].any():
                    contests.setdefault(code, []).append((rows, inside))
        self._contests = []
        self.shares = np.zeros(len(self.y))
        for code, each in contests.items():
            for rows, inside in each:
                weights = self._weights[rows]
                within = weights / np.where(inside, weights[inside].sum(), weights[~inside].sum())
                share = 1 / (2 * len(each) * len(contests))
                self._contests.append((code, rows, inside, within, share))
                self.shares[rows] += share * within

    def losses(self, said: Any) -> Floats:
        lost = np.zeros(said.shape if self.form == "ranking" else said.shape[:-1])
        for code, rows, inside, within, share in self._contests:
            values = said[..., rows] if self.form == "ranking" else said[..., rows, code]
            lost[..., rows] += share * within * _misranked(values, inside, within)
        return _ratio(lost, self.shares)

    def score(self, said: Any) -> Any:
        """Without weights, the sum of one side's ranks gives the area, ten times sooner."""
        said = np.asarray(said, np.float64)
        if not (self.is_defined and np.ptp(self._weights) == 0 and said.min(initial=0) >= 0):
            return super().score(said)
        area = 0.0
        for code, rows, inside, _, share in self._contests:
            values = said[..., rows] if self.form == "ranking" else said[..., rows, code]
            area += 2 * share * _area(values, inside)
        return np.round(area, 14)

    def score_losses(self, losses: Floats) -> Any:
        # An area is a count of pairs, so that rounding makes equal ones equal.
        return np.round(super().score_losses(losses), 14)

    def _influence(self, said: Any) -> Floats:
        return 2 * super()._influence(said)  # A row takes part in its pairs' other halves too.


def _area(values: Floats, inside: Mask) -> Any:
    """The area for values of 0 or more, whose bits sort as they do and leave one for the side."""
    keys, n_inside = values.view(np.uint64) << 1, int(inside.sum())
    ranks, sums = np.arange(len(inside), dtype=np.float64), []
    for side in (inside, ~inside):  # A tie goes to the inside, and then to the outside.
        ranked = keys | side.astype(np.uint64)
        ranked.sort()
        ranked &= 1
        sums.append(ranked.view(np.int64).astype(np.float64) @ ranks)
    pairs = (sums[0] + ranks.sum() - sums[1] - n_inside * (n_inside - 1)) / 2
    return pairs / (n_inside * (len(inside) - n_inside))


def _misranked(values: Floats, inside: Mask, within: Floats) -> Floats:
    """For each row, the share of the other side that is on its wrong side; half of it in a tie."""
    insiders, outsiders = (mid_ranks(values, within * side) for side in (inside, ~inside))
    return np.where(np.isnan(values), np.nan, np.where(inside, 1 - outsiders, insiders))


def _means(values: Floats, codes: Ints, weights: Floats) -> Floats:
    return _ratio(np.bincount(codes, values * weights), np.bincount(codes, weights))


def _ratio(above: Any, below: Any) -> Floats:
    """The quotient, or 0 where `below` is."""
    return np.asarray(np.divide(above, below, out=np.zeros(np.shape(above)), where=below != 0))
