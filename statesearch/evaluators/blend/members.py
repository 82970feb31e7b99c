"""Which learners a table can afford, and what each of them says of held-out rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.blend.model import margins_of
from statesearch.evaluators.lasso import Lasso
from statesearch.evaluators.linear import Additive, Ridge
from statesearch.evaluators.linear.columns.blocks import MOST_INDICATORS
from statesearch.evaluators.linear.least_squares.regression import MOST_LEVELS
from statesearch.evaluators.trees import BoostedTrees, ExtraTrees
from statesearch.evaluators.validation import CrossFit
from statesearch.machine.cores import share_fits
from statesearch.machine.deadline import seconds_left
from statesearch.resampling.folds import Split

# Least squares solves for so many columns, or rows, in about a second. Its time is their cube.
MOST_COLUMNS = 2000
WIDE = 1000  # Features. One forest cannot tell much of each among more.
MANY = 200  # Features. Each fit of more is dear, so they get fewer folds and fewer rounds.
QUICK_RATE = 0.25
ADDITIVE_PENALTY = 3.0
_COLUMNS_OF_RAMPS = 6
_FEWEST_BOOSTED = 500  # Rows. On fewer the forest does as well.
_MOST_CLASSES_BOOSTED = 10  # Each takes a booster of its own.


class Member(NamedTuple):
    """A learner, its fits, and their margins on the held-out rows."""

    name: str
    learner: Any
    fits: CrossFit
    margins: Floats


def learners_for(data: Dataset, seed: int) -> list[tuple[str, Any]]:
    """With their names, a linear one first. None evens the classes, whose shares must show."""
    scoring = "d2_brier_score" if data.classes else "r2"
    everything, is_text = range(data.n_features), is_like_text(data)
    found: list[tuple[str, Any]] = [("ridge", Ridge(scoring=scoring))]
    if is_text or not suits_ridge(data, everything):
        found = [("lasso", Lasso(scoring=scoring))]
    elif 20 * data.n_features > data.n_rows:  # With more rows, the penalty hardly matters.
        found.append(("ridge", Ridge(scoring=scoring, alpha=data.n_features)))
    if count_columns(data, everything, with_ramps=True) <= MOST_COLUMNS / 4:
        found.append(("additive", Additive(scoring=scoring, alpha=ADDITIVE_PENALTY)))
    if is_text and data.n_features > MOST_COLUMNS:  # Trees would make the columns dense.
        return found
    found.append(("extra-trees", ExtraTrees(scoring=scoring, seed=seed)))
    if data.n_rows >= _FEWEST_BOOSTED and suits_boosting(data) and seconds_left():
        rate = QUICK_RATE if is_dear(data) else 0.1
        found.append(("boosted-trees", BoostedTrees(scoring=scoring, seed=seed, rate=rate)))
    return found


def validate(name: str, learner: Any, data: Dataset, splits: list[Split]) -> Member:
    """Fit the learner on each split. The lasso and boosting also tune themselves there."""
    everything = Subset(range(data.n_features))
    if isinstance(learner, Lasso | BoostedTrees):
        fits = learner.cross_fit(data, everything, splits)
    else:
        quick = learner
        if isinstance(learner, ExtraTrees):  # Few rows make a noisy score; more trees steady it.
            quick = attrs.evolve(learner, trees=int(np.clip(16_000 / data.n_rows, 12, 32)))
        models = share_fits(
            data, lambda split: quick.fit(data.take_rows(split.train), everything), splits
        )
        fits = CrossFit(models, lambda: learner.fit(data, everything))
    tests = (data.take_rows(test) for _, test in splits)
    return Member(name, learner, fits, np.concatenate(list(map(margins_of, fits.models, tests))))


def count_columns(data: Dataset, features: Iterable[int], *, with_ramps: bool = False) -> int:
    """About how many columns `ridge` solves for, or `additive` with its ramps."""
    of_a_number = _COLUMNS_OF_RAMPS if with_ramps else 1
    widths = [len(data.features[at].categories) or of_a_number for at in features]
    many = sorted(width for width in widths if width > MOST_INDICATORS)
    # The feature with the most labels takes no columns at all.
    return sum(widths) - sum(many) + sum(min(width, MOST_LEVELS) for width in many[:-1])


def suits_ridge(data: Dataset, features: Iterable[int]) -> bool:
    return min(count_columns(data, features), data.n_rows) <= MOST_COLUMNS


def suits_additive(data: Dataset, features: Iterable[int]) -> bool:
    return count_columns(data, features, with_ramps=True) <= MOST_COLUMNS


def is_dear(data: Dataset) -> bool:
    """Whether boosting goes over many features, once for each class if there are over two."""
    return data.n_features * (len(data.classes) if len(data.classes) > 2 else 1) > MANY


def suits_boosting(data: Dataset) -> bool:
    return len(data.classes) <= _MOST_CLASSES_BOOSTED


def is_like_text(data: Dataset) -> bool:
    """Whether the table is wide, and nine values in ten are 0, however it is stored."""
    return data.n_features > WIDE and data.store.count_nonzero().mean() < data.n_rows / 10
