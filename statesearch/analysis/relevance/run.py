"""`relevance`: counting where that is proof, and otherwise discoveries from a sample."""

import numbers
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from statesearch.analysis.relevance.exact import Contingency, why_not_discrete
from statesearch.analysis.relevance.result import Relevance
from statesearch.arrays import Ints
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.data.messages import setting
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import FeatureKey, Settings
from statesearch.errors import DataError, OptionError
from statesearch.evaluators.jit.switch import import_kernels
from statesearch.machine.cores import on_cores
from statesearch.machine.deadline import deadline
from statesearch.output.waiting import waiting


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
        discover = import_kernels("statesearch.analysis.relevance.discoveries").discover
        found: Relevance = discover(data, given, float(fdr), settings.seed)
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
