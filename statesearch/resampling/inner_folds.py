"""The folds inside a search, made once, so that every subset is judged on the same rows."""

import copy
import hashlib
import numbers
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, OptionError, OptionTypeError
from statesearch.resampling import folds
from statesearch.resampling.folds import LeaveOneOut, Split
from statesearch.resampling.given_folds import ask_splitter, positions, shared

LEAVE_ONE_OUT = "loo"
SHUFFLED = "shuffled"
WORDS = (LEAVE_ONE_OUT, SHUFFLED)

_DEFAULT_FOLDS = 5
_FEWEST_STEPS = 10  # Fewer can all go one way by chance.
# Rows. Without so many earlier ones, a search keeps the groups whole and forgoes their order.
_FEWEST_TO_TRAIN_ON = 10
# scikit-learn's rules place one group at a time, which takes a second at this many.
_MOST_GROUPS_ONE_BY_ONE = 50_000
# Several evaluators may split one table, which then has its groups placed once.
_MADE: weakref.WeakKeyDictionary[Dataset, dict[Any, Sequence[Split]]] = weakref.WeakKeyDictionary()


class FixedFolds:
    """A splitter for splits that were given as (training rows, test rows)."""

    def __init__(self, splits: Iterable[Any]) -> None:
        try:
            self._folds = [Split(positions(train), positions(test)) for train, test in splits]
        except (TypeError, ValueError) as error:
            raise OptionTypeError(
                f"cv must be a number, a splitter, or pairs of training and test rows: {error}"
            ) from error

    def split(self, X: Any, y: Any, groups: Any) -> list[Split]:
        return self._folds

    def __repr__(self) -> str:
        listed = repr([rows.tolist() for fold in self._folds for rows in fold])
        return f"<{len(self._folds)} splits {hashlib.sha256(listed.encode()).hexdigest()[:12]}>"


def make_folds(cv: Any, data: Dataset, seed: int) -> Sequence[Split]:
    """The splits for what `cv` holds: None, a number, one of the `WORDS` or a splitter."""
    if cv is None or isinstance(cv, numbers.Integral) or cv in WORDS:
        made = _MADE.setdefault(data, {})
        if (cv, seed) not in made:
            made[cv, seed] = _numbered(cv, data, seed)
        splits = made[cv, seed]
    else:
        splits = _given(cv, data, seed)
    if not splits:
        raise OptionError(f"cv={cv!r} gives no fold that has both training and test rows")
    return splits


def undefined_on_every_fold(scoring: str, data: Dataset) -> DataError:
    sizes = np.bincount(data.y, minlength=len(data.classes))
    return DataError(
        f"scoring={scoring} is undefined on every fold, since each lacks a class "
        f'(the rarest, "{data.classes[sizes.argmin()]}", is in {sizes.min()} of the rows); '
        "use larger folds, or the default scoring"
    )


def _given(cv: Any, data: Dataset, seed: int) -> list[Split]:
    splitter, rows = seeded_splitter(cv, seed), np.arange(data.n_rows)
    splits = ask_splitter(splitter, data, data.inner_groups, rows, "cv")
    splits = [_without_leaks(split, cv, data) for split in splits if len(split.test)]
    return [split for split in splits if len(split.train)]


def _without_leaks(split: Split, cv: Any, data: Dataset) -> Split:
    """A user's splitter may ignore the groups. Copies, which nobody declared, leave training."""
    (train, test), time = split, data.time
    if shared(data.row_groups, split).any():
        raise OptionError(
            f"cv={cv!r} splits a row group, which would inflate every score; "
            "give a number of folds, or a splitter such as GroupKFold"
        )
    leaking = shared(data.inner_groups, split)
    if time is not None and leaking.any():
        if ((time[test].min() < time[train]) & (time[train] < time[test].max())).any():
            raise OptionError(
                f"cv={cv!r} mixes rows that are near in time, which would inflate every score; "
                "give a number of folds, or TimeSeriesSplit on rows in order of time"
            )
        leaking = shared(data.copies, split)
    return Split(train[~leaking], test)


def seeded_splitter(splitter: Any, seed: int) -> Any:
    """A copy that splits in the same way each time that it is made."""
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        splitter.random_state = seed
    return splitter


def _numbered(cv: Any, data: Dataset, seed: int) -> Sequence[Split]:
    """scikit-learn's own folds for a number, but whole groups, and fewer folds if need be.

    With no number they are shuffled, since blocks of a sorted table would have to be extrapolated.
    """
    groups = data.inner_groups
    wanted = _DEFAULT_FOLDS if cv in (None, *WORDS) else int(cv)
    if data.time is not None and data.row_groups is not None:
        # No block of time can be left out alone, since its groups reach into the others.
        forward = folds.forward(data.time, data.outer_groups, wanted, seed)
        if usable := [split for split in forward if len(split.train) >= _FEWEST_TO_TRAIN_ON]:
            return usable
    n_units = data.n_rows if groups is None else int(groups.max()) + 1
    if n_units < 2:
        unit = "row" if groups is None else "group of rows"
        raise DataError(f"{data.name} has one {unit}, and cross-validation needs at least two")
    if cv == LEAVE_ONE_OUT:
        return LeaveOneOut(np.arange(data.n_rows) if groups is None else groups)
    n = min(wanted, n_units)
    stratify = bool(data.classes) and np.bincount(data.y).max() >= n
    if groups is None and cv == SHUFFLED:
        fold = folds.dealt(
            np.arange(n_units), data.y if stratify else np.zeros(n_units, int), n, seed
        )
    elif groups is None and stratify:
        fold = folds.by_class(data.y, n, seed if cv is None else None)
    elif groups is None:
        fold = folds.in_blocks(data.n_rows, n, seed if data.classes or cv is None else None)
    elif n_units > _MOST_GROUPS_ONE_BY_ONE:
        fold = folds.dealt(groups, data.y if stratify else np.zeros_like(groups), n, seed)
    else:
        fold = (
            folds.by_group_and_class(groups, data.y, n) if stratify else folds.by_group(groups, n)
        )
    return [split for split in folds.splits_of(fold) if len(split.train)]


def sorting_feature(cv: Any, data: Dataset, subset: Iterable[int]) -> str | None:
    """A feature by which the rows are sorted, if these folds are blocks and so ranges of it."""
    if data.inner_groups is not None or not isinstance(cv, numbers.Integral):
        return None
    for at in subset:
        steps = np.sign(np.diff(data.columns([at])[:, 0]))
        if not data.categorical[at] and abs(steps.sum()) == np.count_nonzero(steps) > _FEWEST_STEPS:
            return data.feature_names[at]
    return None
