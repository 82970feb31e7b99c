"""Rows divided into training and test rows: one such split, and the ways to make them."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset


class Split(NamedTuple):
    """The positions of one fold's training rows and test rows."""

    train: Ints
    test: Ints


def units_of(data: Dataset) -> Ints:
    """A code from 0 for each row, shared by those that are held out together."""
    return np.arange(data.n_rows) if data.outer_groups is None else data.outer_groups


def splits_of(fold: Ints) -> list[Split]:
    """A split for each fold that holds a row."""
    held = (fold == at for at in np.flatnonzero(np.bincount(fold)))
    return [Split(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held]


class LeaveOneOut(Sequence[Split]):
    """A split for each row, or each group of rows. They are many, so each is made on demand.

    Attributes:
        units: For each row, the number of the split that tests it.
    """

    def __init__(self, units: Ints) -> None:
        self.units = units
        self._length = int(units.max()) + 1

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Split:  # type: ignore[override]
        held = self.units == range(self._length)[index]
        return Split(np.flatnonzero(~held), np.flatnonzero(held))


def in_blocks(n_rows: int, n_folds: int, seed: int | None = None) -> Ints:
    """Each row's fold under scikit-learn's `KFold`, which shuffles if there is a seed."""
    fold = np.repeat(np.arange(n_folds), np.bincount(np.arange(n_rows) % n_folds))
    if seed is not None:
        fold[_shuffled(n_rows, seed)] = fold.copy()
    return fold


def by_class(y: Ints, n_folds: int, seed: int | None = None) -> Ints:
    """Each row's fold under `StratifiedKFold`: a block of each class, unless there is a seed."""
    classes, first, sizes = np.unique(y, return_index=True, return_counts=True)
    fold = np.empty(len(y), np.intp)
    dealt, shuffle = 0, np.asarray if seed is None else np.random.RandomState(seed).permutation
    for at in np.argsort(first):
        fold[y == classes[at]] = shuffle(np.sort(np.arange(dealt, dealt + sizes[at]) % n_folds))
        dealt += sizes[at]
    return fold


def by_group(groups: Ints, n_folds: int) -> Ints:
    """Each row's fold under `GroupKFold`: the largest group left joins the smallest fold."""
    sizes = np.bincount(groups)
    fold_of = np.empty(len(sizes), np.intp)
    loads = [(0, fold) for fold in range(n_folds)]
    for group in np.argsort(sizes, kind="stable")[::-1].tolist():
        load, fold = loads[0]
        fold_of[group] = fold
        heapq.heapreplace(loads, (load + int(sizes[group]), fold))
    return fold_of[groups]


def by_group_and_class(groups: Ints, y: Ints, n_folds: int) -> Ints:
    """Each row's fold under `StratifiedGroupKFold`.

    The group of the least even classes goes first, each to the fold that leaves the classes most
    evenly spread. Near ties turn on rounding, so the arithmetic is in scikit-learn's order.
    """
    _, y, totals = np.unique(y, return_inverse=True, return_counts=True)
    counts = np.zeros((groups.max() + 1, len(totals)))
    np.add.at(counts, (groups, y), 1)
    held, sizes = np.zeros((n_folds, len(totals))), [0.0] * n_folds
    joining = np.eye(n_folds)[:, :, None]
    fold_of = np.empty(len(counts), np.intp)
    total = np.add.reduce
    for group in np.argsort(-counts.std(axis=1), kind="stable").tolist():
        # For each fold that the group might join, each fold's share of each class.
        shares = (held + joining * counts[group]) / totals
        shares -= total(shares, axis=1, keepdims=True) / n_folds
        spreads = total(np.sqrt(total(shares * shares, axis=1) / n_folds), axis=1) / len(totals)
        best, least = 0, np.inf
        for fold, spread in enumerate(spreads.tolist()):
            if spread < least or (
                spread - least <= 1e-8 + 1e-5 * least and sizes[fold] < sizes[best]
            ):
                best, least = fold, spread
        fold_of[group] = best
        held[best] += counts[group]
        sizes[best] += sum(counts[group].tolist())
    return fold_of[groups]


def dealt(groups: Ints, labels: Ints, n_folds: int, seed: int) -> Ints:
    """Each row's fold, when groups are shuffled and then dealt, the largest first.

    Each goes to the fold that has least of the group's commonest label.
    """
    sizes, n_labels = np.bincount(groups), int(labels.max()) + 1
    pairs, counts = np.unique(groups * n_labels + labels, return_counts=True)
    ranks = np.zeros(len(sizes), np.intp)
    np.maximum.at(ranks, pairs // n_labels, counts * n_labels + pairs % n_labels)
    commonest = ranks % n_labels
    kinds = (sizes.max() - sizes) * n_labels + commonest
    order = np.argsort(kinds * len(sizes) + _shuffled(len(sizes), seed))

    loads, totals = np.zeros((n_labels, n_folds), np.intp), np.zeros(n_folds, np.intp)
    fold_of = np.empty(len(sizes), np.intp)
    for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        load, size = loads[commonest[alike[0]]], sizes[alike[0]]
        while len(alike):
            turns = np.lexsort((totals, load))
            # Once the folds are within one group of each other, they simply take turns.
            n_dealt = len(alike) if np.ptp(load) < size else 1
            fold_of[alike[:n_dealt]] = folds = turns[np.arange(n_dealt) % n_folds]
            added = size * np.bincount(folds, minlength=n_folds)
            load += added
            totals += added
            alike = alike[n_dealt:]
    return fold_of[groups]


def forward(time: Floats, groups: Ints | None, n_folds: int, seed: int) -> list[Split]:
    """Cut time into blocks that split no moment, and test each on what came before it.

    Of the groups that have rows on both sides, half are tested and half are trained on, and the
    halves change places from fold to fold.
    """
    blocks = np.searchsorted(np.sort(time), time) * (n_folds + 1) // len(time)
    splits = []
    for at in np.unique(blocks)[1:]:
        train, test = np.flatnonzero(blocks < at), np.flatnonzero(blocks == at)
        if groups is not None:
            shared = np.intersect1d(groups[train], groups[test])
            shared = shared[_shuffled(len(shared), seed)]
            train = train[~np.isin(groups[train], shared[at % 2 :: 2])]
            test = test[~np.isin(groups[test], shared[1 - at % 2 :: 2])]
        if len(train) and len(test):
            splits.append(Split(train, test))
    return splits


def sample(rows: Ints, most: int, seed: int) -> Ints:
    """At most this many of the rows, drawn at random and left in their order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, replace=False))]


def _shuffled(length: int, seed: int) -> Ints:
    # RandomState, unlike Generator, gives the same stream in every version of NumPy.
    return np.random.RandomState(seed % 2**32).permutation(length)
