"""`relevance`: counting where that is proof, and otherwise discoveries from a sample."""

import numbers
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from statesearch.analysis.assess.leaks.groupings import suspect_groupings
from statesearch.analysis.relevance.exact import Contingency, why_not_discrete
from statesearch.analysis.relevance.result import Relevance
from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import renumber, representatives
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.data.messages import setting
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import FeatureKey, Settings
from statesearch.errors import DataError, OptionError
from statesearch.evaluators.jit.switch import import_kernels
from statesearch.machine.cores import on_cores
from statesearch.machine.deadline import deadline
from statesearch.notices import Notice
from statesearch.output.waiting import waiting

_FEWEST_ROWS = 8
_MOST_CELLS, _MOST_ROWS = 3_000_000, (20_000, 100_000)  # The rows that are used, by the width.
_MOST_ERROR = 0.1  # Of a probability that has converged.
# A substitute is this correlated with its group's first feature, and adds this share of its chance.
_LEAST_LIKENESS, _LEAST_GAIN = 0.4, 0.15
_LARGEST_GROUP = 10
_TWINS = 0.9999


def relevance(
    data: Any,
    *,
    fdr: float = 0.1,
    required: Iterable[FeatureKey] = (),
    excluded: Iterable[FeatureKey] = (),
    exact: bool | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    max_seconds: float | None = None,
    progress: bool | None = None,
) -> Relevance:
    """Tell which features are needed, which only tell something, and how sure that is.

    Args:
        data: A `Dataset`, or anything that `load` takes.
        fdr: The share of false ones to allow, on average, among the strong features and the groups.
        required: Covariates. The question is what the other features add to them.
        excluded: Features to treat as if the table lacked them.
        exact: Take a small discrete table as the whole distribution, however it looks.
        seed: The seed of the random walk.
        n_jobs: The cores to use. By default, all.
        max_seconds: Answer after this many seconds, whether or not the walk has converged.
        progress: Show progress after two seconds.

    Raises:
        DataError: It cannot be taken as `exact`, or has too few independent rows.
        OutOfTimeError: `max_seconds` left no time for any answer.

    Examples:
        >>> relevance("monk-1")
        strong: a1, a2, a5
        weak: none
        irrelevant: a3, a4, a6
    """
    if not isinstance(fdr, numbers.Real) or not 0 < fdr < 1:
        raise OptionError(f"fdr must be a share between 0 and 1, such as 0.1, not {fdr!r}")
    keywords = {"seed": seed, "n_jobs": n_jobs, "max_seconds": max_seconds, "progress": progress}
    settings = Settings.from_keywords({"required": required, "excluded": excluded, **keywords})
    data = load(data)
    features = build_space(data.feature_names, settings).feature_map
    free = [position for (position,) in features.units]
    if not free:
        raise OptionError("every feature is required or excluded, so there is none to judge")
    if (kept := sorted([*free, *features.required])) != list(range(data.n_features)):
        data = data.take_features(kept)
    if data.weights is not None and not data.weights.all():
        data = data.take_rows(np.flatnonzero(data.weights))
    given = np.searchsorted(kept, features.required)
    shown = waiting("the relevance of each feature", shown=progress)
    with on_cores(n_jobs), deadline(max_seconds), shown:
        reason = why_not_discrete(data)
        table = None if reason else Contingency(data, tuple(given.tolist()))
        if exact and not (table and table.is_small):
            reason = reason or "it has too many features, for its rows, to try every subset"
            advice = f"leave out {setting('exact', True)}"
            raise DataError(f"{data.name} cannot be taken as exact: {reason}; {advice}")
        if table and ((exact := exact or table.is_whole()) or table.is_noiseless_sample()):
            return _counted(data, table, given, float(fdr), bool(exact))
        found = _sampled(data, np.searchsorted(kept, free), given, float(fdr), settings.seed)
        return _with_witnesses(found, data, table) if table else found


def _counted(data: Dataset, table: Contingency, given: Ints, fdr: float, exact: bool) -> Relevance:
    kinds: dict[str, Any] = {"strong": [], "weak": [], "irrelevant": [], "undecided": []}
    names, witnesses, probabilities = data.feature_names, {}, {}
    for feature in np.delete(np.arange(data.n_features), given).tolist():
        kind, others = table.classify(feature, exact)
        kinds[kind].append(names[feature])
        probabilities[names[feature]] = float(kind == "strong")
        if others is not None:
            witnesses[names[feature]] = table.witness(feature, others)
    kinds |= {"required": [names[at] for at in given], "probabilities": probabilities}
    return Relevance(target=data.target, witnesses=witnesses, fdr=fdr, exact=exact, **kinds)


def _with_witnesses(found: Relevance, data: Dataset, table: Contingency) -> Relevance:
    place, witnesses = data.feature_names.index, {}
    for name in (*found.strong, *found.weak):
        others = [*found.required, *(found.strong if name in found.strong else ())]
        witnesses[name] = table.witness(place(name), tuple(place(n) for n in others if n != name))
    return attrs.evolve(found, witnesses=witnesses)


def _sampled(data: Dataset, free: Ints, given: Ints, fdr: float, seed: int) -> Relevance:
    notices: list[Notice] = []
    posterior = import_kernels("statesearch.analysis.relevance.posterior").Posterior(
        _rows_to_use(data, notices), free, given
    )
    names = np.array(data.feature_names, object)
    if np.isin(posterior.shapes.owners, given).all():
        raise DataError(f"{data.name} has no feature that varies, so there is none to judge")
    posterior.settle()
    held, error = posterior.draws(seed)
    p_values = posterior.p_values(posterior.features[held.mean(axis=0) > 0.95])
    found = _discoveries(held, *posterior.shapes.likeness(posterior.features), fdr)
    if (count := posterior.shapes.n_examined) < len(free):
        text = f"only the {count:,} features that follow the target most closely were examined"
        notices.append(Notice(text, "screened"))
    if error > _MOST_ERROR:
        text = f"the walk has not converged: a probability may be off by {min(2 * error, 1):.1f}"
        notices.append(Notice(f"{text}, so compare another {setting('seed')}", "not converged"))
    chances = np.zeros(data.n_features)
    chances[posterior.features] = held.mean(axis=0)
    lists = [posterior.features[members] for _, members in found]
    rest = np.setdiff1d(free, np.concatenate([free[:0], *lists]))
    return Relevance(
        target=data.target,
        strong=names[sorted(each[0] for each in lists if len(each) == 1)].tolist(),
        groups=[names[each].tolist() for each in lists if len(each) > 1],
        weak=names[rest[p_values[rest] < fdr / 2]].tolist(),
        undecided=names[rest[p_values[rest] >= fdr / 2]].tolist(),
        required=names[given].tolist(),
        probabilities=dict(zip(names[free], chances[free].tolist(), strict=True)),
        group_probabilities=[chance for chance, members in found if len(members) > 1],
        fdr=fdr,
        converged=error <= _MOST_ERROR,
        notices=tuple(notices),
    )


def _discoveries(
    held: Mask, best_match: Floats, worst_match: Floats, fdr: float
) -> list[tuple[float, list[int]]]:
    """The surest features and groups, with their chances, while their mean doubt is within `fdr`.

    Each feature in turn is joined by those that stand in for it in the draws that lack it.
    """
    chances, is_free, found = held.mean(axis=0), np.ones(held.shape[1], bool), []
    for first in np.argsort(-chances, kind="stable")[: np.count_nonzero(chances > 0.02)].tolist():
        if not is_free[first]:
            continue
        # No table can tell twins apart, however the walk shares its time between them.
        twins = np.flatnonzero(is_free & (worst_match[first] > _TWINS))
        members = list(dict.fromkeys([first, *twins.tolist()]))
        others = np.flatnonzero(is_free & (best_match[first] > _LEAST_LIKENESS))
        while len(others) and len(members) < _LARGEST_GROUP:
            gains = held[np.ix_(~held[:, members].any(axis=1), others)].sum(axis=0) / len(held)
            if gains.max() < _LEAST_GAIN * chances[first]:
                break
            members.append(int(others[gains.argmax()]))
        if (chance := float(held[:, members].any(axis=1).mean())) > 0.5:
            is_free[members] = False
            found.append((chance, members))
    found.sort(key=lambda each: -each[0])
    doubts = np.cumsum([1 - chance for chance, _ in found])
    return found[: np.count_nonzero(doubts <= fdr * np.arange(1, len(found) + 1))]


def _rows_to_use(data: Dataset, notices: list[Notice]) -> Dataset:
    """Not too many, in time order, with all that ties them together as their groups."""
    if data.n_rows > (most := int(np.clip(_MOST_CELLS // data.n_features, *_MOST_ROWS))):
        # The classes take turns, so that a rare one keeps all its rows.
        rows = np.random.default_rng(0).permutation(data.n_rows)
        if data.classes:
            rows = rows[np.argsort(data.y[rows], kind="stable")]
            turns = np.arange(len(rows)) - np.searchsorted(data.y[rows], data.y[rows])
            rows = rows[np.argsort(turns, kind="stable")]
        notices.append(Notice(f"judged on {most:,} of the {data.n_rows:,} rows", "sampled"))
        data = data.take_rows(np.sort(rows[:most]))
    for grouping in suspect_groupings(data):
        if grouping.is_plain:
            notices.append(Notice(f"{grouping.cause}, which was allowed for", "dependent rows"))
            data = grouping.data
            break
        doubt = "If they depend on each other, too much was discovered"
        notices.append(Notice(f"{grouping.cause}. {doubt}: {grouping.advice}", "doubtful"))
    if data.time is not None:
        data = data.take_rows(np.argsort(data.time, kind="stable"))
    codes = data.outer_groups
    if codes is not None and (data.y == data.y[representatives(codes)][codes]).all():
        data = _means_of_groups(data, codes)
    if data.n_rows < _FEWEST_ROWS or not np.ptp(data.y):
        raise DataError(
            f"{data.name} has too few rows to tell relevance: it takes {_FEWEST_ROWS} independent "
            f"ones whose targets differ, and there are {data.n_rows}. If they are all that can "
            f"occur, give {setting('exact', True)}"
        )
    return data


def _means_of_groups(data: Dataset, codes: Ints) -> Dataset:
    """Where each group has one target, it is one observation. A category takes its first value."""
    from statesearch.analysis.relevance.noise import sums_of

    firsts = representatives(codes := renumber(codes))
    firsts, sums = firsts[order := np.argsort(firsts)], sums_of(codes).T[order]
    X, means = data.store.matrix, data.take_rows(firsts)
    if data.store.is_sparse:
        X = (sums / sums.sum(axis=1)[:, None]) @ X if not data.categorical.any() else means.store
    else:
        with np.errstate(invalid="ignore"):
            X = np.where(data.categorical, means.X, sums @ np.nan_to_num(X) / (sums @ (X == X)))
    weights = None if data.weights is None else sums @ data.weights / sums.sum(axis=1)
    return attrs.evolve(means, X=X, weights=weights, row_groups=None, copies=None, given=None)
