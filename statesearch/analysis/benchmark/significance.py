"""Ranks and tests of methods over tables, as Demšar 2006 and Benavoli et al. 2016 advise.

Each function takes scores as tables by methods. NaN is a failure, which loses to every score.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statesearch.arrays import Floats

LEVEL = 0.05
# With five tables, a method that wins on all of them still has a two-sided p of 0.06.
FEWEST_TABLES = 6
_DIGITS = 12  # Means that differ only by rounding are ties.
_MOST_ENUMERATED = 13  # Tables, as in SciPy.


class Friedman(NamedTuple):
    """Friedman's test that all methods rank alike, corrected for ties."""

    statistic: float
    p_value: float


class PairTest(NamedTuple):
    """Wilcoxon's signed-rank test of two methods, of which `better` has the better mean rank.

    Attributes:
        wins: The tables on which `better` scores higher.
        losses: Those on which `worse` does.
        adjusted_p_value: After Holm's correction for testing all pairs.
    """

    better: str
    worse: str
    wins: int
    losses: int
    p_value: float
    adjusted_p_value: float


def ranks_by_table(scores: Floats) -> Floats:
    """1 is the best, and equal scores share the mean of their ranks."""
    from scipy import stats

    return np.asarray(stats.rankdata(-_comparable(scores), axis=1))


def friedman(scores: Floats) -> Friedman:
    from scipy import stats

    ranks = ranks_by_table(scores)
    if not np.ptp(ranks):
        return Friedman(0.0, 1.0)
    return Friedman(*map(float, stats.friedmanchisquare(*ranks.T)))


def pairwise(scores: Floats, names: Sequence[str]) -> list[PairTest]:
    """Every pair, in the order of the mean ranks."""
    order = np.argsort(ranks_by_table(scores).mean(axis=0), kind="stable")
    pairs, scores = list(itertools.combinations(order, 2)), _comparable(scores)
    leads = [np.round(scores[:, first] - scores[:, second], _DIGITS) for first, second in pairs]
    p_values = [_wilcoxon(lead) for lead in leads]
    tests = zip(pairs, leads, p_values, holm(p_values), strict=True)
    return [
        PairTest(names[first], names[second], int(sum(lead > 0)), int(sum(lead < 0)), p, adjusted)
        for (first, second), lead, p, adjusted in tests
    ]


def _wilcoxon(leads: Floats) -> float:
    from scipy import stats

    if not leads.any():
        return 1.0
    if len(leads) > _MOST_ENUMERATED:
        return float(stats.wilcoxon(leads).pvalue)
    # SciPy gives the same, but with ties it ranks each pattern of signs again: a second a pair.
    leads = leads[leads != 0]
    ranks = stats.rankdata(np.abs(leads))
    signs = np.array(list(itertools.product([-1, 1], repeat=len(leads))))
    return float(np.mean(np.abs(signs @ ranks) >= abs(np.sign(leads) @ ranks)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


def cliques(ranked: Sequence[str], differing: set[tuple[str, str]]) -> list[list[str]]:
    """The longest runs of neighbouring methods in which no (better, worse) pair differs."""
    found, furthest = [], 0
    for start in range(len(ranked)):
        end = len(ranked)
        while not differing.isdisjoint(itertools.combinations(ranked[start:end], 2)):
            end -= 1
        if end > max(furthest, start + 1):
            found.append(list(ranked[start:end]))
        furthest = max(furthest, end)
    return found


def _comparable(scores: Floats) -> Floats:
    """A failure lies further below the lowest score than any two scores lie apart."""
    known = scores[np.isfinite(scores)]
    floor = known.min(initial=0) - 2 * np.abs(known).max(initial=0) - 1
    return np.asarray(np.where(np.isfinite(scores), scores, floor).round(_DIGITS), np.float64)
