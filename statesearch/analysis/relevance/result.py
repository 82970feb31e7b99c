"""What `relevance` finds."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

from statesearch.errors import OptionError, suggest
from statesearch.notices import Notice
from statesearch.output.text import first_few, printable

_MOST_SHOWN = 30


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
    """Each feature's relevance to the target.

    Attributes:
        strong: Features that are needed even when all the others are known.
        groups: Lists of substitutes. One of each is needed, but the table cannot tell which.
        weak: Features that tell something of the target, but are not shown to be needed.
        undecided: Features with no evidence either way.
        irrelevant: Features that tell nothing. Only an exact table can show that.
        required: The covariates. Like excluded features, they are in none of those lists.
        probabilities: For each feature in those lists, the chance that it is needed.
        group_probabilities: For each group, the chance that one of it is needed.
        witnesses: In a small discrete table, the evidence for each strong and each weak feature.
        fdr: The share of false ones that was allowed among the strong features and the groups.
        exact: Whether the table was taken as the whole distribution, rather than as a sample.
        converged: Whether the probabilities have settled, so that another seed would give the same.
        notices: What a user should know about how the answer was reached.
    """

    target: str
    strong: list[str]
    groups: list[list[str]] = attrs.Factory(list)
    weak: list[str]
    undecided: list[str]
    irrelevant: list[str] = attrs.Factory(list)
    required: list[str]
    probabilities: Mapping[str, float]
    group_probabilities: list[float] = attrs.Factory(list)
    witnesses: Mapping[str, Witness] = attrs.Factory(dict)
    fdr: float
    exact: bool = False
    converged: bool = True
    notices: tuple[Notice, ...] = ()

    def status(self, feature: str) -> Literal["confirmed", "one of a group", "unconfirmed"]:
        """Whether a feature, say one that `select` chose, is strong, in a group, or neither."""
        if feature in self.strong:
            return "confirmed"
        return "one of a group" if any(feature in each for each in self.groups) else "unconfirmed"

    def ranking(self, n_weak: int = 20, n_undecided: int = 0) -> list[tuple[str, str, float]]:
        """Name, kind and probability: of each discovery, and of the likeliest other features."""

        def likeliest(kind: str) -> list[tuple[str, str, float]]:
            names = sorted(getattr(self, kind), key=lambda name: -self.probabilities[name])
            return [(name, kind, self.probabilities[name]) for name in names]

        pairs = zip(self.groups, self.group_probabilities, strict=True)
        groups = [(" | ".join(names), "one of a group", chance) for names, chance in pairs]
        others = likeliest("weak")[:n_weak] + likeliest("undecided")[:n_undecided]
        return likeliest("strong") + groups + others

    def explain(self, feature: str) -> str:
        """The evidence for a feature in words: its witness, or else its probability."""
        if feature not in self.probabilities:
            raise OptionError(f'"{feature}" was not judged; {suggest(feature, self.probabilities)}')
        if (seen := self.witnesses.get(feature)) is None:
            return f"{feature} is needed with probability {self.probabilities[feature]:.2f}"
        given = ", ".join(f"{name}={value}" for name, value in seen.given.items())
        change = (
            f"{feature}={seen.value} moves P({self.target}={seen.label}) "
            f"from {seen.before:.3g} to {seen.after:.3g}"
        )
        return f"{change}, given {given}" if given else change

    def summary(self) -> dict[str, Any]:
        """As strict JSON values."""
        return attrs.asdict(self) | {"notices": list(map(str, self.notices))}

    def __repr__(self) -> str:
        def line(kind: str, names: list[str]) -> str:
            return f"{kind}: {first_few(names, _MOST_SHOWN) or 'none'}"

        lines = [line("strong", self.strong), *(line("one of", each) for each in self.groups)]
        last = "irrelevant" if self.exact else "undecided"
        lines += [line("weak", self.weak), line(last, getattr(self, last)), *self.notices]
        return "\n".join(map(printable, lines))
