"""Simpler cases that Hypothesis cannot reach, as it redraws a landscape whose size changes."""

from collections.abc import Iterator

from statesearch.core.subset import Subset
from statesearch.testing.strategies.landscape import Case, Landscape

# With fewer, a failure might turn into another: the one that the check "one-feature" is for.
_FEWEST_FEATURES = 2
_MOST_FEATURES = 7  # With more, the simpler case would print as a long list of scores.


def simpler_cases(case: Case) -> Iterator[Case]:
    """The case with one keyword fewer, or one feature fewer."""
    for dropped in case.keywords:
        kept = {name: value for name, value in case.keywords.items() if name != dropped}
        yield Case(case.landscape, **kept)
    is_plain = case.keywords.keys() <= {"min_size", "max_size", "start", "seed"}
    if is_plain and _FEWEST_FEATURES < case.landscape.n_features <= _MOST_FEATURES:
        for feature in range(case.landscape.n_features):
            yield _without(case, feature, is_held=False)
            yield _without(case, feature, is_held=True)


def _without(case: Case, feature: int, *, is_held: bool) -> Case:
    """The half of the landscape in which the feature is always held, or never."""
    rest = [i for i in range(case.landscape.n_features) if i != feature]

    held = [feature] if is_held else []

    def score(subset: Subset) -> float:
        return case.landscape([rest[i] for i in subset] + held)

    def lowered(size: int | None) -> int | None:
        return size and min(max(size - len(held), 1), len(rest))

    return Case(
        Landscape.of(score, len(rest)),
        min_size=lowered(case.min_size),
        max_size=lowered(case.max_size),
        start=[rest.index(i) for i in case.start if i != feature],
        seed=case.seed,
    )
