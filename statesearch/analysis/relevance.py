"""Kohavi and John's strong and weak relevance, for small discrete tables."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from statesearch.analysis.contingency import Contingency
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.data.messages import quoted, setting
from statesearch.errors import DataError
from statesearch.output.text import printable
from statesearch.output.waiting import Wait, waiting

MOST_FEATURES = 16
MOST_VALUES = 20
_MOST_WORK = 2**28  # Subsets of the features, times distinct rows.
# Rows whose combination of values occurs once estimate the share of the domain that is unseen.
_MOST_UNSEEN = 0.2
_MOST_DESIGNED_REPEATS = 10
_FALSE_ALARMS = 0.001


@attrs.frozen
class Witness:
    """Among the rows with the `given` values, knowing `value` changes a class's probability."""

    given: Mapping[str, str]
    value: str
    label: str
    before: float
    after: float


@attrs.frozen(kw_only=True, repr=False)
class Relevance:
    """Each feature's relevance to the class.

    Attributes:
        strong: Features that change the class's distribution even when all others are known.
        weak: Features that change it only when some of the others are unknown.
        irrelevant: Features that never change it.
        undecided: In a sample, features whose place depends on a difference that may be chance.
        witnesses: The proof for each strong and each weak feature.
        exact: Whether the table was taken as the whole distribution, rather than as a sample.
    """

    target: str
    strong: list[str]
    weak: list[str]
    irrelevant: list[str]
    undecided: list[str]
    witnesses: Mapping[str, Witness]
    exact: bool

    def explain(self, feature: str) -> str:
        """The witness of a relevant feature, in words."""
        seen = self.witnesses[feature]
        given = ", ".join(f"{name}={value}" for name, value in seen.given.items())
        change = (
            f"{feature}={seen.value} moves P({self.target}={seen.label}) "
            f"from {seen.before:.3g} to {seen.after:.3g}"
        )
        return f"{change}, given {given}" if given else change

    def summary(self) -> dict[str, Any]:
        """As strict JSON values."""
        return attrs.asdict(self)

    def __repr__(self) -> str:
        kinds = ["strong", "weak", "irrelevant"]
        if self.undecided:
            kinds.append("undecided")
        lines = (f"{kind}: {', '.join(getattr(self, kind)) or 'none'}" for kind in kinds)
        return "\n".join(map(printable, lines))


def relevance(data: Any, *, exact: bool = False) -> Relevance:
    """Sort a small discrete table's features into strong, weak and irrelevant.

    Args:
        data: A `Dataset`, or anything that `load` takes.
        exact: Take the table as the whole distribution, even if it looks like a sample.

    Raises:
        DataError: The table is not discrete, has too many features, or has too few rows.

    Examples:
        >>> relevance("monk-1")
        strong: a1, a2, a5
        weak: none
        irrelevant: a3, a4, a6
    """
    data = load(data)
    with waiting("the relevance of each feature", total=data.n_features) as wait:
        return _relevance(data, exact, wait)


def _relevance(data: Dataset, exact: bool, wait: Wait) -> Relevance:
    table = _tabulate(data)
    is_covered = table.covers_its_domain()
    is_design = is_covered and table.is_even()
    exact = exact or (
        is_design and (table.is_deterministic() or table.repeats[0] <= _MOST_DESIGNED_REPEATS)
    )
    if not (exact or is_covered or (table.repeats == 1).sum() <= _MOST_UNSEEN * data.n_rows):
        raise DataError(
            f"{data.name} has too few rows to tell relevance: they hold {len(table.repeats):,} of "
            f"the {math.prod(table.levels):,} combinations of values, and the unseen ones could "
            f"change any answer. If no others can occur, give {setting('exact', True)}; "
            "otherwise use select"
        )
    found: dict[str, list[str]] = {"strong": [], "weak": [], "irrelevant": [], "undecided": []}
    witnesses = {}
    for feature, name in enumerate(data.feature_names):
        kind, given = _classify(table, feature, exact)
        found[kind].append(name)
        if given is not None:
            witnesses[name] = _witness(data, table, feature, given)
        wait.advance()
    return Relevance(target=data.target, witnesses=witnesses, exact=exact, **found)


def _tabulate(data: Dataset) -> Contingency:
    advice = "use select, whose held-out score and stand-ins need no such table"
    if data.n_features > MOST_FEATURES:
        raise DataError(
            f"{data.name} has {data.n_features:,} features, too many to tell relevance, which "
            f"tries every subset of at most {MOST_FEATURES}; {advice}"
        )
    columns = [*data.X.T, data.y]
    for name, column in zip((*data.feature_names, data.target), columns, strict=True):
        if (count := len(np.unique(column))) > MOST_VALUES:
            raise DataError(
                f"{quoted(name)} has {count:,} different values, but relevance needs discrete "
                f"columns of at most {MOST_VALUES}; {advice}"
            )
    table = Contingency(data.X, data.y)
    if 2**data.n_features * len(table.counts) > _MOST_WORK:
        raise DataError(
            f"{data.name} has too many features, for its {len(table.counts):,} different rows, "
            f"to try every subset of them; {advice}"
        )
    return table


def _classify(table: Contingency, feature: int, exact: bool) -> tuple[str, tuple[int, ...] | None]:
    """The feature's kind and, if it is relevant, the fewest others given which it matters."""
    others = tuple(at for at in range(len(table.levels)) if at != feature)

    def is_real(given: tuple[int, ...]) -> bool:
        n_tests = len(table.levels) ** 2 * math.comb(len(others), len(given))
        return exact or table.chance_of_change(feature, given) < _FALSE_ALARMS / n_tests

    if table.changes(feature, others):
        # Where repeated rows always agree, one pair of rows is proof.
        is_proved = table.is_deterministic() or is_real(others)
        return ("strong", others) if is_proved else ("undecided", None)
    kind = "irrelevant"
    for size in range(len(others)):
        for given in itertools.combinations(others, size):
            if table.changes(feature, given):
                if is_real(given):
                    return "weak", given
                kind = "undecided"
    return kind, None


def _witness(data: Dataset, table: Contingency, feature: int, given: tuple[int, ...]) -> Witness:
    before, after = table.posterior(given), table.posterior((*given, feature))
    entry = int(np.argmax(after - before))
    row = table.rows[entry]
    return Witness(
        given={data.feature_names[at]: _spell(data, row, at) for at in given},
        value=_spell(data, row, feature),
        label=data.classes[data.y[row]] if data.classes else f"{data.y[row]:.15g}",
        before=float(before[entry]),
        after=float(after[entry]),
    )


def _spell(data: Dataset, row: int, position: int) -> str:
    value, categories = data.X[row, position], data.features[position].categories
    if math.isnan(value):
        return "missing"
    return categories[int(value)] if categories else f"{value:.15g}"
