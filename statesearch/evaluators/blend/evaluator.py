"""The evaluator `blend`: the default's learners, weighed on rows that they did not learn from."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.scorers import Details, Scorer, Traits
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.blend.criterion import Criterion
from statesearch.evaluators.blend.members import Member, is_dear, learners_for, validate
from statesearch.evaluators.blend.model import BlendedModel, margins_of
from statesearch.evaluators.blend.stacking import Stack
from statesearch.evaluators.models import Baseline
from statesearch.evaluators.validation import ENOUGH_ROWS, validation_splits
from statesearch.machine.cores import share_fits
from statesearch.plugins.options import option
from statesearch.resampling.folds import Split

_MOST_SHUFFLED = 16  # Features.


@attrs.frozen(kw_only=True)
class Blend:
    """Linear learners, a forest and boosting, weighed and calibrated in inner folds.

    Source: Wolpert 1992.
    """

    scoring: str | Callable[..., float] | None = option(
        None, "Any scikit-learn scoring. One that needs labels gets a tuned threshold."
    )
    seed: int = option(0, "The seed of the folds and the trees.", at_least=0, at_most=2**32 - 1)

    def bind(self, data: Dataset) -> Scorer:
        return _BlendScorer(data, Criterion(self.scoring, data), self.seed)

    def fit(self, data: Dataset, subset: Subset) -> BlendedModel:
        """The learners that have weight, fitted again on all the rows."""
        tuned = _tune(data, subset, Criterion(self.scoring, data), self.seed)
        models = share_fits(data, lambda member: member.fits.refit(), tuned.members)
        return attrs.evolve(tuned.model, models=models)

    def range_on(self, data: Dataset) -> tuple[float, float]:
        """The scores of perfect predictions and of no features."""
        criterion = Criterion(self.scoring, data)
        tuned, n_classes = _tune(data, Subset(), criterion, self.seed), len(data.classes)
        y = tuned.rows.y
        truth = np.eye(n_classes)[y].clip(1e-12, 1 - 1e-12) if n_classes else y[:, None]
        as_it_is = tuned.model.decision._replace(offsets=np.zeros(truth.shape[1]))
        return criterion.score(tuned.rows, truth, as_it_is), tuned.score()


class _Tuned(NamedTuple):
    """The members that have weight, their model without its fits, and the held-out rows."""

    members: list[Member]
    model: BlendedModel
    data: Dataset
    splits: list[Split]
    rows: Dataset

    def score(self, margins: Sequence[Floats] | None = None) -> float:
        margins = [each.margins for each in self.members] if margins is None else margins
        return self.model.score_means(self.rows, self.model.stack(margins, self.rows.n_rows))


def _tune(whole: Dataset, subset: Subset, criterion: Criterion, seed: int) -> _Tuned:
    data = whole.take_features(subset)
    members: list[Member] = []
    rows, splits = data, []
    with contextlib.suppress(DataError):  # With no rows to hold out, it is the baseline.
        splits = validation_splits(data, seed, ENOUGH_ROWS / (1 + 2 * is_dear(data)))
        learners = learners_for(data, seed) if subset else []
        members = share_fits(data, lambda named: validate(*named, data, splits), learners)
        rows = data.take_rows(np.concatenate([test for _, test in splits]))
    stack = Stack.constant(Baseline.fit(data).guess, data)
    if members:
        stack = _weigh(np.array([each.margins for each in members]), rows)
        members = [each for each, weight in zip(members, stack.weights, strict=True) if weight]
        stack = attrs.evolve(stack, weights=stack.weights[stack.weights > 0])
    decision = criterion.tune(rows, stack([each.margins for each in members], rows.n_rows))
    names = [each.name for each in members]
    model = BlendedModel(subset, names, [], stack, decision, criterion.name, criterion)
    return _Tuned(members, model, data, splits, rows)


def _weigh(margins: Floats, rows: Dataset) -> Stack:
    """The linear learner stands alone if the rest gain no more than 1.5 paired standard errors.

    Under time order they must gain two, since only a linear model can leave the training range.
    """
    joined, alone = Stack.fit(margins, rows), Stack.fit(margins[:1], rows)
    gains = alone.losses(margins[:1], rows) - joined.losses(margins, rows)
    if gains.sum() > (1.5 if rows.time is None else 2) * gains.std() * math.sqrt(len(gains)):
        return joined
    return attrs.evolve(alone, weights=np.append(alone.weights, np.zeros(len(margins) - 1)))


class _BlendScorer:
    """The scoring of the held-out rows. The weights and the threshold were fitted to them."""

    def __init__(self, data: Dataset, criterion: Criterion, seed: int) -> None:
        self._data, self._criterion, self._seed = data, criterion, seed
        self.traits = Traits(criterion.name, weighted=True)
        self.empty_score = _tune(data, Subset(), criterion, seed).score()
        # Elimination asks for details right after the score. This is read and replaced whole.
        self._last: _Tuned | None = None

    def __call__(self, subset: Subset) -> float:
        return self._tuned(subset).score()

    def details(self, subset: Subset) -> Details:
        """What the score loses if a feature is shuffled; of many, the main learner's own."""
        tuned = self._tuned(subset)
        data, members = tuned.data, tuned.members
        if not members:
            return Details(importances=np.zeros(len(subset)))
        if len(subset) > _MOST_SHUFFLED:
            main = members[int(tuned.model.stack.weights.argmax())].learner
            found = main.bind(data).details(Subset(range(len(subset))))
            return Details(importances=found.importances)
        tests = [_each_shuffled(data, test, self._seed) for _, test in tuned.splits]

        def shuffled(member: Member) -> Floats:
            """The margins of the held-out rows, for each feature in turn."""
            by_split = map(margins_of, member.fits.models, tests)
            return np.hstack([np.split(each, len(subset)) for each in by_split])

        margins = list(map(shuffled, members))
        scores = [tuned.score([each[at] for each in margins]) for at in range(len(subset))]
        return Details(importances=tuned.score() - np.array(scores))

    def _tuned(self, subset: Subset) -> _Tuned:
        if (last := self._last) is None or last.model.subset != subset:
            self._last = last = _tune(self._data, subset, self._criterion, self._seed)
        return last


def _each_shuffled(data: Dataset, rows: Any, seed: int) -> Dataset:
    """The rows once for each feature, with that feature's values shuffled among them."""
    X = data.take_rows(rows).columns(range(data.n_features))
    copies = np.tile(X, (data.n_features, 1, 1))
    features = np.arange(data.n_features)
    copies[features, :, features] = np.random.RandomState(seed).permutation(X).T
    y = np.tile(data.y[rows], data.n_features)
    return Dataset(
        X=copies.reshape(len(y), -1),
        y=y,
        features=data.features,
        classes=data.classes,
        independent=True,
    )
