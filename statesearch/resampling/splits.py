"""Which rows are held out, so that no group, copy or later row reaches the training side."""

import numbers
import warnings
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.core.subset import Subset
from statesearch.data import dependence
from statesearch.data.dataset import Dataset
from statesearch.data.messages import counted, listed
from statesearch.errors import HeldOutError, OptionError, OptionTypeError
from statesearch.resampling.folds import Split, dealt, forward, splits_of

Rows = NDArray[np.intp]


@attrs.frozen(eq=False)
class Plan:
    """Splits of a table's rows.

    Attributes:
        description: What is held out, such as "5 folds".
        notices: Where the splits differ from what was asked for.
    """

    data: Dataset
    splits: list[Split]
    description: str
    notices: list[str]


def plan_folds(data: Dataset, folds: Any, seed: int) -> Plan:
    """The outer folds, from their number, a scikit-learn splitter, or pairs of row positions."""
    if isinstance(folds, numbers.Integral):
        if int(folds) < 2:
            raise OptionError(f"a held-out score needs at least 2 folds, not {folds}")
        if data.time is None:
            splits, how = _dealt(data, int(folds), seed), " of whole groups"
        else:
            splits, how = _forward(data, int(folds), seed), " that follow their training rows"
        description = counted(len(splits), "fold") + how * _is_ordered_or_grouped(data)
        notices = [f"the table is too small for {folds} folds"] * (len(splits) < int(folds))
    else:
        splits, notices = _given(data, folds), []
        description = counted(len(splits), "given fold")
    purged = [_purge(data, split) for split in splits]
    if lost := sum(len(a.train) - len(b.train) for a, b in zip(splits, purged, strict=True)):
        what = "copies of held-out rows" + ", or of their moment" * (data.time is not None)
        notices.append(f"{what} were kept out of training ({counted(lost, 'row')} in all folds)")
    if not all(len(split.train) for split in purged):
        raise HeldOutError("a fold has no training rows besides copies of its held-out rows")
    return Plan(data, purged, description, notices + _untrainable_classes(data, purged))


def with_copies_among(data: Dataset, usable: Subset) -> Dataset:
    """Rows that differ only in excluded features are copies to every subset."""
    if len(usable) == data.n_features:
        return data
    copies = dependence.find_copies(data.X[:, list(usable)], ~data.categorical[list(usable)])
    return attrs.evolve(data, copies=dependence.join(data.copies, copies))


def plan_test(data: Dataset, source: Any, usable: Subset) -> Plan:
    """One split of `data` and a test table together, whose columns are matched by name."""
    from statesearch.data.matching import load_like

    test = load_like(data, source)
    both = Dataset(
        X=np.concatenate([data.X, test.X]),
        y=np.concatenate([data.y, test.y]),
        features=test.features,
        classes=test.classes,
        target=data.target,
        metric=data.metric,
        row_groups=_both(data.row_groups, test.row_groups),
    )
    both = with_copies_among(both, usable)
    known, held = np.arange(data.n_rows), np.arange(data.n_rows, both.n_rows)
    notices = list(test.notices)
    leaks: dict[str, NDArray[np.bool_]] = {}
    if both.copies is not None:
        leaks["also in"] = np.isin(both.copies[held], both.copies[known])
    if data.row_groups is not None and test.row_groups is not None:
        leaks["of a group in"] = np.isin(test.row_groups, data.row_groups)
    elif data.time is not None and test.time is not None:
        leaks["no later than the last of"] = test.time <= data.time.max()
    elif _is_ordered_or_grouped(data):
        rule = "share no group with" if data.time is None else "come after those of"
        notices.append(f"the rows of {test.name} are taken to {rule} {data.name}")
    is_new = np.ones(test.n_rows, bool)
    for how, leaking in leaks.items():
        if count := int((is_new & leaking).sum()):
            rows = f"{counted(count, 'row')} of {test.name}"
            notices.append(f"not tested, being {how} {data.name}: {rows}")
        is_new &= ~leaking
    if not len(held := held[is_new]):
        why = " or ".join(how for how, leaking in leaks.items() if leaking.any())
        raise OptionError(f"every row of {test.name} is {why} {data.name}; test on new rows")
    description = f"{counted(len(held), 'row')} of {test.name}"
    return Plan(both, [Split(known, held)], description, notices)


def _both(first: Rows | None, second: Rows | None) -> Rows | None:
    return None if first is None or second is None else np.concatenate([first, second])


def independent_units(data: Dataset) -> Rows:
    """A code for each row, shared by those that are held out together."""
    return np.arange(data.n_rows) if data.outer_groups is None else data.outer_groups


def _is_ordered_or_grouped(data: Dataset) -> bool:
    return data.time is not None or data.row_groups is not None


def _dealt(data: Dataset, n_folds: int, seed: int) -> list[Split]:
    units = independent_units(data)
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
    rows = np.arange(data.n_rows)
    splits = _ask(data, splitter, rows)
    if data.time is not None and hasattr(splitter, "split") and _find_leak(data, splits):
        # TimeSeriesSplit and its like take the order of the rows for that of time.
        splits = _ask(data, splitter, np.argsort(data.time, kind="stable"))
    if leak := _find_leak(data, splits):
        raise OptionError(f"the given folds {leak}, which would inflate the held-out score")
    return splits


def _ask(data: Dataset, splitter: Any, rows: Rows) -> list[Split]:
    if isinstance(splitter, str) or not (
        hasattr(splitter, "split") or isinstance(splitter, Iterable)
    ):
        raise OptionTypeError(f"folds must be a whole number or a splitter, not {splitter!r}")
    groups = None if data.outer_groups is None else data.outer_groups[rows]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            if hasattr(splitter, "split"):
                splitter = splitter.split(data.X[rows], data.y[rows], groups)
            pairs = [(np.asarray(train), np.asarray(test)) for train, test in splitter]
            if not pairs or not all(len(side) for pair in pairs for side in pair):
                raise ValueError("each fold needs training rows and test rows")
            return [Split(np.sort(rows[train]), np.sort(rows[test])) for train, test in pairs]
    except (ValueError, TypeError, IndexError) as error:
        advice = "; give load its row_groups" * (groups is None and "groups" in str(error))
        raise OptionError(f"the given folds cannot split {data.name}: {error}{advice}") from error


def _find_leak(data: Dataset, splits: list[Split]) -> str | None:
    groups, time = data.row_groups, data.time
    for train, test in splits:
        if np.isin(test, train).any():
            return "test on rows that they train on"
        if groups is not None and np.isin(groups[test], groups[train]).any():
            return "split a row group (a number of folds, or GroupKFold, does not)"
        if time is not None and time[train].max() > time[test].min():
            return "train on later rows (a number of folds, or TimeSeriesSplit, does not)"
    return None


def _purge(data: Dataset, split: Split) -> Split:
    """Take out of training the copies of test rows, and rows of a moment that is tested."""
    train, test = split
    for codes in (data.copies, data.time):
        if codes is not None:
            train = train[~np.isin(codes[train], codes[test])]
    return Split(train, test)


def _untrainable_classes(data: Dataset, splits: list[Split]) -> list[str]:
    if not data.classes:
        return []
    unseen = {code for train, test in splits for code in np.setdiff1d(data.y[test], data.y[train])}
    names = [data.classes[code] for code in sorted(unseen)]
    return [f"in some fold, no training row has the class {listed(names)}"] if names else []
