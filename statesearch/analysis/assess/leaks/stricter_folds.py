"""Whether a subset's score survives folds that keep apart the rows which seem to be related.

Such folds also make an honest model extrapolate. So they are tried only where the table itself
shows a dependence, which sorting does not explain; and the score must then collapse.
"""

from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.analysis.assess.leaks.groupings import COLLAPSE, Grouping, suspect_groupings
from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
from statesearch.data.dependence.infer import noting
from statesearch.data.messages import setting
from statesearch.evaluators.models import ask, metric_of
from statesearch.machine.cores import share_fits
from statesearch.notices import Notice
from statesearch.output.text import score_label
from statesearch.plugins.specs import maker_of
from statesearch.resampling.folds import Split, sample, units_of
from statesearch.resampling.metrics import FORMS, make_metric
from statesearch.resampling.outer_folds import outer_splits

_FOLDS = 5
_MOST_ROWS = 4000
_FEWEST_UNITS = 40


class Collapse(NamedTuple):
    """A subset's score has fallen under stricter folds.

    Attributes:
        is_plain: Whether those folds should give the score. If not, the table cannot tell.
        data: The table to assess if so, with a notice that says why.
        doubt: Both scores, and the keywords that say which of them holds.
        names: The features that tie the rows, if any.
    """

    is_plain: bool
    data: Dataset
    doubt: Notice
    names: list[str]


def find_collapse(
    data: Dataset, answer: Subset, learner: Any, metric: str | None, seed: int
) -> Collapse | None:
    """The stricter folds under which the answer's score collapses, if any; a plain cause first.

    Args:
        metric: A built-in metric's name; by default, the model's own.
    """
    doubtful = None
    for grouping in suspect_groupings(data, answer) if answer else ():
        if grouping.is_plain or doubtful is None:
            found = _compare(data, grouping, answer, learner, metric, seed)
            if found and found.is_plain:
                return found
            doubtful = doubtful or found
    return doubtful


def _compare(
    data: Dataset, grouping: Grouping, answer: Subset, learner: Any, metric: str | None, seed: int
) -> Collapse | None:
    strict = grouping.data.take_features(answer)
    units = units_of(strict)
    if strict.time is not None:
        units = np.arange(strict.n_rows) * max(_FEWEST_UNITS, strict.n_rows // 100) // strict.n_rows
    rows = _whole_units(units, seed)
    strict, units = strict.take_rows(rows), units[rows]
    usual = attrs.evolve(strict, row_groups=None, time=None)
    if grouping.data.n_rows == data.n_rows:
        usual = attrs.evolve(usual, copies=None if data.copies is None else data.copies[rows])
    try:
        splits = [outer_splits(each, _FOLDS, seed).splits for each in (usual, strict)]
        name, said = _predict(learner, usual, [*splits[0], *splits[1]], metric)
    except Exception:  # The groups are too few, or an estimator has its own way to refuse the rows.
        return None
    measure = make_metric(name, strict, splits[1], pooled=True)
    tested = np.concatenate([test for _, test in splits[0]])
    by_usual = np.concatenate(said[: len(splits[0])])[np.argsort(tested)][measure.rows]
    by_strict = np.concatenate(said[len(splits[0]) :])
    high, low, floor = map(measure.estimate, (by_usual, by_strict, measure.best_constant()))
    lead = attrs.evolve(high - floor, groupings=(units[measure.rows],))
    if not (lead.exceeds(0) and high.score - low.score > COLLAPSE * lead.score):
        return None
    added = np.bincount(units[measure.rows], measure.losses(by_strict) - measure.losses(by_usual))
    if not _are_mostly_positive(added):
        return None
    evidence = (
        f"{grouping.cause}, and holding out {grouping.held_out} takes the chosen features' "
        f"{score_label(name)} from {high.score:z.3f} to {low.score:z.3f}"
    )
    doubt = (
        f"{evidence[0].upper()}{evidence[1:]}. If new rows will be strangers to these, "
        f"{grouping.advice}; if not, set {setting('independent', True)}."
    )
    kind = next(it for it in ("time", "row_groups", "copies") if getattr(strict, it) is not None)
    noted = noting(grouping.data, f"{evidence}, so the folds do that", kind)
    return Collapse(grouping.is_plain, noted, Notice(doubt, "dependent_rows"), [*grouping.names])


def _whole_units(units: Ints, seed: int) -> Ints:
    """A sample of a tall table's rows that leaves them their fellows: fewer units, if it can."""
    n_units = int(units.max()) + 1
    n_kept = max(n_units * _MOST_ROWS // len(units), _FEWEST_UNITS)
    rows = np.flatnonzero(np.isin(units, sample(np.arange(n_units), n_kept, seed)))
    return sample(rows, _MOST_ROWS, seed)


def _predict(
    learner: Any, data: Dataset, splits: list[Split], metric: str | None
) -> tuple[str, list[Floats]]:
    """The metric, and what is said about each split's test rows in the form that it takes."""

    def predict(split: Split) -> tuple[str, Floats]:
        model = learner.fit(data.take_rows(split.train), Subset(range(data.n_features)))
        name = metric or metric_of(model, data)
        name = name if name in FORMS else data.metric
        return name, ask(model, data.take_rows(split.test), FORMS[name])

    is_built_in = maker_of(learner) == "built-in"
    names, said = zip(*share_fits(data, predict, splits, is_built_in), strict=True)
    return names[0], list(said)


def _are_mostly_positive(values: NDArray[Any]) -> bool:
    """Wilcoxon's test of signed ranks, at two standard deviations. A few wild ones cannot pass."""
    values = values[values != 0]
    signed = np.sign(values) * (renumber(abs(values)) + 1)
    return bool(signed.sum() > 2 * np.linalg.norm(signed))
