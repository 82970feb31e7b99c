"""The filters' plain twins: what each computes, written for reading and not for speed."""

import itertools
import math
from collections import Counter

import numpy as np


def entropy_of(*columns):
    counts = Counter(zip(*columns, strict=True)).values()
    return -math.fsum(c / len(columns[0]) * math.log2(c / len(columns[0])) for c in counts)


def mdl_cuts(values, y):
    """Fayyad and Irani's cuts, each given by the last value below it."""
    n, candidates = len(y), np.unique(values)[:-1]
    if not len(candidates):
        return []

    def left_over(cut):
        sides = y[values <= cut], y[values > cut]
        return round(sum(len(side) / n * entropy_of(side) for side in sides), 11)

    cut = min(candidates, key=left_over)
    low = values <= cut
    whole, below, above = (len(set(part)) * entropy_of(part) for part in (y, y[low], y[~low]))
    cost = math.log2(len(candidates)) + math.log2(3 ** len(set(y)) - 2) - (whole - below - above)
    if entropy_of(y) - left_over(cut) <= cost / n + 1e-10:
        return []
    return [*mdl_cuts(values[low], y[low]), cut, *mdl_cuts(values[~low], y[~low])]


def equal_frequency(values, bins):
    middle_ranks = [2 * (values < v).sum() + (values == v).sum() for v in values]
    return np.array([rank * bins // (2 * len(values)) for rank in middle_ranks])


def classes_of(data, evaluator):
    return data.y if data.classes else equal_frequency(data.y, evaluator.target_bins)


def cut_columns(data, evaluator):
    y, columns = classes_of(data, evaluator), []
    for feature, column in zip(data.features, data.X.T, strict=True):
        known = ~np.isnan(column)
        values, codes = column[known], np.full(len(y), -1)
        if feature.kind == "categorical" or not len(values):
            codes[known] = values
        elif evaluator.cut == "mdl":
            codes[known] = np.searchsorted(mdl_cuts(values, y[known]), values)
        elif evaluator.cut == "frequency":
            codes[known] = equal_frequency(values, evaluator.bins)
        else:
            edges = np.arange(1, evaluator.bins) / evaluator.bins + 1e-10
            codes[known] = np.searchsorted(edges * np.ptp(values), values - values.min())
        columns.append(codes)
    return columns


def consistency(columns, y):
    cells = {}
    for *cell, label in zip(*columns, y, strict=True):
        cells.setdefault(tuple(cell), Counter())[label] += 1
    return sum(max(counts.values()) for counts in cells.values()) / len(y)


def entropy(columns, y):
    return (entropy_of(*columns) + entropy_of(y) - entropy_of(*columns, y)) / entropy_of(y)


def cfs(columns, y):
    def uncertainty(a, b):
        apart = entropy_of(a) + entropy_of(b)
        return 2 * (apart - entropy_of(a, b)) / apart if apart else 0.0

    redundancy = sum(uncertainty(a, b) for a, b in itertools.combinations(columns, 2))
    return sum(uncertainty(a, y) for a in columns) / math.sqrt(len(columns) + 2 * redundancy)


def numeric_matrix(data, subset):
    blocks = []
    for position in subset:
        column = data.X[:, position]
        if data.categorical[position]:
            column = np.nan_to_num(column, nan=-1)
            blocks += [column == level for level in np.unique(column)[1:]]
        else:
            blocks.append(np.nan_to_num(column, nan=np.nanmean(column)))
    return np.column_stack(blocks).astype(float)


def distance(X, y, measure):
    """Without regularisation, so for covariances of full rank."""
    groups = [X[y == label] for label in np.unique(y)]
    within = sum((g - g.mean(axis=0)).T @ (g - g.mean(axis=0)) for g in groups)
    if measure == "scatter":
        total = (X - X.mean(axis=0)).T @ (X - X.mean(axis=0))
        return np.trace(np.linalg.solve(within, total - within))

    def between(a, b):
        apart = a.mean(axis=0) - b.mean(axis=0)
        if measure == "mahalanobis":
            return math.sqrt(apart @ np.linalg.solve(within / (len(X) - len(groups)), apart))
        own = [np.atleast_2d(np.cov(rows.T)) for rows in (a, b)]
        both = sum(own) / 2
        spread = np.linalg.slogdet(both)[1] - sum(np.linalg.slogdet(c)[1] for c in own) / 2
        return apart @ np.linalg.solve(both, apart) / 8 + spread / 2

    pairs = list(itertools.combinations(groups, 2))
    weights = [len(a) * len(b) for a, b in pairs]
    return np.average([between(a, b) for a, b in pairs], weights=weights)


def information(a, b):
    return entropy_of(a) + entropy_of(b) - entropy_of(a, b)


def mrmr(columns, y):
    redundancy = sum(information(a, b) for a, b in itertools.combinations(columns, 2))
    return sum(information(a, y) for a in columns) - redundancy / max(len(columns) - 1, 1)


def relieff(data, y, k):
    """Kononenko's weights, for a table in which no two distances from a row are equal."""

    def difference(feature, a, b):
        column = data.X[:, feature]
        if data.categorical[feature]:
            return float(not np.array_equal(column[a], column[b], equal_nan=True))
        column = np.nan_to_num(column, nan=np.nanmean(column))
        return abs(column[a] - column[b]) / (np.ptp(column) or 1)

    rows, weights = range(len(y)), np.zeros(data.n_features)
    for row in rows:
        apart = [np.array([difference(f, row, b) for f in range(data.n_features)]) for b in rows]
        for label in set(y):
            near = sorted((apart[b] for b in rows if y[b] == label and b != row), key=sum)[:k]
            share = -1 if label == y[row] else np.mean(y == label) / np.mean(y != y[row])
            weights += share * np.mean(near or [0], axis=0) / len(y)
    return weights
