"""Discoveries from a sample: which rows to use, and which features to report."""

from typing import Any

import attrs
import numpy as np

from statesearch.analysis.assess.leaks.groupings import suspect_groupings
from statesearch.analysis.assess.leaks.stricter_folds import find_collapse
from statesearch.analysis.relevance.noise import sums_of
from statesearch.analysis.relevance.posterior import Posterior
from statesearch.analysis.relevance.result import Relevance
from statesearch.arrays import Floats, Ints, Mask
from statesearch.core.subset import Subset
from statesearch.data.codes import first_rows, renumber, representatives
from statesearch.data.dataset import Dataset
from statesearch.data.messages import setting
from statesearch.errors import DataError
from statesearch.evaluators.trees import ExtraTrees
from statesearch.machine.deadline import deadline, seconds_left
from statesearch.notices import Notice

_FEWEST_ROWS = 8
_MOST_CELLS, _MOST_ROWS = 3_000_000, (20_000, 100_000)  # The rows that are used, by the width.
_MOST_ERROR = 0.1  # Of a probability that has converged.
# A substitute is this correlated with its group's first feature, and adds this share of its chance.
_LEAST_LIKENESS, _LEAST_GAIN = 0.4, 0.13
_LARGEST_GROUP = 10
_TWINS = 0.9999


def discover(data: Dataset, required: Ints, fdr: float, seed: int) -> Relevance:
    notices: list[Notice] = []
    names, free = np.array(data.feature_names, object), np.delete(range(data.n_features), required)
    data = _sample(data, notices)
    suspects = list(suspect_groupings(data))
    if plain := [each for each in suspects if each.is_plain]:
        notices.append(Notice(f"{plain[0].cause}, which was allowed for", "dependent rows"))
    posterior = Posterior(_as_observations(plain[0].data if plain else data), free, required)
    with deadline(seconds_left() / 2):
        posterior.settle()
    is_weak = posterior.p_values() < fdr / 2
    held, error = posterior.draws(seed)
    found = _surest(held, *posterior.shapes.likeness(posterior.features), fdr)
    lists = [posterior.features[members] for _, members in found]
    if suspects and not plain and seconds_left():
        firsts = Subset(each[0] for each in lists)
        if collapse := find_collapse(data, firsts, ExtraTrees(trees=15), None, 0):
            notices.append(collapse.doubt)
    if (count := posterior.shapes.n_examined) < len(free):
        text = f"only the {count:,} features that follow the target most closely were examined"
        notices.append(Notice(text, "screened"))
    if error > _MOST_ERROR:
        text = f"the walk has not converged: a probability may be off by {min(2 * error, 1):.1f}"
        notices.append(Notice(f"{text}, so compare another {setting('seed')}", "not converged"))
    chances = np.zeros(data.n_features)
    chances[posterior.features] = _probability(held)
    rest = np.setdiff1d(free, np.concatenate([free[:0], *lists]))
    return Relevance(
        target=data.target,
        strong=names[sorted(each[0] for each in lists if len(each) == 1)].tolist(),
        groups=[names[each].tolist() for each in lists if len(each) > 1],
        weak=names[rest[is_weak[rest]]].tolist(),
        undecided=names[rest[~is_weak[rest]]].tolist(),
        required=names[required].tolist(),
        probabilities=dict(zip(names[free], chances[free].tolist(), strict=True)),
        group_probabilities=[chance for chance, members in found if len(members) > 1],
        fdr=fdr,
        converged=error <= _MOST_ERROR,
        notices=tuple(notices),
    )


def _probability(held: Any) -> Any:
    """The share of the draws, at two thirds of its odds: on planted effects it proves too high."""
    share = held.mean(axis=0)
    return share / (share + 1.5 * (1 - share))


def _surest(
    held: Mask, best_match: Floats, worst_match: Floats, fdr: float
) -> list[tuple[float, list[int]]]:
    """Features and groups, with their chances, for as long as their mean doubt is within `fdr`.

    Each feature in turn is joined by those that stand in for it in the draws that lack it.
    """
    chances, is_free, found = held.mean(axis=0), np.ones(held.shape[1], bool), []
    draws = held.astype(np.float32)
    for first in np.argsort(-chances, kind="stable")[: np.count_nonzero(chances > 0.02)].tolist():
        if not is_free[first]:
            continue
        # No table can tell twins apart, however the walk shares its time between them.
        twins = np.flatnonzero(is_free & (worst_match[first] > _TWINS))
        members = list(dict.fromkeys([first, *twins.tolist()]))
        is_alike = is_free & (best_match[first] > _LEAST_LIKENESS)
        while len(members) < _LARGEST_GROUP:
            gains = ~held[:, members].any(axis=1) @ draws * is_alike / len(held)
            if gains.max() < _LEAST_GAIN * chances[first]:
                break
            members.append(int(gains.argmax()))
        # More features are likelier to hold a needed one by chance, so they need higher odds.
        chance = float(_probability(held[:, members].any(axis=1)))
        if chance > (1 - chance) * 0.45 * len(members) ** 0.5:
            is_free[members] = False
            found.append((chance, members))
    found.sort(key=lambda each: -each[0])
    doubts = np.cumsum([1 - chance for chance, _ in found])
    return found[: np.count_nonzero(doubts <= fdr * np.arange(1, len(found) + 1))]


def _sample(data: Dataset, notices: list[Notice]) -> Dataset:
    """Not too many rows. The classes take turns, so that a rare one keeps all of its own."""
    if data.n_rows <= (most := int(np.clip(_MOST_CELLS // data.n_features, *_MOST_ROWS))):
        return data
    rows = np.random.default_rng(0).permutation(data.n_rows)
    if data.classes:
        rows = rows[np.argsort(data.y[rows], kind="stable")]
        turns = np.arange(len(rows)) - np.searchsorted(data.y[rows], data.y[rows])
        rows = rows[np.argsort(turns, kind="stable")]
    notices.append(Notice(f"judged on {most:,} of the {data.n_rows:,} rows", "sampled"))
    return data.take_rows(np.sort(rows[:most]))


def _as_observations(data: Dataset) -> Dataset:
    """The rows in time order. Where each group has one target, it becomes one row."""
    if data.time is not None:
        data = data.take_rows(np.argsort(data.time, kind="stable"))
    codes = data.outer_groups
    if codes is not None and (data.y == data.y[first_rows(codes)]).all():
        data = _means_of_groups(data, renumber(first_rows(codes)))
    if data.n_rows < _FEWEST_ROWS or not np.ptp(data.y):
        raise DataError(
            f"{data.name} has too few rows to tell relevance: it takes {_FEWEST_ROWS} independent "
            f"ones whose targets differ, and there are {data.n_rows}. If they are all that can "
            f"occur, give {setting('exact', True)}"
        )
    return data


def _means_of_groups(data: Dataset, codes: Ints) -> Dataset:
    """A category takes its first value, and a number the mean of those that are not missing."""
    firsts = data.take_rows(representatives(codes))
    means = sums_of(codes, 1 / np.bincount(codes)[codes]).T
    if data.store.is_sparse:
        X = (means @ data.store.matrix) * ~data.categorical + firsts.store.matrix * data.categorical
    else:
        with np.errstate(invalid="ignore"):
            X = means @ np.nan_to_num(data.X) / (means @ ~np.isnan(data.X))
        X = np.where(data.categorical, firsts.X, X)
    weights = None if data.weights is None else means @ data.weights
    return attrs.evolve(firsts, X=X, weights=weights, row_groups=None, copies=None, given=None)
