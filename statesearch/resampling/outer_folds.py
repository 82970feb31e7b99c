"""Which rows are held out, so that no group, copy or later row reaches the training side."""

import numbers
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Ints
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.data.dependence.copies import Hashes, hash_parts
from statesearch.data.dependence.infer import are_copies_of
from statesearch.data.load import load_like
from statesearch.data.messages import listed
from statesearch.data.store import DenseStore
from statesearch.errors import HeldOutError, OptionError, OptionTypeError
from statesearch.notices import Notice
from statesearch.output.text import count_of
from statesearch.resampling.folds import Split, dealt, forward, splits_of, units_of
from statesearch.resampling.given_folds import ask_splitter, shared

_TRAIN_TO_TEST = 4


@attrs.frozen(eq=False)
class OuterSplits:
    """The rows to learn from and the rows to test on, for each outer fold or a test table.

    Attributes:
        known: The table that the training rows are of.
        unseen: The table that the test rows are of; the same one, unless it is a test table.
        description: What is held out, such as "5 folds".
        notices: Where the splits differ from what was asked for.
    """

    known: Dataset
    unseen: Dataset
    splits: list[Split]
    description: str
    notices: list[Notice]

    @property
    def most_rows(self) -> int:
        """A split's cost: its most training rows, or four times its test rows if that is more."""
        return max(max(len(train), _TRAIN_TO_TEST * len(test)) for train, test in self.splits)


def outer_splits(data: Dataset, folds: Any, seed: int) -> OuterSplits:
    """The outer folds, from their number, a scikit-learn splitter, or pairs of row positions."""
    notices = []
    if isinstance(folds, numbers.Integral):
        if int(folds) < 2:
            raise OptionError(f"a held-out score needs at least 2 folds, not {folds}")
        splits = (_dealt if data.time is None else _forward)(data, int(folds), seed)
        description = count_of(len(splits), "fold")
        if data.row_groups is not None:
            description += " of whole groups"
        if data.time is not None:
            description += " that follow their training rows"
        if len(splits) < int(folds):
            notices.append(Notice(f"the table is too small for {folds} folds", "fewer_folds"))
    else:
        splits = _given(data, folds)
        description = count_of(len(splits), "given fold")
    purged = [_purge(data, split) for split in splits]
    if lost := sum(len(a.train) - len(b.train) for a, b in zip(splits, purged, strict=True)):
        what = "copies of held-out rows"
        if data.time is not None:
            what += ", or of their moment"
        text = f"{what} were kept out of training ({count_of(lost, 'row')} in all folds)"
        notices.append(Notice(text, "copies"))
    if not all(len(split.train) for split in purged):
        raise HeldOutError("a fold has no training rows besides copies of its held-out rows")
    return OuterSplits(data, data, purged, description, notices + _untrainable(data, purged))


def split_by_table(data: Dataset, source: Any, usable: Subset) -> OuterSplits:
    """One split, which learns from `data` and tests on a table with the same columns."""
    test = load_like(data, source)
    if test.n_rows == data.n_rows and (_sorted_hashes(test) == _sorted_hashes(data)).all():
        raise OptionError(f"every row of {test.name} is also in {data.name}; test on new rows")
    notices = list(test.notices)
    leaks = {"also in": are_copies_of(test, data, usable)}
    for name, how, rule in (
        ("row_groups", "of a group in", "share no group with"),
        ("time", "no later than the last of", "come after those of"),
    ):
        known, unseen = getattr(data, name), getattr(test, name)
        if known is not None and unseen is None:
            notices.append(Notice(f"the rows of {test.name} are taken to {rule} {data.name}", name))
        elif known is not None:
            leaks[how] = unseen <= known.max() if name == "time" else np.isin(unseen, known)
    is_new = np.ones(test.n_rows, bool)
    for how, leaking in leaks.items():
        if count := int((is_new & leaking).sum()):
            rows = f"{count_of(count, 'row')} of {test.name}"
            notices.append(Notice(f"not tested, being {how} {data.name}: {rows}", "not_tested"))
        is_new &= ~leaking
    if not is_new.any():
        why = " or ".join(how for how, leaking in leaks.items() if leaking.any())
        raise OptionError(f"every row of {test.name} is {why} {data.name}; test on new rows")
    split = Split(np.arange(data.n_rows), np.flatnonzero(is_new))
    # The test table may have brought more classes and categories, which come last.
    data = attrs.evolve(data, features=test.features, classes=test.classes)
    description = f"{count_of(len(split.test), 'row')} of {test.name}"
    return OuterSplits(data, attrs.evolve(test, metric=data.metric), [split], description, notices)


def _sorted_hashes(data: Dataset) -> Hashes:
    with_target = data.store.joined(DenseStore(data.y[:, None].astype(np.float64)), axis=1)
    return np.sort(hash_parts(with_target, 1)[0])


def _dealt(data: Dataset, n_folds: int, seed: int) -> list[Split]:
    units = units_of(data)
    if not units.any():
        raise HeldOutError("all the rows are in one group, so none can be held out")
    labels = data.y if data.classes else np.zeros(data.n_rows, np.intp)
    return splits_of(dealt(units, labels, min(n_folds, int(units.max()) + 1), seed))


def _forward(data: Dataset, n_folds: int, seed: int) -> list[Split]:
    assert data.time is not None
    if not (splits := forward(data.time, data.row_groups, n_folds, seed)):
        what = "moments" if data.row_groups is None else "moments and groups"
        raise HeldOutError(f"the rows are of too few {what} for any to be held out")
    return splits


def _given(data: Dataset, splitter: Any) -> list[Split]:
    splits = _ask(data, splitter, np.arange(data.n_rows))
    if data.time is not None and hasattr(splitter, "split") and _find_overlap(data, splits):
        # TimeSeriesSplit and its like take the order of the rows for that of time.
        splits = _ask(data, splitter, np.argsort(data.time, kind="stable"))
    if leak := _find_overlap(data, splits):
        raise OptionError(f"the given folds {leak}, which would inflate the held-out score")
    return splits


def _ask(data: Dataset, splitter: Any, rows: Ints) -> list[Split]:
    if isinstance(splitter, str) or not (
        hasattr(splitter, "split") or isinstance(splitter, Iterable)
    ):
        raise OptionTypeError(f"folds must be a whole number or a splitter, not {splitter!r}")
    splits = ask_splitter(splitter, data, data.outer_groups, rows, "folds")
    if not splits or not all(len(side) for split in splits for side in split):
        raise OptionError("each of the given folds needs training rows and test rows")
    return [Split(np.sort(train), np.sort(test)) for train, test in splits]


def _find_overlap(data: Dataset, splits: list[Split]) -> str | None:
    for split in splits:
        if np.isin(split.test, split.train).any():
            return "test on rows that they train on"
        if shared(data.row_groups, split).any():
            return "split a row group (a number of folds, or GroupKFold, does not)"
        if data.time is not None and data.time[split.train].max() > data.time[split.test].min():
            return "train on later rows (a number of folds, or TimeSeriesSplit, does not)"
    return None


def _purge(data: Dataset, split: Split) -> Split:
    """Take out of training the copies of test rows, and rows of a moment that is tested."""
    return Split(split.train[~(shared(data.copies, split) | shared(data.time, split))], split.test)


def _untrainable(data: Dataset, splits: list[Split]) -> list[Notice]:
    if not data.classes:
        return []
    lacking = np.zeros(len(data.classes), bool)
    for split in splits:
        trained, tested = (np.bincount(data.y[rows], minlength=len(lacking)) for rows in split)
        lacking |= (tested > 0) & (trained == 0)
    names = [data.classes[code] for code in np.flatnonzero(lacking)]
    if not names:
        return []
    return [Notice(f"in some fold, no training row has the class {listed(names)}", "rare_class")]
